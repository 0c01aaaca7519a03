"""Which keys a chat uses. Each goes only to the upstream that it is for."""

import dataclasses
from urllib.parse import urlsplit

from trimproxy.policy.admin import key_from
from trimproxy.policy.rules import Policy

USUAL_VARIABLES = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}


def with_keys(policy: Policy, model: str, key_env: str | None) -> Policy:
    """The policy holding the keys that this model and its summariser need. Raises SetupError."""
    route = policy.route(model)
    own, held = route.upstream_name, {}
    if key_env:
        held[own] = key_from(key_env, "--key-env")
    elif variable := route.upstream.api_key_env or USUAL_VARIABLES.get(urlsplit(route.upstream.url).hostname or ""):
        held[own] = key_from(variable, f"The key for {model}")
    writer = policy.summariser_of(route)
    if writer and writer.upstream_name != own and writer.upstream.api_key_env:
        held[writer.upstream_name] = key_from(writer.upstream.api_key_env, f"The key for {writer.name}")
    return dataclasses.replace(policy, held_keys=held)
