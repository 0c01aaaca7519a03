"""A checked policy, and which of its entries a model gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from trimproxy.dialects import DIALECTS
from trimproxy.policy.schema import STUB, ModelPolicy, Settings, Upstream
from trimproxy.refusal import Refusal

LONGEST_MODEL_NAME = 512


@dataclass(frozen=True, slots=True)
class Route:
    """A model, where it is served, and its rules."""

    model: str
    entry: str  # the name or glob under `models` that matched, or "defaults": one of a bounded set
    rules: ModelPolicy
    upstream: Upstream
    held_key: str | None = field(default=None, repr=False)


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


@dataclass(frozen=True)
class Policy:
    source: str
    settings: Settings
    upstreams: Mapping[str, Upstream]
    defaults: ModelPolicy
    models: Mapping[str, ModelPolicy]  # each already laid over the defaults
    held_keys: Mapping[str, str] = field(repr=False)  # by upstream name
    client_keys: Mapping[str, str] = field(repr=False)  # by client name

    @cached_property
    def route(self) -> Callable[[str], Route]:
        return lru_cache(maxsize=1024)(self._route)

    @cached_property
    def all_rules(self) -> list[ModelPolicy]:
        return [self.defaults, *self.models.values()]

    def route_without_model(self, api: str, *, may_guess: bool = True) -> Route:
        """Routes to the default upstream, or guesses the first of this API's vendor. Never guess for private text."""
        if not (may_guess or self.defaults.upstream):
            raise Refusal(400, "The request names no model. Add `model`, or set `defaults.upstream` in policies.yaml.")
        alike = (
            name
            for name, upstream in self.upstreams.items()
            if DIALECTS[upstream.api].vendor == DIALECTS[api].vendor or name == STUB
        )
        name = self.defaults.upstream or next(alike)
        return Route("", "defaults", self.defaults, self.upstreams[name], self.held_keys.get(name))

    def _route(self, model: str) -> Route:
        if len(model) > LONGEST_MODEL_NAME:
            raise Refusal(400, f"The model's name is longer than {LONGEST_MODEL_NAME} characters.")
        folded = model.casefold()
        matches = [name for name in self.models if name.casefold() == folded] or [
            name for name in self.models if is_glob(name) and fnmatchcase(folded, name.casefold())
        ]
        entry, rules = (matches[0], self.models[matches[0]]) if matches else ("defaults", self.defaults)
        if rules.upstream is None:
            raise Refusal(
                404,
                f"No upstream serves the model {model!r}. Add it under `models` in policies.yaml, "
                "set `defaults.upstream` there, or start trimproxy with --upstream URL.",
                "model_not_found",
            )
        return Route(model, entry, rules, self.upstreams[rules.upstream], self.held_keys.get(rules.upstream))
