"""The sum of requests that were never sent. `advise` makes them from the ledger, and `replay` from saved chats."""

from msgspec import Struct

from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.policy.rules import Route


class Bill(Struct, kw_only=True):
    """What a run of requests comes to, at today's prices."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    peak_tokens: int = 0
    trimmed: int = 0
    cuts: int = 0
    over_budget: int = 0
    summariser_calls: int = 0
    cost_usd: float | None = 0.0  # It includes the summaries, and is None if any call's price is unknown.

    def add_request(self, route: Route, usage: Usage, *, is_trimmed: bool, is_cut: bool, is_over_budget: bool) -> None:
        self.requests += 1
        self.input_tokens += usage.input
        self.cache_read_tokens += usage.cache_read
        self.output_tokens += usage.output
        self.peak_tokens = max(self.peak_tokens, usage.input)
        self.trimmed += is_trimmed
        self.cuts += is_cut
        self.over_budget += is_over_budget
        self._charge(route, usage)

    def add_summary(self, summariser: Route, usage: Usage) -> None:
        self.summariser_calls += 1
        self._charge(summariser, usage)

    def _charge(self, route: Route, usage: Usage) -> None:
        self.cost_usd = prices.added(self.cost_usd, prices.cost(route, usage))
