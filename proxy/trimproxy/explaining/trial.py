"""What the pipeline would do to a saved request. Nothing is sent or stored, and the stub writes any new summary."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from trimproxy import saved
from trimproxy.budgets.budgets import Budgets, Retry
from trimproxy.budgets.learner import Learner
from trimproxy.budgets.windows import ServedModels
from trimproxy.dialects import Dialect
from trimproxy.explaining import notes
from trimproxy.explaining.explanation import Explanation, describe_messages, figures_of, refusal_from
from trimproxy.fitting.budget import Budget, Caps
from trimproxy.fitting.prompt import Prompt
from trimproxy.json_values import encode
from trimproxy.memory import StandingMemory
from trimproxy.memory.summary.summariser import Assignment, Outcome, Summariser
from trimproxy.offload import LARGE_TO_TOKENISE, offload
from trimproxy.pipeline import NOBODY, Pipeline
from trimproxy.policy.loading import with_rules
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import ApiName
from trimproxy.store.errors import StoreDown
from trimproxy.store.learnt import Learnt
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

if TYPE_CHECKING:
    from trimproxy.store.summaries import StoredSummaries


class LearntThen(Struct):
    """What the server had learnt of the upstream when it fitted a call. Captures hold it, so its fields must stay."""

    tokenizer: str | None  # The scale converts this tokenizer's counts.
    scale: float
    fixed: int
    most_messages: int | None
    caps: Caps

    @classmethod
    def of(cls, call: Call, budget: Budget) -> "LearntThen":
        return cls(call.route.rules.tokenizer, budget.scale, budget.fixed, budget.most_messages, budget.caps)


class RealCall(Struct, kw_only=True):
    """The captured call that a trial starts from. Captures hold these fields, so their names must stay."""

    tenant: str
    user: str | None
    figures: Explanation  # These are the server's own. The messages' roles and previews are filled in when it is read.
    is_compaction: bool = False
    learnt: LearntThen | None = None  # Captures from version 0.2 have none.

    def has_model_of(self, call: Call) -> bool:
        return (call.route.name, call.dialect.name) == (self.figures.model, self.figures.api)

    def caller(self, dialect: Dialect) -> Caller:
        """A capture has no headers. This puts back the one by which a client may have asked for a compaction."""
        if not (self.is_compaction and dialect.custody.compaction_header):
            return Caller(self.tenant, [])
        name, key, value = dialect.custody.compaction_header
        return Caller(self.tenant, [(name, encode({key: value}))])


class Trial(Struct, forbid_unknown_fields=True):
    """What the playground asks to have explained."""

    request: str  # This is the text as it was pasted.
    api: ApiName | None = None
    model: str | None = None  # It takes the place of the request's own model.
    overrides: dict[str, Any] = {}
    capture: str | None = None  # This is the id of the captured call that the request was taken from.


class ServerKnowledge(NamedTuple):
    """What a running server knows. A trial only reads it."""

    served: ServedModels
    learnt: Learnt
    summaries: "StoredSummaries"
    facts: StandingMemory
    # Each tenant learns alone, and pasted text has no tenant. This finds the last to call a model on an API.
    latest_tenant: Callable[[str, str], Awaitable[str | None]]


class _StoredOrStubbed(Summariser):
    """Uses a summary that the server has stored, and never adds the stub's to the store."""

    def __init__(self, summaries: "StoredSummaries") -> None:
        super().__init__()
        self._summaries = summaries

    async def summary(self, assignment: Assignment) -> Outcome:
        with suppress(StoreDown):
            if found := await self._summaries.latest([assignment.key]):
                return Outcome("cached", found[1], len(assignment))
        return await super().summary(assignment)


class _LearnerThen(Learner):
    """Counts as the server did at the time of a real call. It may have learnt more since, even from its reply."""

    def __init__(self, budgets: Budgets, learnt: Learnt, real: RealCall) -> None:
        super().__init__(budgets, learnt)
        self._real = real

    async def budget(self, call: Call, prompt: Prompt, retry: Retry | None) -> Budget:
        budget, real, rules = await super().budget(call, prompt, retry), self._real, call.route.rules
        if not real.has_model_of(call):
            return budget
        if (then := real.learnt) and then.tokenizer == rules.tokenizer:
            budget = replace(
                budget, scale=then.scale, fixed=then.fixed, most_messages=then.most_messages, caps=then.caps
            )
        # An overflow since then must not lower the call's own budget.
        return replace(budget, tokens=real.figures.budget) if rules.budget == real.figures.budget else budget


class TrialPipeline(Pipeline):
    """A pipeline that has only the stub to call. It may know what a server does, and count as in a real call."""

    def __init__(self, server: ServerKnowledge | None = None, real: RealCall | None = None) -> None:
        if server:
            summariser, facts = _StoredOrStubbed(server.summaries), server.facts if real else None
            super().__init__(StubSender(), server.learnt, summariser, facts=facts, served=server.served)
        else:
            super().__init__(StubSender())
        if real:
            self._learner = _LearnerThen(self._budgets, server.learnt if server else Learnt(), real)


async def explain(policy: Policy, trial: Trial, server: ServerKnowledge, real: RealCall | None) -> Explanation:
    """Explains the newest conversation in pasted text. Raises SetupError if it has none, and as `explain_request`."""

    def read() -> tuple[Dialect, bytes, list[str]]:
        conversations, left_out = saved.read(trial.request, "The text")
        newest = conversations[saved.choose(conversations)]
        remarks = [newest.warning] if newest.warning else []
        if left_out:
            remarks.append(f"Empty or damaged items are left out. The first: {left_out[0]}")
        if len(conversations) > 1:
            remarks.append(f"The text has {len(conversations):,} conversations. This is the newest.")
        if trial.api and newest.api not in (None, trial.api):
            remarks.append(f"A saved conversation of this kind is always read as `{newest.api}`.")
        return *newest.as_request(trial.api, trial.model, policy), remarks

    dialect, body, remarks = await offload(len(trial.request) > LARGE_TO_TOKENISE, read)
    explanation = await explain_request(policy, dialect, body, trial.overrides, server, real)
    explanation.notes += remarks
    return explanation


async def explain_request(
    policy: Policy,
    dialect: Dialect,
    body: bytes,
    overrides: Mapping[str, Any] | None = None,
    server: ServerKnowledge | None = None,
    real: RealCall | None = None,
) -> Explanation:
    """Raises a Refusal for a request that cannot be read, and SetupError for a bad override.

    One that the proxy would refuse for its model or its size is explained all the same, with that refusal.
    """
    is_long = len(body) > LARGE_TO_TOKENISE
    # On Azure only the path names the model, and a capture has no path.
    target = Target(dialect.path, deployment=quote(real.figures.model, safe="")) if real else None
    async with aclosing(TrialPipeline(server, real)) as pipeline:
        call, prompt = await pipeline.read(with_rules(policy, overrides or {}), dialect, body, target)
        if real:  # The playground starts from the call's own budget, and a command from its policy's.
            call = _like(real, call, is_budget_chosen=not server or "budget" in (overrides or {}))
        elif server and (tenant := await server.latest_tenant(call.route.name, dialect.name)):
            call = replace(call, caller=Caller(tenant, []))
        result = await pipeline.fit(call, prompt)
    explanation = await offload(is_long, figures_of, call, prompt, result)
    await offload(is_long, describe_messages, explanation, prompt.request)
    explanation.body = (result.body or prompt.request.body).decode(errors="replace")
    # A trial routes every model, so that it always has figures, but the real policy may refuse this one. An alias needs
    # no check, since only an entry of the real policy can have renamed the request.
    if not call.route.alias:
        unrouted = refusal_from(Call.of, policy, dialect, call.target, call.caller, prompt.request)
        explanation.refusal = unrouted or explanation.refusal
    explanation.notes += notes.on_trial(
        call, prompt, result, has_lessons=call.caller is not NOBODY, has_facts=bool(real and server)
    )
    return explanation


def _like(real: RealCall, call: Call, *, is_budget_chosen: bool) -> Call:
    """Gives a trial the real call's caller and budget. That budget may have come from a client, a header or a retry."""
    route = call.route
    if real.has_model_of(call) and not is_budget_chosen:
        route = dataclasses.replace(route, rules=replace(route.rules, budget=real.figures.budget or "none"))
    return replace(call, caller=real.caller(call.dialect), user=real.user, route=route)
