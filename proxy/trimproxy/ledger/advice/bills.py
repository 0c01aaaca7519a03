"""Adds up what a model's threads would have cost under one budget, at today's prices."""

from collections.abc import Sequence

from trimproxy.content import Usage
from trimproxy.ledger.advice.cuts import Planner, Sent
from trimproxy.ledger.advice.threads import AnsweredRequest, Thread
from trimproxy.ledger.bill import Bill
from trimproxy.ledger.savings import SUMMARISER_PROMPT_TOKENS
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import Summary

LEAST_WARM_HIT_RATE = 0.5


class BudgetBill(Bill):
    budget: int | None  # None stands for no trimming.
    saved_usd: float | None = None


class Biller:
    def __init__(self, route: Route, summariser: Route, threads: Sequence[Thread]) -> None:
        self._route, self._summariser, self._threads = route, summariser, threads
        self._planner = Planner(route)

    def bill(self, budget: int | None) -> BudgetBill:
        bill = BudgetBill(budget)
        for thread in self._threads:
            for request, sent in zip(thread.requests, self._planner.sent(thread, budget), strict=True):
                if request.is_counted:
                    self._add(bill, _usage(request, sent, thread.head), sent)
        return bill

    def _add(self, bill: BudgetBill, usage: Usage, sent: Sent) -> None:
        is_over = sent.is_trimmed and sent.tokens > (bill.budget or 0)
        bill.add_request(self._route, usage, is_trimmed=sent.is_trimmed, is_cut=sent.is_cut, is_over_budget=is_over)
        if sent.removed and isinstance(summary := self._route.rules.summary, Summary):
            read = SUMMARISER_PROMPT_TOKENS + summary.max_tokens + sent.removed
            bill.add_summary(self._summariser, Usage(read, summary.max_tokens))


def _usage(request: AnsweredRequest, sent: Sent, head: int) -> Usage:
    """The cache does as well as it did for the real request. Where it was cold, it has no more than it had then."""
    tokens = sent.tokens
    if not sent.held:  # The thread is new, but may begin as another did.
        cached = min(request.cache_read, head) if sent.is_trimmed else request.cache_read
    elif request.hit_rate >= LEAST_WARM_HIT_RATE:
        cached = round(sent.held * request.hit_rate)
    else:
        cached = min(sent.held, request.cache_read)
    cached = min(cached, tokens)
    return Usage(tokens, request.output, cached, tokens - cached if request.cache_write else 0)
