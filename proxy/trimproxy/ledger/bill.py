"""The bill for requests that were never sent, and the budgets that are worth one.

`advise` makes such requests from the ledger's counts, and `replay` from saved conversations.
"""

from msgspec import Struct

from trimproxy.content import Usage
from trimproxy.fitting.reserves import SMALLEST_STEPPED_BUDGET
from trimproxy.ledger import prices
from trimproxy.policy.rules import Route

ROUND_BUDGETS = [1000 << doublings for doublings in range(12)]
MOST_BUDGETS = 5
LEAST_BUDGET_TO_HEAD = 1.5  # A smaller budget would leave the history almost no room.
MOST_OVER_BUDGET = 0.05  # A budget that more of the requests would exceed is never named.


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

    def is_often_over_budget(self) -> bool:
        return self.over_budget > MOST_OVER_BUDGET * self.requests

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


def suited_budgets(head: float, peak: int) -> list[int]:
    """Picks a few round budgets between the usual instructions and tools and the largest request, smallest first."""
    least = max(SMALLEST_STEPPED_BUDGET, LEAST_BUDGET_TO_HEAD * head)
    budgets = [budget for budget in ROUND_BUDGETS if least <= budget < peak]
    if len(budgets) < MOST_BUDGETS - 1:
        halfway = [budget * 3 // 2 for budget in ROUND_BUDGETS]
        budgets = sorted(budgets + [budget for budget in halfway if least <= budget < peak])
    return budgets[-MOST_BUDGETS:]
