"""What each budget would have cost, from the ledger's counts alone.

A **thread** is a run of requests whose histories extend each other. A conversation has several if it has subagents,
or if its client compacted it. The **head** is the instructions and tools, which no cut removes.

`threads` reads them from the ledger, `cuts` has the planner cut them, and `bills` prices the result. This file
compares the budgets, and names one.
"""

from collections.abc import Iterator, Sequence
from statistics import median

from msgspec import Struct
from sqlalchemy import Connection

from trimproxy.ledger.advice.bills import Biller, BudgetBill
from trimproxy.ledger.advice.threads import MOST_REQUESTS, Thread, latest_threads
from trimproxy.ledger.bill import suited_budgets
from trimproxy.policy.loading import with_rules
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import Summary
from trimproxy.refusal import Refusal

LEAST_SAVING = 0.02  # A smaller share of the cost is lost in the estimate's error.
# The smallest budget always saves most, but it also loses most. So the advice is the largest budget that gives this
# share of the greatest saving.
LEAST_OF_GREATEST_SAVING = 0.5


class Advice(Struct):
    model: str
    requests: int
    conversations: int
    median_tokens: int
    peak_tokens: int
    current_budget: int | None  # The policy sets this number.
    shadow: bool  # That number is only tried, and the requests go whole.
    untrimmed: BudgetBill
    budgets: list[BudgetBill]
    best: int | None = None  # This is the largest budget that gives at least half of the greatest saving.
    verdict: str = ""
    notes: list[str] = []


def advise(
    connection: Connection, policy: Policy, model: str, since: int, budgets: Sequence[int] = ()
) -> Advice | None:
    """Prices these budgets, or else a few that suit the traffic. Returns None if the model has answered nothing."""
    if not (threads := latest_threads(connection, model, since)):
        return None
    requests = [request for thread in threads for request in thread.requests if request.is_counted]
    sizes = [request.whole for request in requests]
    route = _route(policy, model)
    current = route.rules.budget if isinstance(route.rules.budget, int) else None
    biller = Biller(policy, route, threads)
    chosen = set(budgets or _suited(biller, threads, current))
    advice = Advice(
        model=model,
        requests=len(requests),
        conversations=len({thread.conversation for thread in threads}),
        median_tokens=round(median(sizes)),
        peak_tokens=max(sizes),
        current_budget=current,
        shadow=route.rules.shadow,
        untrimmed=biller.bill(None),
        budgets=[biller.bill(budget) for budget in sorted(chosen, reverse=True)],
    )
    for bill in (advice.untrimmed, *advice.budgets):
        if bill.cost_usd is not None and advice.untrimmed.cost_usd is not None:
            bill.saved_usd = advice.untrimmed.cost_usd - bill.cost_usd
    advice.best, advice.verdict = _verdict(advice, route, threads)
    advice.notes = list(_notes(advice, route, threads, biller))
    return advice


def _route(policy: Policy, model: str) -> Route:
    try:
        return policy.route(model)
    except Refusal:  # The policy has ceased to serve the model.
        return with_rules(policy, {}).route(model)


def _suited(biller: Biller, threads: Sequence[Thread], current: int | None) -> list[int]:
    """Picks round budgets between the usual head and the largest request, and the policy's own."""
    head = median([thread.head for thread in threads for _ in thread.requests])
    peak = 0
    for thread in threads:  # A larger budget than a client's own would change nothing for it.
        largest = max(request.whole for request in thread.requests)
        peak = max(peak, min(largest, biller.client_budget(thread) or largest))
    return suited_budgets(head, peak) + ([current] if current else [])


def _verdict(advice: Advice, route: Route, threads: Sequence[Thread]) -> tuple[int | None, str]:
    whole = advice.untrimmed.cost_usd
    if whole is None:
        return None, "No price is known for this model, so only tokens are compared. Set its `price` in the policy."
    if not advice.budgets:
        return None, "No budget saves anything: the requests are small, or hardly grow."
    if any(bill.cost_usd is None for bill in advice.budgets):
        return None, "No price is known for this model's summariser. Set its `price` in the policy."
    if not whole:
        return None, "No budget saves anything: this model costs nothing."
    if route.rules.max_turns and any(one.has_outgrown_limits and not one.is_cut_by_turns for one in threads):
        return None, "No budget is named: the ledger cannot tell what `max_turns` alone saves. Use `trimproxy replay`."
    savings = {bill.budget or 0: bill.saved_usd or 0.0 for bill in advice.budgets if not bill.is_often_over_budget()}
    if (most := max(savings.values(), default=0.0)) >= LEAST_SAVING * whole:
        best = max(budget for budget, saved in savings.items() if saved >= LEAST_OF_GREATEST_SAVING * most)
        return best, (
            f"A budget of {best:,} would save about {savings[best] / whole:.0%}. It is the largest that gives half of "
            f"the greatest saving, {most / whole:.0%}. That is an estimate of cost alone: to see what a budget loses, "
            "run `trimproxy replay` on saved conversations."
        )
    if not any(bill.trimmed for bill in advice.budgets):
        return None, "None of these budgets saves anything: no request would be trimmed."
    return None, f"None of these budgets saves even {LEAST_SAVING:.0%}. Trim only to fit the window: `budget: auto`."


def _notes(advice: Advice, route: Route, threads: Sequence[Thread], biller: Biller) -> Iterator[str]:
    if advice.requests >= MOST_REQUESTS:
        yield f"Only the latest {advice.requests:,} requests are counted."
    for bill in advice.budgets:
        if bill.is_often_over_budget():
            yield f"{bill.budget:,} is too small: {bill.over_budget:,} requests would exceed it even when trimmed."
    if held := {thread.conversation for thread in threads if thread.is_held_upstream}:
        yield f"Conversations whose history the upstream holds, which no budget can trim: {len(held):,}."
    requests = [request for thread in threads for request in thread.requests]
    if estimated := sum([request.is_counted and request.is_estimated for request in requests]):
        yield f"Requests with no reported usage, for which the cache is taken to be warm: {estimated:,}."
    if isinstance(route.rules.summary, Summary) and not biller.has_seen_summaries:
        yield "The ledger has no summary to go by, so each is priced at the full `max_tokens`. Shorter ones cost less."
    if lowered := {thread.conversation for thread in threads if biller.client_budget(thread)}:
        yield f"Conversations whose client has a `budget` of its own, which holds in every row: {len(lowered):,}."
    if route.rules.recall or (route.rules.recall is None and any(thread.is_chat for thread in threads)):
        yield "What recall would quote depends on the text, and may cost more. `trimproxy replay` prices it."
    if route.rules.max_turns:
        yield "The policy's `max_turns` counts in every row, as far as the ledger shows it at work."
