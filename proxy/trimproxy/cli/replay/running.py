"""Runs one strategy and adds up its bill. The provider's cache is taken to hold the conversation's last prompt."""

import dataclasses
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from msgspec import Struct

from trimproxy.cli.replay.conversations import Turn
from trimproxy.cli.replay.strategies import Strategy
from trimproxy.content import Usage
from trimproxy.fitting.job import Job, Outcome, scaled
from trimproxy.fitting.measures import DIGEST_BYTES
from trimproxy.ledger import prices
from trimproxy.ledger.record import Record
from trimproxy.offline import Offline
from trimproxy.policy.rules import Policy, Route


class Conversation(NamedTuple):
    job: Job
    turns: list[Turn]


class Bill(Struct):
    strategy: str
    budgets: list[int | None] = []  # one for each that applied
    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    peak_tokens: int = 0
    cuts: int = 0
    over_budget: int = 0
    summariser_calls: int = 0
    cost_usd: float | None = 0.0  # None if any call's price is unknown

    def add_request(self, route: Route, outcome: Outcome, cached: int, answer: int) -> None:
        if outcome.budget not in self.budgets:
            self.budgets.append(outcome.budget)
        self.requests += 1
        self.input_tokens += outcome.after
        self.cache_read_tokens += cached
        self.output_tokens += answer
        self.peak_tokens = max(self.peak_tokens, outcome.after)
        self.over_budget += outcome.over_budget > 0
        self._charge(route, Usage(outcome.after, answer, cached, outcome.after - cached))

    def add_summary(self, record: Record) -> None:
        self.summariser_calls += 1
        self._charge(record.route, Usage(record.usage.input, record.usage.output))

    def _charge(self, route: Route, usage: Usage) -> None:
        cost = prices.cost(route, usage)
        self.cost_usd = None if cost is None or self.cost_usd is None else self.cost_usd + cost


async def run(
    policy: Policy, strategy: Strategy, conversations: Sequence[Conversation], advance: Callable[[], None]
) -> Bill:
    bill = Bill(strategy.name)
    async with Offline(policy, bill.add_summary) as offline:
        for whole, turns in conversations:
            route = dataclasses.replace(whole.route, rules=strategy.rules(whole.route.rules))
            whole, last, dropped = dataclasses.replace(whole, route=route), None, 0
            for turn in turns:
                job = whole.until(turn.end)
                outcome = await offline.refit(job)
                sent = job if outcome.body is None else await offline.read(job.dialect, outcome.body)
                cached = 0 if last is None else min(outcome.after, scaled(_shared_tokens(last, sent), outcome.scale))
                bill.add_request(route, outcome, cached, scaled(turn.answer, outcome.scale))
                bill.cuts += outcome.dropped > dropped
                last, dropped = sent, outcome.dropped
                advance()
    return bill


def _shared_tokens(last: Job, sent: Job) -> int:
    """The tools, and the whole messages with which both prompts begin. One whose reasoning has lapsed differs."""
    contents = [job.measures.content(0, len(job.measures)) for job in (last, sent)]
    messages = min(_shared(*contents) // DIGEST_BYTES, _shared(last.history.billed, sent.history.billed))
    return sent.overhead.tokens + sent.history.tokens - sum(sent.history.billed[messages:])


def _shared(last: Sequence[object], now: Sequence[object]) -> int:
    if now[: len(last)] == last:  # the usual case, and much quicker to tell
        return len(last)
    return next(compress(count(), map(ne, last, now)), len(now))
