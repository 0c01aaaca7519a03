"""Lays settings over a policy, for commands and the playground, which try them out."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from trimproxy.policy.checking import model_policy
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import STUB, ModelPolicy


def with_rules(policy: Policy, overrides: Mapping[str, Any]) -> Policy:
    """Returns the policy with these keys laid over every entry, and every model routed. Raises SetupError."""

    def laid_over(rules: ModelPolicy) -> ModelPolicy:
        fields = msgspec.to_builtins(rules) | {"upstream": rules.upstream or STUB}
        return model_policy(fields | {key: overrides[key] for key in overrides if key != "upstream"}, "settings")

    models = {name: laid_over(rules) for name, rules in policy.models.items()}
    return dataclasses.replace(policy, defaults=laid_over(policy.defaults), models=models)
