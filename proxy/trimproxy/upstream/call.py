"""The HTTP side of a request: who asks, under which policy, and where it goes. What it says is the `Prompt`."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.dialects import Dialect, Request
from trimproxy.json_values import as_list, as_object, as_objects
from trimproxy.policy.checking import asked_budget
from trimproxy.policy.rules import Policy, Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

SESSION_HEADERS = (b"x-trim-conversation", b"session-id", b"session_id", b"x-session-id", b"x-claude-code-session-id")
# These fields name the models to try if the first one fails: OpenRouter's, Anthropic's, and LiteLLM's.
FALLBACK_FIELDS = ("models", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks")


class Call(Struct, frozen=True):
    policy: Policy
    dialect: Dialect
    target: Target
    caller: Caller
    route: Route  # The route's budget is the lowest of the model's, the client's and the request's.
    user: str | None  # This is the end user, if the caller names one in a header or in the body.
    began: float

    @classmethod
    def of(cls, policy: Policy, dialect: Dialect, target: Target, caller: Caller, request: Request) -> "Call":
        """Routes the request. Raises a Refusal if no upstream serves its model, or if the caller may not use it."""
        model = request.model or unquote(target.deployment)
        if policy.limits_models(caller.client):
            check_model(policy, caller, target, model, request.field_names(), request.field)
        if model:
            route = policy.route(model)
        else:
            route = policy.route_without_model(dialect.name, may_guess=dialect.writing.may_omit_model(request))
        if caller.client and (budget := policy.clients[caller.client].budget):
            route = _within(route, budget)
        if (asked := caller.header(b"x-trim-budget")) and (budget := asked_budget(asked)):
            route = _within(route, budget)
        target = renamed_target(target, route) if route.alias else target
        return cls(policy, dialect, target, caller, route, caller.user or request.user(), time.monotonic())

    @property
    def session(self) -> str | None:
        """The name that the client gives its conversation, if it gives one."""
        return self.caller.header(*SESSION_HEADERS)


def renamed_target(target: Target, route: Route) -> Target:
    """Puts the route's model in the path, since on Azure the path names the model too."""
    return target._replace(deployment=quote(route.model, safe="")) if target.deployment else target


def check_model(
    policy: Policy, caller: Caller, target: Target, model: str, fields: Iterable[str], field: Callable[[str], Any]
) -> None:
    """Refuses a request unless every model that an upstream could read from it is among the client's `models`."""
    named = [model, unquote(target.deployment)] if target.deployment else [model]
    for name in (*named, *_other_models(fields, field)):
        if not policy.allows(caller.client, name):
            cause = f"This client may not use the model {name[:200]!r}" if name else "This client must name a model"
            raise Refusal(403, f"{cause}. GET /v1/models lists those that it may use.", "model_not_allowed")
    # Servers that are written in Go, as Ollama is, read a field's name in any letter case.
    if any(name != "model" and name.lower() == "model" for name in fields):
        raise Refusal(400, "Write the field `model` once, and in lower case.")


def _other_models(fields: Iterable[str], field: Callable[[str], Any]) -> Iterator[str]:
    """Yields a request's fallback models, and those that its hosted tools run, as Anthropic's advisor does."""
    for name in fields:
        if name.lower() == "tools":
            yield from (tool["model"] for tool in as_objects(field(name)) if isinstance(tool.get("model"), str))
        elif name.lower() in FALLBACK_FIELDS:
            for entry in as_list(field(name)):
                # An entry is a name, an object with a `model`, or LiteLLM's map from a model to its fallbacks.
                lists = [entry["model"]] if "model" in as_object(entry) else as_object(entry).values() or [entry]
                yield from (str(model) for models in lists for model in as_list(models))


def _within(route: Route, most_tokens: int) -> Route:
    """Lowers the route's budget to `most_tokens`.

    A known window still caps the new budget, so putting a number in place of `auto` never raises it.
    """
    budget = route.rules.budget
    if isinstance(budget, int) and budget <= most_tokens:
        return route
    return dataclasses.replace(route, rules=replace(route.rules, budget=most_tokens))
