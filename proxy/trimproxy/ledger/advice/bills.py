"""Adds up what a model's threads would have cost under one budget, at today's prices."""

import time
from collections.abc import Sequence

from msgspec import Struct

from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.ledger.advice.cuts import Planner, Sent
from trimproxy.ledger.advice.threads import Request, Thread
from trimproxy.ledger.savings import SUMMARISER_PROMPT_TOKENS
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import Summary

LEAST_WARM_HIT_RATE = 0.5


class Bill(Struct):
    budget: int | None  # None stands for no trimming.
    cost_usd: float | None = 0.0  # It includes summaries, and is None if a price is unknown.
    saved_usd: float | None = None
    input_tokens: int = 0
    cache_read_tokens: int = 0
    trimmed: int = 0
    cuts: int = 0
    over_budget: int = 0


class Biller:
    def __init__(self, route: Route, summariser: Route, threads: Sequence[Thread]) -> None:
        self._route, self._summariser, self._threads = route, summariser, threads
        self._planner, self._now = Planner(route), time.time()

    def bill(self, budget: int | None) -> Bill:
        bill = Bill(budget)
        for thread in self._threads:
            for request, sent in zip(thread.requests, self._planner.sent(thread, budget), strict=True):
                if request.is_counted:
                    self._add(bill, _usage(request, sent, thread.head), sent)
        return bill

    def _add(self, bill: Bill, usage: Usage, sent: Sent) -> None:
        bill.input_tokens += usage.input
        bill.cache_read_tokens += usage.cache_read
        bill.trimmed += sent.is_trimmed
        bill.cuts += sent.is_cut
        bill.over_budget += sent.is_trimmed and sent.tokens > (bill.budget or 0)
        self._charge(bill, self._route, usage)
        if sent.removed and isinstance(summary := self._route.rules.summary, Summary):
            read = SUMMARISER_PROMPT_TOKENS + summary.max_tokens + sent.removed
            self._charge(bill, self._summariser, Usage(read, summary.max_tokens))

    def _charge(self, bill: Bill, route: Route, usage: Usage) -> None:
        bill.cost_usd = prices.added(bill.cost_usd, prices.cost(route, usage, self._now))


def _usage(request: Request, sent: Sent, head: int) -> Usage:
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
