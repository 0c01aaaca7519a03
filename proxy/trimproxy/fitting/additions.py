"""What the proxy adds to a request, each part within its allowance: facts, pins, a summary or extract, and recall."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING
from urllib.parse import quote

from trimproxy.budgets.budgets import Budgets
from trimproxy.cache import Cache
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.outgoing import Outgoing
from trimproxy.dialects.raw import InvalidJson
from trimproxy.fitting.job import Job, Outcome
from trimproxy.fitting.plan import Plan
from trimproxy.ledger.record import Record
from trimproxy.memory.blocks import block, clipped, pinned_block
from trimproxy.memory.extract import extract
from trimproxy.memory.summaries import Order, Summariser
from trimproxy.memory.summary_writer import Call, Writer
from trimproxy.offload import offload
from trimproxy.policy.schema import Summary
from trimproxy.store.errors import StoreDown
from trimproxy.trimming.history import SPOKEN, last_of
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.client import Client

if TYPE_CHECKING:
    from trimproxy.memory.facts import Facts
    from trimproxy.memory.recall import Recall

SEAM_TOKENS = 2  # the blank line that joins a block to a message
LAST_GOOD_SHARE = 2 / 3  # of the allowance, when the extract has to stand beside it
EXTRACT_CACHE_BYTES = 8 << 20
FEW_TO_INDEX = 8

log = logging.getLogger("trimproxy")


@contextmanager
def _optional(part: str, outcome: Outcome) -> Iterator[None]:
    """The chat goes on without a part that fails, and a header says so."""
    try:
        yield
    except InvalidJson:  # the fault is the request's, not the part's
        raise
    except Exception as error:
        if not isinstance(error, StoreDown):  # the store logs its own
            log.exception("Left out of a request: %s.", part)
        outcome.missing.append(part)


def seam_of(job: Job) -> int:
    """What it costs to attach a block, for which a message may have to be made."""
    history = job.history
    if not history.systems:
        instructed = job.meter.overhead(job.request, instructed=True)
        return SEAM_TOKENS + job.meter.frame + max(0, instructed.tokens - job.overhead.tokens)
    is_usual = history.kinds.startswith("U", history.head) and job.measures[history.systems - 1].has_words
    return SEAM_TOKENS + (0 if is_usual else job.meter.frame)


class Additions:
    def __init__(
        self,
        client: Client,
        budgets: Budgets,
        summariser: Summariser,
        facts: "Facts | None",
        record: Callable[[Record], None],
    ) -> None:
        self._client, self._budgets, self._summariser, self._facts = client, budgets, summariser, facts
        self._record = record
        self._extracts: Cache[tuple[object, ...], str] = Cache(EXTRACT_CACHE_BYTES)
        self._recall: Recall | None = None

    async def facts(self, job: Job, outcome: Outcome) -> str | None:
        if self._facts and (user := job.user()):
            with _optional("facts", outcome):
                return await self._facts.block(job.caller.tenant, user)
        return None

    def pins(self, job: Job, plan: Plan, outgoing: Outgoing) -> None:
        for at in plan.cut.quoted:
            if text := pinned_block(job.request.message(at)):
                outgoing.add_to_opening(text)

    async def memories(self, job: Job, plan: Plan, outgoing: Outgoing, outcome: Outcome) -> None:
        """What stands in for the dropped messages."""
        rules, allowances = job.route.rules, plan.allowances()
        if rules.summary:
            with _optional("summary", outcome):
                await self._add_summary(job, plan, outgoing, outcome, allowances.summary - seam_of(job))
        if rules.recall:
            with _optional("recall", outcome):
                await self._add_recall(job, plan, outgoing, outcome, allowances.recall - SEAM_TOKENS)

    def prefetch(self, job: Job, plan: Plan) -> None:
        rules = job.route.rules.summary
        if isinstance(rules, Summary) and rules.prefetch and (coming := plan.next_cut()):
            cut, reserves = coming
            if cut.dropped(job.history) and (
                order := self._order(job, rules, cut.start, reserves.summary - seam_of(job))
            ):
                self._summariser.prefetch(order)

    async def _add_summary(self, job: Job, plan: Plan, outgoing: Outgoing, outcome: Outcome, allowance: int) -> None:
        rules, history, counter = job.route.rules, job.history, job.meter.counter
        uncovered = history.head
        if isinstance(rules.summary, Summary) and not rules.shadow:
            if (order := self._order(job, rules.summary, plan.cut.start, allowance)) is None:
                outcome.missing.append("summary")
                return
            found = await self._summariser.summary(order)
            outcome.summary, uncovered = found.state, history.head + found.covers
            outcome.missing += ["store"] * found.store_is_down
            most = int(LAST_GOOD_SHARE * allowance) if found.state == "failed" else allowance
            if found.text and (text := clipped(found.text, most, lambda text: counter.text(block("summary", text)))):
                is_second_hand = rules.keep_first or last_of("RM", history.kinds, history.head, plan.cut.start) >= 0
                into = rules.summary.into or ("user" if is_second_hand else "system")
                (outgoing.add_to_opening if into == "user" else outgoing.add_to_system)(block("summary", text))
                if found.state == "failed":  # the extract gets the rest
                    allowance -= counter.text(block("summary", text)) + SEAM_TOKENS
        if uncovered < plan.cut.start:
            if text := await self._extract(job, plan, uncovered, allowance):
                outgoing.add_to_opening(text)
            outcome.summary = outcome.summary or "extract"

    async def _extract(self, job: Job, plan: Plan, start: int, allowance: int) -> str:
        cut, kinds, counter = plan.cut, job.history.kinds, job.meter.counter
        content = sha256(job.measures.content(start, cut.start)).digest()
        key = job.caller.tenant, content, hash(tuple(at - start for at in cut.carried)), allowance, counter
        if (text := self._extracts.get(key)) is None:
            dropped = sorted(set(range(start, cut.start)).difference(cut.carried))
            spoken, steps = [at for at in dropped if kinds[at] in SPOKEN], [at for at in dropped if kinds[at] in "Aa"]
            text = await asyncio.to_thread(extract, job.request.message, spoken, steps, allowance, counter) or ""
            self._extracts.put(key, text, 500 + 4 * len(text))
        return text

    def _order(self, job: Job, rules: Summary, end: int, allowance: int) -> Order | None:
        """None if there is no room for a summary."""
        max_tokens = min(rules.max_tokens, allowance - job.meter.counter.text(block("summary", "")))
        if max_tokens < 1:
            return None
        route = job.policy.route(rules.model) if rules.model else job.route
        caller, dialect, target = job.caller, job.dialect, job.target
        if route.upstream != job.route.upstream:  # a caller's key goes only to the upstream that it asked for
            caller, dialect = Caller(caller.tenant, []), DIALECTS[route.upstream.api]
            target = target._replace(path=dialect.path, query="", deployment="")
        elif rules.model and target.deployment:
            target = target._replace(deployment=quote(rules.model, safe=""))

        def spent(call: Call) -> None:
            record = job.record(route, call.status, call.tokens, call.usage, call.output_chars)
            record.summariser, record.api, record.seconds = True, dialect.name, call.seconds
            self._record(record)

        writer = Writer(
            self._client, self._budgets, route, caller, dialect, target.url(route), rules, max_tokens, spent
        )
        head = job.history.head
        return Order(
            job.measures.digests(head, end), lambda at: job.request.message(head + at), writer, len(job.request.body)
        )

    async def _add_recall(self, job: Job, plan: Plan, outgoing: Outgoing, outcome: Outcome, allowance: int) -> None:
        history, request, head = job.history, job.request, job.history.head
        asked = len(history)
        while (asked := last_of(SPOKEN, history.kinds, head, asked)) >= 0 and not job.measures[asked].has_words:
            pass
        if asked < 0 or not outgoing.holds(asked):
            return
        if obstacle := job.dialect.writing.recall_obstacle(request, asked):
            outcome.recall_skipped = obstacle
            return
        # What had been dropped when the question was asked, so that the block stays the same through its tool rounds.
        then = plan.cut_as_of(asked + 1)
        cut = then if then.dropped(history) else plan.cut
        recall = self._recall = self._recall or await asyncio.to_thread(_load_recall)
        from trimproxy.memory.recall import Source

        shown = frozenset(at - head for at in cut.carried)
        source = Source(
            job.caller.tenant, job.measures.digests(head, cut.start), lambda at: request.message(head + at), shown
        )
        search = partial(recall.quote, source, "\n".join(request.message(asked).texts), allowance, job.meter.counter)
        if quotes := await offload(job.is_large or recall.pending(source) > FEW_TO_INDEX, search):
            outgoing.append(asked, quotes.text)
            outcome.recalled = quotes.messages


def _load_recall() -> "Recall":
    from trimproxy.memory.recall import Recall

    return Recall()
