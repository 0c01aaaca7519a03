"""One request from top to bottom: read, count, cut, remember, write. The server and every command call this."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import unquote

from trimproxy.budgets.budgets import Budgets
from trimproxy.budgets.correction import Corrections
from trimproxy.budgets.discovery import Fetch
from trimproxy.budgets.overflow import read_overflow
from trimproxy.cache import Cache
from trimproxy.content import Overhead
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import Dialect
from trimproxy.dialects.outgoing import JSON_REMINDER, Outgoing
from trimproxy.dialects.reports import Report
from trimproxy.fitting.additions import Additions, seam_of
from trimproxy.fitting.job import Job, Outcome, scaled
from trimproxy.fitting.measures import Measures
from trimproxy.fitting.meter import Caches, Meter
from trimproxy.fitting.plan import Plan, step_for
from trimproxy.fitting.shortening import shortened
from trimproxy.ledger.record import Record
from trimproxy.memory.summaries import Summariser
from trimproxy.offload import LARGE_TO_SCAN, LARGE_TO_TOKENISE, MANY_ITEMS, QUICK_TO_TOKENISE, offload
from trimproxy.policy.rules import Policy, Route
from trimproxy.refusal import Refusal, SetupError
from trimproxy.store.learnt import Learnt
from trimproxy.trimming.cut import Cut
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.client import Client
from trimproxy.upstream.target import Target

if TYPE_CHECKING:
    from trimproxy.memory.facts import Facts
    from trimproxy.store.summaries import Summaries

HINT_SECONDS = 3600


class Pipeline:
    def __init__(
        self,
        client: Client,
        learnt: Learnt,
        *,
        fetch: Fetch | None = None,
        summaries: "Summaries | None" = None,
        facts: "Facts | None" = None,
        record: Callable[[Record], None] = lambda record: None,
    ) -> None:
        self._learnt, self._record = learnt, record
        self._budgets, self._corrections = Budgets(fetch, learnt), Corrections(learnt)
        self._summariser = Summariser(summaries)
        self._additions = Additions(client, self._budgets, self._summariser, facts, record)
        self._caches = Caches()
        self._meters: dict[tuple[object, ...], Meter] = {}  # bounded by model families and the policy
        self._meters_by_model: Cache[tuple[object, ...], Meter] = Cache(1 << 20)

    async def read(self, policy: Policy, dialect: Dialect, target: Target, caller: Caller, body: bytes) -> Job:
        """Raises a Refusal for a body that cannot be read or routed."""
        began = time.monotonic()
        request = await offload(len(body) > LARGE_TO_SCAN, dialect.read, body)
        if model := request.model or unquote(target.deployment):
            route = policy.route(model)
        else:
            route = policy.route_without_model(dialect.name, may_guess=dialect.writing.may_omit_model(request))
        meter = await self._meter(route, dialect)

        is_long = len(request) > MANY_ITEMS
        known = await offload(is_long, meter.known, request.hashes)
        quick = QUICK_TO_TOKENISE if route.rules.has_built_in_tokenizer else LARGE_TO_TOKENISE
        is_long = is_long or (len(body) > quick and request.size_to_count(known.missing) > quick)
        measures, overhead, history = await offload(is_long, meter.read, request, known)
        return Job(policy, dialect, target, caller, route, request, meter, measures, overhead, history, began)

    async def fit(self, job: Job) -> Outcome:
        """Ask again after `learn` says that a retry may help."""
        rules, history, counter = job.route.rules, job.history, job.meter.counter
        scale = self._corrections.scale(job.served, counter.margin) if counter.correctable else 1.0
        budget, _ = await self._budgets.budget(
            job.route, job.caller, max_output=job.request.max_output(), scale=scale, conversation=_opening(job)
        )
        counted = job.overhead.tokens + history.tokens
        outcome = Outcome(
            cut=Cut(history.head, history.tokens),
            scale=scale,
            budget=budget,
            before=scaled(counted, scale),
            after=scaled(counted, scale),
            counted=counted,
            is_exact=_is_exact(job.overhead, job.measures),
            shadow=rules.shadow,
            passes_whole=job.dialect.writing.passes_whole(job.request, job.caller.headers),
        )
        has_rules = rules.facts or rules.max_turns or rules.summary
        if outcome.passes_whole or not (has_rules or outcome.over_budget):
            return outcome

        facts = await self._additions.facts(job, outcome) if rules.facts else None
        plan = await offload(job.is_large, self._plan, job, outcome, facts)
        if facts and not plan.fits:
            facts, plan = None, await offload(job.is_large, self._plan, job, outcome, None)
            outcome.missing.append("facts")
        if plan.trims or facts:
            outcome.cut, outcome.dropped = plan.cut, plan.cut.dropped(history)
            outgoing = job.dialect.writing.outgoing(job.request, history, plan.cut)
            outgoing.replace(
                {at: shortened(job.meter, job.request, at, aim)[0] for at, aim in plan.cut.shortened.items()}
            )
            if facts:
                outgoing.add_to_system(facts)
            if outcome.dropped:
                await self._additions.memories(job, plan, outgoing, outcome)
            self._additions.pins(job, plan, outgoing)
            await offload(job.is_large, self._write, job, plan, outgoing, outcome)
        if rules.summary and not rules.shadow:
            self._additions.prefetch(job, plan)
        return outcome

    def learn(self, job: Job, outcome: Outcome, status: int, report: Report) -> bool:
        """Takes the lessons of an upstream's reply, and says whether the request may now come out otherwise."""
        counter = job.meter.counter
        if report.usage and outcome.is_exact and counter.correctable:
            reported = report.usage.input
            self._corrections.observe(job.served, counted=outcome.counted, reported=reported, margin=counter.margin)
        if report.error is None or outcome.passes_whole or outcome.shadow:
            return False
        if outcome.body and status == 400 and (hint := job.dialect.writing.hint_from(report.error)) is not None:
            self._learnt.put(_hint_key(job), hint, HINT_SECONDS)
            return True
        if job.route.rules.budget == "none" or not (overflow := read_overflow(status, report.error)):
            return False
        self._budgets.learn(
            job.route,
            job.caller.tenant,
            overflow,
            counted=outcome.counted,
            scale=outcome.scale,
            max_output=job.request.max_output(),
            conversation=_opening(job),
            is_exact=outcome.is_exact,
            in_stream=status == 200,
        )
        return True

    def account(self, job: Job, outcome: Outcome, status: int, report: Report) -> Record:
        """Tells the ledger how the request ended."""
        record = job.record(
            job.route, status, scaled(outcome.counted, outcome.scale), report.usage, report.output_chars
        )
        record.tokens_before, record.tokens_after, record.budget = outcome.before, outcome.after, outcome.budget
        record.dropped, record.summary, record.shadow = outcome.dropped, outcome.summary, outcome.shadow
        self._record(record)
        return record

    async def close(self) -> None:
        await self._summariser.close()
        await self._budgets.close()

    async def _meter(self, route: Route, dialect: Dialect) -> Meter:
        rules = route.rules
        name = route.model, rules.tokenizer, rules.pin, dialect
        if (meter := self._meters_by_model.get(name)) is None:
            try:
                counter = await asyncio.to_thread(counter_for, route.model, rules.tokenizer, dialect.name)
            except SetupError as error:
                raise Refusal(503, str(error), "tokenizer_unavailable") from None
            meter = Meter(dialect, counter, rules.pin, self._caches)
            meter = self._meters.setdefault((counter, rules.pin, dialect), meter)
            self._meters_by_model.put(name, meter, 300 + 4 * len(route.model))
        return meter

    def _plan(self, job: Job, outcome: Outcome, facts: str | None) -> Plan:
        request, rules, count = job.request, job.route.rules, job.meter.counter.text
        return Plan(
            job.history,
            rules,
            lambda at, aim: shortened(job.meter, request, at, aim)[1],
            limit=None if outcome.budget is None else int(outcome.budget / outcome.scale),
            step=step_for(rules, outcome.budget),
            taken=job.overhead.tokens + (count(facts) + seam_of(job) if facts else 0),
            on_a_cut=count(JSON_REMINDER) + seam_of(job) if job.dialect.writing.must_mention_json(request) else 0,
        )

    def _write(self, job: Job, plan: Plan, outgoing: Outgoing, outcome: Outcome) -> None:
        request, meter = job.request, job.meter
        if outcome.dropped and job.dialect.writing.must_mention_json(request):
            outgoing.mention_json()
        hint = self._learnt.get(_hint_key(job))
        amendment = job.dialect.writing.amend(outgoing, plan.first_fresh, None if hint is None else bool(hint))
        pieces = outgoing.pieces()
        measures = meter.measure_pieces(pieces, job.measures)
        overhead = job.overhead
        if measures.is_instructed() and not job.history.systems:
            overhead = meter.overhead(request, instructed=True)
        counted = overhead.tokens + meter.history(measures, overhead).tokens
        outcome.after = scaled(counted, outcome.scale)
        if not outcome.shadow:
            outcome.body, outcome.flags = outgoing.body(pieces, amendment.fields), amendment.flags
            outcome.counted, outcome.is_exact = counted, _is_exact(overhead, measures)


def _is_exact(overhead: Overhead, measures: Measures) -> bool:
    return not (overhead.open_ended or measures.is_vague())


def _hint_key(job: Job) -> str:
    return f"amend {job.served}"


def _opening(job: Job) -> bytes:
    """Tells a conversation from others, however it grows."""
    return job.measures.content(job.history.systems, job.history.systems + 3)
