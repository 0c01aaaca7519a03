"""A checked policy, and which of its entries a model gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from msgspec.structs import replace

from trimproxy.dialects import DIALECTS
from trimproxy.policy.names import client_in
from trimproxy.policy.schema import STUB, Client, ModelPolicy, Settings, SpendingCaps, Summary, Upstream
from trimproxy.refusal import Refusal

LONGEST_MODEL_NAME = 512


@dataclass(frozen=True, slots=True)
class Route:
    """A model, where it is served, and its rules."""

    model: str  # The upstream gets this name.
    entry: str  # This is the name or glob under `models` that matched, or "defaults". A caller cannot make one up.
    rules: ModelPolicy
    upstream: Upstream
    held_key: str | None = field(default=None, repr=False)
    alias: str | None = None  # The client asked for this name, if the upstream gets another.

    @property
    def name(self) -> str:
        """Returns the model's name as the client knows it."""
        return self.alias or self.model

    @property
    def upstream_name(self) -> str:
        return self.rules.upstream or STUB


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


def _matches(model: str, name_or_glob: str) -> bool:
    folded, pattern = model.casefold(), name_or_glob.casefold()
    return folded == pattern or (is_glob(pattern) and fnmatchcase(folded, pattern))


@dataclass(frozen=True)
class Policy:
    source: str
    settings: Settings
    upstreams: Mapping[str, Upstream]
    defaults: ModelPolicy
    models: Mapping[str, ModelPolicy]  # Each is already laid over the defaults.
    held_keys: Mapping[str, str] = field(repr=False)  # Each stands under its upstream's name.
    # Each stands under its client's name, and is empty if the client is disabled.
    client_keys: Mapping[str, str] = field(repr=False)
    clients: Mapping[str, Client] = field(default_factory=dict)  # Each one's `cap` is already laid over `caps.client`.

    @cached_property
    def route(self) -> Callable[[str], Route]:
        return lru_cache(maxsize=1024)(self._route)

    @cached_property
    def all_rules(self) -> list[ModelPolicy]:
        return [self.defaults, *self.models.values()]

    @cached_property
    def has_spending_caps(self) -> bool:
        return bool(self.settings.caps or any(client.cap for client in self.clients.values()))

    def spending_caps(self, tenant: str) -> SpendingCaps | None:
        """Returns the caps on this tenant and on each of its users, or None if there are none."""
        if not self.has_spending_caps:
            return None
        caps, client = self.settings.caps, self.clients.get(client_in(tenant) or "")
        if client and client.cap:
            return SpendingCaps(caps.user if caps else None, client.cap)
        return caps

    def limits_models(self, client: str | None) -> bool:
        return client is not None and self.clients[client].models is not None

    def allows(self, client: str | None, model: str) -> bool:
        allowed = None if client is None else self.clients[client].models
        return allowed is None or any(_matches(model, name) for name in allowed)

    def summariser_of(self, route: Route) -> Route | None:
        """Returns the route of the model that writes this one's summaries, if that is another model."""
        summary = route.rules.summary
        return self.route(summary.model) if isinstance(summary, Summary) and summary.model else None

    def entry_for(self, model: str) -> tuple[str, ModelPolicy]:
        """Finds the entry with this exact name, or else the first glob that matches, or else the defaults."""
        folded = model.casefold()
        matches = [name for name in self.models if name.casefold() == folded] or [
            name for name in self.models if _matches(model, name)
        ]
        return (matches[0], self.models[matches[0]]) if matches else ("defaults", self.defaults)

    def route_to(self, upstream: str) -> Route:
        """Returns a route to this upstream for a request that names no model."""
        rules = replace(self.defaults, upstream=upstream)
        return Route("", "defaults", rules, self.upstreams[upstream], self.held_keys.get(upstream))

    def route_without_model(self, api: str, *, may_guess: bool = True) -> Route:
        """Routes to the default upstream, or else guesses the first one of this API's vendor.

        Turn `may_guess` off for a request with private text, which must not go to an upstream that nobody chose.
        """
        if not (may_guess or self.defaults.upstream):
            raise Refusal(400, "The request names no model. Add `model`, or set `defaults.upstream` in policies.yaml.")
        if may_guess and not DIALECTS[api].base_path:  # Only this API's servers have such routes, so they come first.
            for name, upstream in self.upstreams.items():
                if upstream.api == api:
                    return self.route_to(name)
        alike = (
            name
            for name, upstream in self.upstreams.items()
            if DIALECTS[upstream.api].vendor == DIALECTS[api].vendor or name == STUB
        )
        return self.route_to(self.defaults.upstream or next(alike))

    def _route(self, model: str) -> Route:
        if len(model) > LONGEST_MODEL_NAME:
            raise Refusal(400, f"The model's name is longer than {LONGEST_MODEL_NAME} characters.")
        entry, rules = self.entry_for(model)
        if rules.upstream is None:
            raise Refusal(
                404,
                f"No upstream serves the model {model!r}. Add it under `models` in policies.yaml, "
                "set `defaults.upstream` there, or start trimproxy with --upstream URL.",
                "model_not_found",
            )
        upstream, held_key = self.upstreams[rules.upstream], self.held_keys.get(rules.upstream)
        if rules.model is None or rules.model == model:
            return Route(model, entry, rules, upstream, held_key)
        return Route(rules.model, entry, rules, upstream, held_key, alias=model)
