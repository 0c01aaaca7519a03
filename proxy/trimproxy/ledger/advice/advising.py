"""Compares budgets for one model, and says in words which saves most."""

from collections.abc import Iterator, Sequence
from statistics import median

from msgspec import Struct
from sqlalchemy import Connection

from trimproxy.ledger.advice.bills import Biller, BudgetBill
from trimproxy.ledger.advice.threads import MOST_REQUESTS, Thread, latest_threads
from trimproxy.ledger.bill import suited_budgets
from trimproxy.policy.overriding import with_rules
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import Summary
from trimproxy.refusal import Refusal

LEAST_SAVING = 0.02  # A smaller share of the cost is lost in the estimate's error.


class Advice(Struct):
    model: str
    requests: int
    conversations: int
    median_tokens: int
    peak_tokens: int
    current_budget: int | None  # The policy sets this number.
    untrimmed: BudgetBill
    budgets: list[BudgetBill]
    best: int | None = None  # This budget saves most, if any saves.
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
    route, summariser = _routes(policy, model)
    current = route.rules.budget if isinstance(route.rules.budget, int) else None
    chosen = set(budgets or _suited(threads, max(sizes), current))
    biller = Biller(route, summariser, threads)
    advice = Advice(
        model=model,
        requests=len(requests),
        conversations=len({thread.conversation for thread in threads}),
        median_tokens=round(median(sizes)),
        peak_tokens=max(sizes),
        current_budget=current,
        untrimmed=biller.bill(None),
        budgets=[biller.bill(budget) for budget in sorted(chosen, reverse=True)],
    )
    for bill in (advice.untrimmed, *advice.budgets):
        if bill.cost_usd is not None and advice.untrimmed.cost_usd is not None:
            bill.saved_usd = advice.untrimmed.cost_usd - bill.cost_usd
    advice.best, advice.verdict = _verdict(advice)
    advice.notes = list(_notes(advice, route, threads))
    return advice


def _routes(policy: Policy, model: str) -> tuple[Route, Route]:
    """Returns the model's route and its summariser's. The policy may have ceased to serve the model."""
    try:
        route = policy.route(model)
    except Refusal:
        route = with_rules(policy, {}).route(model)
    return route, policy.summariser_of(route) or route


def _suited(threads: Sequence[Thread], peak: int, current: int | None) -> list[int]:
    """Picks round budgets between the usual head and the largest request, and the policy's own."""
    head = median([thread.head for thread in threads for _ in thread.requests])
    return suited_budgets(head, peak) + ([current] if current else [])


def _verdict(advice: Advice) -> tuple[int | None, str]:
    whole = advice.untrimmed.cost_usd
    if whole is None:
        return None, "No price is known for this model, so only tokens are compared. Set its `price` in the policy."
    if not advice.budgets:
        return None, "No budget saves anything: the requests are small, or hardly grow."
    if any(bill.cost_usd is None for bill in advice.budgets):
        return None, "No price is known for this model's summariser. Set its `price` in the policy."
    if not whole:
        return None, "No budget saves anything: this model costs nothing."
    held_to = [bill for bill in advice.budgets if not bill.is_often_over_budget()]
    saved, budget = max([(bill.saved_usd or 0.0, bill.budget) for bill in held_to], default=(0.0, None))
    if saved >= LEAST_SAVING * whole:
        return budget, f"A budget of {budget:,} saves most: about {saved / whole:.0%}. A larger one forgets less."
    if not any(bill.trimmed for bill in advice.budgets):
        return None, "None of these budgets saves anything: no request would be trimmed."
    return None, f"None of these budgets saves even {LEAST_SAVING:.0%}. Trim only to fit the window: `budget: auto`."


def _notes(advice: Advice, route: Route, threads: Sequence[Thread]) -> Iterator[str]:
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
    if isinstance(route.rules.summary, Summary):
        yield "Each cut pays for a summary of the full `max_tokens`. Shorter ones cost less."
    if route.rules.recall:
        yield "What recall quotes is left out, as that depends on the text. `trimproxy replay` prices it."
    if route.rules.max_turns:
        yield "The policy's `max_turns` is left out, as the ledger does not count turns."
