"""The pipeline with no network and no store, for the commands and the playground. The stub writes any summary."""

import codecs
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from trimproxy.content import Message
from trimproxy.dialects import DIALECTS, Dialect, dialect_of_body, dialect_of_items, raw
from trimproxy.dialects.parts import as_object
from trimproxy.fitting.job import Job, Outcome, scaled
from trimproxy.json_values import encode
from trimproxy.ledger.record import Record
from trimproxy.offload import LARGE_TO_TOKENISE, offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.checking import model_policy
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import STUB, ModelPolicy
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.client import Client
from trimproxy.upstream.target import Target

PREVIEW_CHARACTERS = 200
Fate = Literal["kept", "dropped", "carried", "shortened"]


class Line(Struct):
    role: str
    tokens: int
    fate: Fate
    preview: str


class Explanation(Struct):
    model: str
    api: str
    entry: str  # of the policy
    budget: int | None
    tokens_before: int
    tokens_after: int
    overhead: int  # tools, schemas and framing
    dropped: int
    shortened: int
    recalled: int
    over_budget: int
    summary: str | None
    messages: list[Line]  # instructions in a field of their own come first
    body: str  # what would be sent


def with_rules(policy: Policy, overrides: Mapping[str, Any]) -> Policy:
    """With these keys laid over every entry, and every model routed. Raises SetupError."""

    def laid_over(rules: ModelPolicy) -> ModelPolicy:
        fields = msgspec.to_builtins(rules) | {"upstream": rules.upstream or STUB}
        return model_policy(fields | {key: overrides[key] for key in overrides if key != "upstream"}, "settings")

    models = {name: laid_over(rules) for name, rules in policy.models.items()}
    return dataclasses.replace(policy, defaults=laid_over(policy.defaults), models=models)


class Offline:
    """An async context manager. `record` hears of each call to a summariser."""

    def __init__(self, policy: Policy, record: Callable[[Record], None] = lambda record: None) -> None:
        self._policy = policy
        self._pipeline = Pipeline(Client(None), Learnt(None), record=record)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pipeline.close()

    async def fit(self, dialect: Dialect, body: bytes) -> tuple[Job, Outcome]:
        """Raises a Refusal as the server would."""
        job = await self.read(dialect, body)
        return job, await self.refit(job)

    async def read(self, dialect: Dialect, body: bytes) -> Job:
        return await self._pipeline.read(self._policy, dialect, Target(dialect.path), Caller("offline", []), body)

    async def refit(self, job: Job) -> Outcome:
        return await self._pipeline.fit(job)


def as_request(saved: bytes, api: str | None = None, model: str | None = None) -> tuple[Dialect, bytes]:
    """From a saved request, or a bare list of messages. Raises a Refusal."""
    body = saved.removeprefix(codecs.BOM_UTF8).strip()
    if body.startswith(b"["):
        dialect = DIALECTS[api] if api else dialect_of_items(raw.value(body))
        body = b'{"%b":%b}' % (dialect.names.items.encode(), body)
    else:
        dialect = DIALECTS[api] if api else dialect_of_body(as_object(raw.value(body)))
    return dialect, raw.with_members(body, {"model": encode(model)}) if model else body


async def explain(
    policy: Policy,
    saved: bytes,
    api: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> Explanation:
    """Raises a Refusal for a bad request, and SetupError for a bad override."""
    is_long = len(saved) > LARGE_TO_TOKENISE
    async with Offline(with_rules(policy, overrides or {})) as offline:
        job, outcome = await offline.fit(*await offload(is_long, as_request, saved, api, model))
    return Explanation(
        model=job.route.model,
        api=job.dialect.name,
        entry=job.route.entry,
        budget=outcome.budget,
        tokens_before=outcome.before,
        tokens_after=outcome.after,
        overhead=scaled(job.overhead.tokens, outcome.scale),
        dropped=outcome.dropped,
        shortened=len(outcome.cut.shortened),
        recalled=outcome.recalled,
        over_budget=outcome.over_budget,
        summary=outcome.summary,
        messages=await offload(is_long, _lines, job, outcome),
        body=(outcome.body or job.request.body).decode(errors="replace"),
    )


def _lines(job: Job, outcome: Outcome) -> list[Line]:
    cut = outcome.cut
    fates: dict[int, Fate] = dict.fromkeys(range(job.history.head, cut.start), "dropped")
    fates |= dict.fromkeys(cut.carried, "carried")
    fates |= dict.fromkeys(cut.shortened, "shortened")
    messages = map(job.request.message, range(len(job.request)))
    return [
        Line(message.role, round(tokens * outcome.scale), fates.get(at, "kept"), _preview(message))
        for at, (message, tokens) in enumerate(zip(messages, job.history.billed, strict=True))
    ]


def _preview(message: Message) -> str:
    calls = [f"{call.name}({call.arguments[:PREVIEW_CHARACTERS]})" for call in message.calls]
    media = [f"[{media.kind}]" for media in message.media]
    parts = (
        [*message.texts, *calls, *message.results, *media]
        or [*message.other]
        or ["[reasoning]"] * bool(message.reasoning or message.sealed)
    )
    return " ".join(" ".join([part[:PREVIEW_CHARACTERS] for part in parts]).split())[:PREVIEW_CHARACTERS]
