"""The summary as a memory: what it covers, which model writes it, and where it goes."""

from collections.abc import Sequence
from urllib.parse import quote

from trimproxy.budgets.budgets import Budgets
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import clipped, tagged
from trimproxy.ledger.recording import record_of
from trimproxy.memory.summary.summariser import Assignment, Summariser
from trimproxy.memory.summary.writer import Spending, Writer
from trimproxy.policy.schema import Summary
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.sender import Sender

LAST_GOOD_SHARE = 2 / 3  # After a failure, the last good summary leaves the rest of the allowance to the extract.


class Summaries:
    source: Source = "summary"

    def __init__(self, summariser: Summariser, sender: Sender, budgets: Budgets) -> None:
        self._summariser, self._sender, self._budgets = summariser, sender, budgets

    def applies(self, plan: Plan) -> bool:
        return isinstance(plan.rules.summary, Summary) and not plan.rules.shadow

    async def block(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Block | None:
        rules = plan.rules.summary
        assert isinstance(rules, Summary)
        block = await self._current(call, plan, rules) if plan.dropped else None
        if rules.prefetch:
            self._prefetch(call, plan, rules)
        return block

    async def _current(self, call: Call, plan: Plan, rules: Summary) -> Block:
        prompt, history = plan.prompt, plan.prompt.history
        allowance = plan.allowances().summary - prompt.joining_tokens()
        if (assignment := self._assignment(call, prompt, rules, plan.cut.start, allowance)) is None:
            return Block("summary", missing=("summary",))
        found = await self._summariser.summary(assignment)
        if found.state == "failed":
            allowance = int(LAST_GOOD_SHARE * allowance)
        text = found.text and clipped(found.text, allowance, lambda text: prompt.counter.text(tagged("summary", text)))
        # What a tool wrote must not gain the system message's authority.
        is_second_hand = plan.rules.keep_first or history.has_results(history.head, plan.cut.start)
        into = rules.into or ("user" if is_second_hand else "system")
        return Block(
            "summary",
            tagged("summary", text) if text else "",
            "opening" if into == "user" else "system",
            messages=found.covers,
            state=found.state,
            missing=("store",) if found.store_is_down else (),
        )

    def _prefetch(self, call: Call, plan: Plan, rules: Summary) -> None:
        """Starts on the next cut's summary, so that no request has to wait for it."""
        if not (coming := plan.next_cut()):
            return
        prompt, (cut, reserves) = plan.prompt, coming
        allowance = reserves.summary - prompt.joining_tokens()
        if cut.dropped(prompt.history) and (assignment := self._assignment(call, prompt, rules, cut.start, allowance)):
            self._summariser.prefetch(assignment)

    def _assignment(self, call: Call, prompt: Prompt, rules: Summary, end: int, allowance: int) -> Assignment | None:
        """Describes the summary of all that comes before `end`. Returns None if there is no room for one."""
        max_tokens = min(rules.max_tokens, allowance - prompt.counter.text(tagged("summary", "")))
        if max_tokens < 1:
            return None
        route = call.policy.route(rules.model) if rules.model else call.route
        caller, dialect, target = call.caller, call.dialect, call.target
        if route.upstream != call.route.upstream:  # A caller's key goes only to the upstream that it asked for.
            caller, dialect = Caller(caller.tenant, []), DIALECTS[route.upstream.api]
            target = target._replace(path=dialect.path, query="", deployment="")
        elif rules.model and target.deployment:
            target = target._replace(deployment=quote(rules.model, safe=""))

        def spent(spending: Spending) -> None:
            record = record_of(call, prompt, spending.status, spending.tokens, spending.usage, spending.output_chars)
            record.summariser, record.route, record.api, record.seconds = True, route, dialect.name, spending.seconds
            self._summariser.record(record)

        url, head = target.url(route), prompt.history.head
        writer = Writer(self._sender, self._budgets, route, caller, dialect, url, rules, max_tokens, spent)
        digests = prompt.table.digests(head, end)
        return Assignment(digests, lambda at: prompt.request.message(head + at), writer, len(prompt.request.body))
