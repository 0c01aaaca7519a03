"""Adds up what a model's threads would have cost under one budget, at today's prices.

A request that would have gone as it really did is taken from the ledger. Only the others are estimated.
"""

from collections.abc import Sequence
from statistics import mean

from trimproxy.content import Usage
from trimproxy.ledger.advice.cuts import Planner, Sent
from trimproxy.ledger.advice.threads import LEAST_WARM_HIT_RATE, AnsweredRequest, Thread
from trimproxy.ledger.bill import Bill
from trimproxy.ledger.savings import SUMMARISER_PROMPT_TOKENS
from trimproxy.policy.names import client_in
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import Summary


class BudgetBill(Bill):
    budget: int | None  # None stands for `budget: none`.
    saved_usd: float | None = None
    history_sent: float = 1.0  # The requests hold this share of their histories, with any extract or summary.
    is_estimate: bool = False  # If this is false, every figure is the ledger's own.


class Biller:
    def __init__(self, policy: Policy, route: Route, threads: Sequence[Thread]) -> None:
        self._policy, self._route, self._threads = policy, route, threads
        self._summariser = policy.summariser_of(route) or route
        written = [summary.output for thread in threads for one in thread.requests for summary in one.summaries]
        self.has_seen_summaries, summary = bool(written), route.rules.summary
        self._summary_tokens = 0
        if isinstance(summary, Summary):
            self._summary_tokens = min(summary.max_tokens, round(mean(written or [summary.max_tokens])))
        self._share_read = _share_read(threads)
        self._planner = Planner(route, self._summary_tokens)

    def client_budget(self, thread: Thread) -> int | None:
        client = self._policy.clients.get(client_in(thread.tenant) or "")
        return client.budget if client else None

    def bill(self, budget: int | None) -> BudgetBill:
        bill = BudgetBill(budget)
        for thread in self._threads:
            self._add_thread(bill, thread, min(filter(None, (budget, self.client_budget(thread))), default=None))
        counted = [(one.whole, thread.head) for thread in self._threads for one in thread.requests if one.is_counted]
        whole, heads = map(sum, zip(*counted, strict=True))
        if bill.trimmed and whole > heads:
            bill.history_sent = min(1.0, max(0, bill.input_tokens - heads) / (whole - heads))
        return bill

    def _add_thread(self, bill: BudgetBill, thread: Thread, budget: int | None) -> None:
        same = self._would_be_same(thread, budget)
        for at, (request, sent) in enumerate(zip(thread.requests, self._planner.sent(thread, budget), strict=True)):
            if not request.is_counted:
                continue
            is_switch = at > 0 and same[at] != same[at - 1]
            if same[at] and not is_switch:
                self._add_as_billed(bill, request)
                continue
            if is_switch:  # The cut is now the budget's and not that of `max_turns`, or the reverse. The cache misses.
                sent = Sent(request.billed.input if same[at] else sent.tokens, thread.head, True, True, sent.removed)
            self._add_estimate(bill, _usage(request, sent, thread.head), sent, budget)

    def _would_be_same(self, thread: Thread, budget: int | None) -> list[bool]:
        """Says of each request whether it would go under this budget as it really went."""
        requests = thread.requests
        if all(request.budget == budget for request in requests) and (budget or not thread.has_outgrown_limits):
            return [True] * len(requests)
        fits = [budget is None or request.billed.input <= budget for request in requests]
        if self._route.rules.max_turns and thread.is_cut_by_turns:
            return fits  # The ledger does not count turns, but it shows what `max_turns` left.
        return [all(fits) and not any(request.is_trimmed for request in requests)] * len(requests)

    def _add_as_billed(self, bill: BudgetBill, request: AnsweredRequest) -> None:
        bill.add_request(
            self._route,
            request.billed,
            is_trimmed=request.is_trimmed,
            is_cut=request.is_cut,
            is_over_budget=request.is_over_budget and request.budget == bill.budget,
        )
        bill.is_estimate |= request.is_estimated
        for summary in request.summaries:
            bill.add_summary(self._summariser, summary)

    def _add_estimate(self, bill: BudgetBill, usage: Usage, sent: Sent, budget: int | None) -> None:
        is_over = sent.is_trimmed and budget == bill.budget and sent.tokens > (budget or sent.tokens)
        bill.add_request(self._route, usage, is_trimmed=sent.is_trimmed, is_cut=sent.is_cut, is_over_budget=is_over)
        bill.is_estimate = True
        if sent.removed and self._summary_tokens:
            read = SUMMARISER_PROMPT_TOKENS + self._summary_tokens + round(self._share_read * sent.removed)
            bill.add_summary(self._summariser, Usage(read, self._summary_tokens))


def _share_read(threads: Sequence[Thread]) -> float:
    """Says how much of what cuts removed the summariser has read. It is shown only part of a long tool result."""
    read = removed = 0
    for thread in threads:
        if summaries := [summary for request in thread.requests for summary in request.summaries]:
            read += sum([max(0, summary.input - summary.output - SUMMARISER_PROMPT_TOKENS) for summary in summaries])
            removed += thread.requests[-1].whole - thread.requests[-1].billed.input
    return min(1.0, read / removed) if removed > 0 else 1.0


def _usage(request: AnsweredRequest, sent: Sent, head: int) -> Usage:
    """Estimates the usage of a request under a budget.

    The prompt cache is taken to hit as well as it did for the real request. If it was cold then, it gives back no more
    tokens than it really did.
    """
    tokens, billed = sent.tokens, request.billed
    if not sent.held:  # The thread is new, but may begin as another did.
        cached = min(billed.cache_read, head) if sent.is_trimmed else billed.cache_read
    elif request.hit_rate >= LEAST_WARM_HIT_RATE:
        cached = round(sent.held * request.hit_rate)
    else:
        cached = min(sent.held, billed.cache_read)
    cached = min(cached, tokens)
    return Usage(tokens, billed.output, cached, tokens - cached if billed.cache_write else 0)
