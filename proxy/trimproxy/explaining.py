"""What the pipeline would do to a saved request. Nothing is sent or stored, and the stub writes any summary."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any, Literal

from msgspec import Struct

from trimproxy import saved
from trimproxy.content import Message
from trimproxy.dialects import Dialect
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.offload import LARGE_TO_TOKENISE, offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.overriding import with_rules
from trimproxy.policy.rules import Policy
from trimproxy.stub.sender import StubSender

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


async def explain(
    policy: Policy,
    pasted: bytes,
    api: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    model: str | None = None,
) -> Explanation:
    """Explains the newest conversation in pasted text. Raises SetupError if it has none, and as `explain_request`."""
    dialect, body = await offload(len(pasted) > LARGE_TO_TOKENISE, _newest_request, pasted, api, model)
    return await explain_request(policy, dialect, body, overrides)


def _newest_request(pasted: bytes, api: str | None, model: str | None) -> tuple[Dialect, bytes]:
    conversations = saved.read(pasted.decode(), "The text").conversations
    return conversations[saved.choose(conversations)].as_request(api, model)


async def explain_request(
    policy: Policy, dialect: Dialect, body: bytes, overrides: Mapping[str, Any] | None = None
) -> Explanation:
    """Raises a Refusal for a bad request, and SetupError for a bad override."""
    is_long = len(body) > LARGE_TO_TOKENISE
    async with aclosing(Pipeline(StubSender())) as pipeline:
        call, prompt = await pipeline.read(with_rules(policy, overrides or {}), dialect, body)
        result = await pipeline.fit(call, prompt)
    return Explanation(
        model=call.route.model,
        api=dialect.name,
        entry=call.route.entry,
        budget=result.budget.tokens,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        overhead=result.budget.theirs(prompt.overhead.tokens),
        dropped=result.dropped,
        shortened=result.shortened,
        recalled=result.recalled,
        over_budget=result.over_budget,
        summary=result.summary,
        messages=await offload(is_long, _lines, prompt, result),
        body=(result.body or prompt.request.body).decode(errors="replace"),
    )


def _lines(prompt: Prompt, result: Result) -> list[Line]:
    cut = result.cut
    fates: dict[int, Fate] = dict.fromkeys(range(prompt.history.head, cut.start), "dropped")
    fates |= dict.fromkeys(cut.carried, "carried")
    fates |= dict.fromkeys(cut.shortened, "shortened")
    messages = map(prompt.request.message, range(len(prompt.request)))
    return [
        Line(message.role, round(tokens * result.budget.scale), fates.get(at, "kept"), _preview(message))
        for at, (message, tokens) in enumerate(zip(messages, prompt.history.billed, strict=True))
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
