"""A model's summary of the dropped messages.

A summary is kept under a **key**: a hash of its **author** (the tenant, the model and its instructions) and of every
message that it **covers**. So a request can only find summaries of messages that it holds itself, and the keys of a
history's beginnings lead to the latest summary to extend, with no session id.

This file decides what to summarise for a request, and where the summary goes. The others have these jobs:

sliding      chooses the messages to cover, when a client keeps changing how its history begins
summariser   has each summary written once, however many requests want it, and waits a while after a failure
archive      keeps the finished summaries, in memory and in the store
writer       asks the model, and says whose fault a failed call is
"""

from collections.abc import Sequence
from functools import partial

from trimproxy.budgets.budgets import Budgets
from trimproxy.cache import Cache
from trimproxy.content import Counter, Usage
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.dialect import Needs
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import clipped, tagged
from trimproxy.ledger.recording import record_of
from trimproxy.memory.summary.sliding import SlidingWindows
from trimproxy.memory.summary.summariser import Assignment, Summariser, key_of
from trimproxy.memory.summary.writer import Writer
from trimproxy.offload import MANY_ITEMS, offload
from trimproxy.policy.schema import Summary
from trimproxy.upstream.call import Call, renamed_target
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.sender import Sender

__all__ = ["Summaries", "Summariser"]

LAST_GOOD_SHARE = 2 / 3  # After a failure, the last good summary leaves the rest of the allowance to the extract.
START_LEFT_OUT = "summary-start"  # `x-trim-missing` says this of a summary that leaves out the oldest messages.
MESSAGES_FOLLOWED_IN_PLACE = 1000  # A longer history is compared with the last on a thread.


class Summaries:
    source: Source = "summary"

    def __init__(self, summariser: Summariser, sender: Sender, budgets: Budgets) -> None:
        self._summariser, self._sender, self._budgets = summariser, sender, budgets
        self._windows = SlidingWindows()
        self._block_texts: Cache[tuple[str, int, Counter], str] = Cache(8 << 20)

    def applies(self, plan: Plan) -> bool:
        return isinstance(plan.rules.summary, Summary) and not plan.rules.shadow

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        rules = plan.rules.summary
        assert isinstance(rules, Summary)
        block = await self._current(call, plan, rules) if plan.dropped else None
        if rules.prefetch and not (block and START_LEFT_OUT in block.missing):
            await self._prefetch(call, plan, rules)
        return [block] if block else []

    async def _current(self, call: Call, plan: Plan, rules: Summary) -> Block:
        prompt, history = plan.prompt, plan.prompt.history
        allowance = plan.allowances().summary - prompt.joining_tokens()
        if (writer := self._writer(call, prompt, rules, allowance)) is None:
            return Block("summary", missing=("summary",))
        before_cut = plan.cut.start - history.head
        covered, assignment = await self._choose(call, prompt, writer, before_cut)
        outcome = await self._summariser.summary(assignment)
        if outcome.state == "failed":
            allowance = int(LAST_GOOD_SHARE * allowance)
        # What a tool wrote must not gain the system message's authority.
        is_second_hand = plan.rules.keep_first or history.has_results(history.head, history.head + covered.stop)
        into = rules.into or ("user" if is_second_hand else "system")
        missing = [START_LEFT_OUT] if covered.start else []
        if outcome.store_is_down:
            missing.append("store")
        return Block(
            "summary",
            self._block_text(outcome.text, allowance, prompt.counter) if outcome.text else "",
            "opening" if into == "user" else "system",
            messages=min(covered.start + outcome.covers, before_cut) if outcome.covers else 0,
            state=outcome.state,
            missing=tuple(missing),
        )

    async def _prefetch(self, call: Call, plan: Plan, rules: Summary) -> None:
        """Starts on the next cut's summary, so that no request has to wait for it."""
        if not (start := await offload(len(plan.prompt.history) > MANY_ITEMS, plan.next_start)):
            return
        prompt = plan.prompt
        if writer := self._writer(call, prompt, rules, plan.limits.summary - prompt.joining_tokens()):
            covered, assignment = await self._choose(call, prompt, writer, start - prompt.history.head)
            if covered.start == 0:  # The next cut of a sliding window cannot be foreseen.
                await self._summariser.prefetch(assignment)

    async def _choose(self, call: Call, prompt: Prompt, writer: Writer, before_cut: int) -> tuple[range, Assignment]:
        """Returns the messages to summarise, counted from the end of the head, and the assignment to do so."""
        usual = range(before_cut)
        assignment = await self._assignment(prompt, writer, usual)
        if self._summariser.has(assignment.key):
            return usual, assignment
        history = prompt.table.part(prompt.history.head, len(prompt.table))
        is_long = len(history) > MESSAGES_FOLLOWED_IN_PLACE
        owner = writer.author, hash((call.user, call.session))
        covered = await offload(is_long, self._windows.to_cover, owner, history, before_cut)
        return covered, assignment if covered == usual else await self._assignment(prompt, writer, covered)

    async def _assignment(self, prompt: Prompt, writer: Writer, covered: range) -> Assignment:
        request, first = prompt.request, prompt.history.head + covered.start
        table = prompt.table.part(first, first + len(covered))
        key = await offload(len(table) > MANY_ITEMS, key_of, writer.author, table)
        return Assignment(key, table, lambda at: request.message(first + at), writer, len(request.body))

    def _writer(self, call: Call, prompt: Prompt, rules: Summary, allowance: int) -> Writer | None:
        """Sets up the calls to the summariser. Returns None if there is no room for a summary."""
        max_tokens = min(rules.max_tokens, allowance - prompt.counter.text(tagged("summary", "")))
        if max_tokens < 1:
            return None
        route = call.policy.route(rules.model) if rules.model else call.route
        caller, dialect, target = call.caller, call.dialect, call.target
        if route.upstream != call.route.upstream:  # A caller's key goes only to the upstream that it asked for.
            caller, dialect = Caller(caller.tenant, []), DIALECTS[route.upstream.api]
            target = target._replace(path=dialect.path, query="", deployment="")
        elif rules.model:
            target = renamed_target(target, route)

        def on_call(status: int, seconds: float, tokens: int, usage: Usage | None, output_chars: int) -> None:
            record = record_of(call, prompt, status, tokens, usage, output_chars)
            record.summariser, record.route, record.api, record.seconds = True, route, dialect.name, seconds
            self._summariser.record(record)

        url, admit = target.url(route), partial(self._summariser.admit, call, route)
        is_same_model = (route.upstream, route.model) == (call.route.upstream, call.route.model)
        needs = dialect.needs(prompt.request) if is_same_model else Needs(loads_with={})
        return Writer(
            self._sender, self._budgets, route, caller, dialect, url, rules, max_tokens, admit, on_call, needs
        )

    def _block_text(self, summary: str, allowance: int, counter: Counter) -> str:
        """Returns as much of the summary as fits, in its tags."""
        key = summary, allowance, counter
        if (text := self._block_texts.get(key)) is None:
            fitting = clipped(summary, allowance, lambda part: counter.text(tagged("summary", part)))
            text = tagged("summary", fitting) if fitting else ""
            self._block_texts.put(key, text, 500 + 8 * len(summary))
        return text
