"""The strategies that are compared, and the bill for running one.

A strategy is a change to the rules of the conversation's own model. The provider's cache is taken to hold the
conversation's last prompt.
"""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from functools import partial
from itertools import compress, count
from operator import ne
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console
from rich.progress import Progress

from trimproxy.cli.replay.conversations import Conversation
from trimproxy.content import Usage
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.fitting.table import DIGEST_BYTES
from trimproxy.ledger.bill import Bill, suited_budgets
from trimproxy.ledger.record import Record
from trimproxy.memory.summary import Summariser
from trimproxy.offload import without_threads
from trimproxy.pipeline import Pipeline
from trimproxy.policy.checking import budget_option
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Summary
from trimproxy.stub.sender import StubSender

OWN_POLICY, OTHER_BUDGET = "your policy", "other budget"
LARGEST_TRIED = 256_000  # Larger budgets would crowd out those that save, and are slow to replay.


class Strategy(NamedTuple):
    name: str
    rules: Callable[[ModelPolicy], ModelPolicy]


def strategies(budgets: Sequence[str], window_turns: int | None) -> list[Strategy]:
    """Returns the strategies to compare, with full history first. Raises SetupError for a bad budget."""
    chosen = [Strategy("full history", partial(_by_turns, None))]
    if window_turns:
        chosen.append(Strategy(f"{window_turns}-turn window", partial(_by_turns, window_turns)))
    sizes = [budget_option(budget) for budget in budgets]
    for budget in dict.fromkeys(sizes) or [None]:
        if not window_turns:
            chosen.append(Strategy("sliding window", partial(_sliding, budget)))
        chosen.append(Strategy(OWN_POLICY, partial(own_rules, budget)))
    return chosen


def other_budgets(conversations: Sequence[Conversation]) -> list[Strategy]:
    """Returns the policy at a few budgets that suit these conversations, largest first."""
    prompts = [conversation.prompt for conversation in conversations]
    head = median([prompt.overhead.tokens + prompt.history.head_tokens for prompt in prompts])
    budgets = suited_budgets(head, min(max(prompt.tokens for prompt in prompts), LARGEST_TRIED + 1))
    own = {conversation.call.route.rules.budget for conversation in conversations}
    return [Strategy(OTHER_BUDGET, partial(own_rules, budget)) for budget in reversed(budgets) if {budget} != own]


def own_rules(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    """Returns the policy's own rules at this budget. Prefetch is off, since its calls would depend on timing."""
    summary = replace(rules.summary, prefetch=False) if isinstance(rules.summary, Summary) else rules.summary
    return replace(rules, budget=budget or rules.budget, summary=summary, shadow=False)


def _sliding(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(own_rules(budget, rules), step=0, keep_turns=None, summary=False, keep_first=False, recall=0)


def _by_turns(turns: int | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(_sliding("none", rules), max_turns=turns)


class StrategyBill(Bill):
    """What a strategy costs, and what it loses."""

    strategy: str
    budgets: list[int | None]  # There is one for each that applied.
    edits: int = 0
    blind_edits: int = 0
    user_words_kept: float = 1.0  # This is a mean over the requests.

    def add_result(self, route: Route, result: Result, cached: int, answer: int, *, is_cut: bool) -> None:
        if result.budget.tokens not in self.budgets:
            self.budgets.append(result.budget.tokens)
        usage = Usage(result.tokens_after, answer, cached, result.tokens_after - cached)
        is_trimmed = result.tokens_after < result.tokens_before
        self.add_request(route, usage, is_trimmed=is_trimmed, is_cut=is_cut, is_over_budget=result.over_budget > 0)

    def add_losses(self, conversation: Conversation, answer: range, result: Result) -> None:
        """Judges the request that was added last."""
        edits, kept = conversation.edits.made_in(answer), 1.0
        self.edits += len(edits)
        if result.pieces:
            sent = conversation.messages_in(result.pieces)
            self.blind_edits += conversation.edits.count_blind(edits, answer.start, sent)
            kept = conversation.user_words.share_in(answer.start, sent)
        self.user_words_kept += (kept - self.user_words_kept) / self.requests

    def add_record(self, record: Record) -> None:
        self.add_summary(record.route, Usage(record.usage.input, record.usage.output))


async def run_all(compared: Sequence[Strategy], conversations: Sequence[Conversation]) -> list[StrategyBill]:
    console = Console(stderr=True)
    with without_threads(), Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=len(compared) * sum(len(one.answers) for one in conversations))
        return [await _run(strategy, conversations, lambda: bar.advance(task)) for strategy in compared]


async def _run(strategy: Strategy, conversations: Sequence[Conversation], advance: Callable[[], None]) -> StrategyBill:
    bill = StrategyBill(strategy.name, [])
    async with aclosing(Pipeline(StubSender(), summariser=Summariser(record=bill.add_record))) as pipeline:
        for conversation in conversations:
            route, sizes, last = conversation.call.route, conversation.prompt.table.tokens(), None
            async for asked, answer, result, is_cut in conversation.replayed(pipeline, strategy.rules(route.rules)):
                sent, theirs = result.sent or asked, result.budget.theirs
                cached = 0 if last is None else min(result.tokens_after, theirs(_shared_tokens(last, sent)))
                bill.add_result(route, result, cached, theirs(sum(sizes[answer.start : answer.stop])), is_cut=is_cut)
                bill.add_losses(conversation, answer, result)
                last = sent
                advance()
    return bill


def _shared_tokens(last: Prompt, sent: Prompt) -> int:
    """Counts what a cache could serve: the tools, and the whole messages with which both prompts begin.

    A message whose reasoning is no longer billed counts as changed.
    """
    is_extended = sent.table.rows.startswith(last.table.rows)
    if is_extended and last.tokens + sent.history.tokens_from(len(last.table)) == sent.tokens:
        return last.tokens  # This is the usual case, and much quicker to tell.
    messages = _shared(last.history.billed, sent.history.billed)
    if not is_extended:
        contents = [prompt.table.content(0, len(prompt.table)) for prompt in (last, sent)]
        messages = min(messages, _shared(*contents) // DIGEST_BYTES)
    return sent.tokens - sent.history.tokens_from(messages)


def _shared(last: Sequence[object], now: Sequence[object]) -> int:
    return next(compress(count(), map(ne, last, now)), min(len(last), len(now)))
