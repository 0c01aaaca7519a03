"""Runs one strategy and adds up its bill. The provider's cache is taken to hold the conversation's last prompt."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import aclosing
from itertools import compress, count
from operator import ne

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.cli.replay.conversations import Conversation, turns_of
from trimproxy.cli.replay.strategies import Strategy
from trimproxy.content import Usage
from trimproxy.fitting.prompt import Prompt, prompt_of
from trimproxy.fitting.result import Result
from trimproxy.fitting.table import DIGEST_BYTES
from trimproxy.ledger import prices
from trimproxy.ledger.record import Record
from trimproxy.memory.summary import Summariser
from trimproxy.pipeline import Pipeline
from trimproxy.policy.rules import Route
from trimproxy.stub.sender import StubSender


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

    def add_request(self, route: Route, result: Result, cached: int, answer: int) -> None:
        if result.budget.tokens not in self.budgets:
            self.budgets.append(result.budget.tokens)
        self.requests += 1
        self.input_tokens += result.tokens_after
        self.cache_read_tokens += cached
        self.output_tokens += answer
        self.peak_tokens = max(self.peak_tokens, result.tokens_after)
        self.over_budget += result.over_budget > 0
        self._charge(route, Usage(result.tokens_after, answer, cached, result.tokens_after - cached))

    def add_summary(self, record: Record) -> None:
        self.summariser_calls += 1
        self._charge(record.route, Usage(record.usage.input, record.usage.output))

    def _charge(self, route: Route, usage: Usage) -> None:
        self.cost_usd = prices.added(self.cost_usd, prices.cost(route, usage))


async def run(strategy: Strategy, conversations: Sequence[Conversation], advance: Callable[[], None]) -> Bill:
    bill = Bill(strategy.name)
    async with aclosing(Pipeline(StubSender(), summariser=Summariser(record=bill.add_summary))) as pipeline:
        for conversation in conversations:
            call, whole = conversation.call, conversation.prompt
            route = dataclasses.replace(call.route, rules=strategy.rules(call.route.rules))
            call, last, dropped = replace(call, route=route), None, 0
            for turn in turns_of(conversation):
                sent = whole.until(turn.end)
                result = await pipeline.fit(call, sent)
                if result.body is not None:
                    sent = _as_sent(sent, result.body)
                shared = 0 if last is None else result.budget.theirs(_shared_tokens(last, sent))
                bill.add_request(route, result, min(result.tokens_after, shared), result.budget.theirs(turn.answer))
                bill.cuts += result.dropped > dropped
                last, dropped = sent, result.dropped
                advance()
    return bill


def _as_sent(prompt: Prompt, body: bytes) -> Prompt:
    """Sizes the body as the prompt was sized. Routing it again would go by an alias's model, not by the alias."""
    return prompt_of(prompt.dialect.read(body), prompt.sizer)


def _shared_tokens(last: Prompt, sent: Prompt) -> int:
    """Counts the tools, and the whole messages with which both prompts begin. Lapsed reasoning makes one differ."""
    messages = _shared(last.history.billed, sent.history.billed)
    if not sent.table.rows.startswith(last.table.rows):  # Usually it does, which is much quicker to tell.
        contents = [prompt.table.content(0, len(prompt.table)) for prompt in (last, sent)]
        messages = min(messages, _shared(*contents) // DIGEST_BYTES)
    return sent.tokens - sum(sent.history.billed[messages:])


def _shared(last: Sequence[object], now: Sequence[object]) -> int:
    if now[: len(last)] == last:  # the usual case, and much quicker to tell
        return len(last)
    return next(compress(count(), map(ne, last, now)), len(now))
