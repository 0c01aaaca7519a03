"""What the pipeline would do to a saved request. Nothing is sent or stored, and the stub writes any summary."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any, Literal

from msgspec import Struct

from trimproxy import saved
from trimproxy.content import Message
from trimproxy.dialects import Dialect, Request
from trimproxy.fitting.block import Source
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.fitting.shortening import shortened
from trimproxy.offload import LARGE_TO_TOKENISE, offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.overriding import with_rules
from trimproxy.policy.rules import Policy
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.call import Call

PREVIEW_CHARACTERS = 200
Fate = Literal["kept", "dropped", "carried", "quoted", "shortened"]


class Line(Struct):
    tokens: int
    tokens_sent: int  # A quoted message has none here, because its block has them.
    fate: Fate
    role: str = ""
    preview: str = ""


class AddedBlock(Struct):
    source: Source
    before: int  # It stands ahead of the message at this place.
    tokens: int
    text: str


class Explanation(Struct):
    model: str
    api: str
    entry: str  # This entry of the policy applies.
    budget: int | None
    tokens_before: int
    tokens_after: int
    overhead: int  # This covers tools, schemas and framing, so that all that is sent adds up to `tokens_after`.
    dropped: int
    shortened: int
    recalled: int
    over_budget: int
    summary: str | None
    messages: list[Line]  # Instructions in a field of their own come first.
    blocks: list[AddedBlock]
    body: str  # This is what would be sent.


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
    explanation = await offload(is_long, figures_of, call, prompt, result)
    await offload(is_long, describe_messages, explanation, prompt.request)
    explanation.body = (result.body or prompt.request.body).decode(errors="replace")
    return explanation


def figures_of(call: Call, prompt: Prompt, result: Result) -> Explanation:
    """Explains a result, but for its body and its messages' roles and previews, which take long to read."""
    lines, blocks = _lines(prompt, result), _blocks(prompt, result)
    return Explanation(
        model=call.route.name,
        api=call.dialect.name,
        entry=call.route.entry,
        budget=result.budget.tokens,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        overhead=result.tokens_after - sum(line.tokens_sent for line in lines) - sum(block.tokens for block in blocks),
        dropped=result.dropped,
        shortened=result.shortened,
        recalled=result.recalled,
        over_budget=result.over_budget,
        summary=result.summary,
        messages=lines,
        blocks=blocks,
        body="",
    )


def describe_messages(explanation: Explanation, request: Request) -> None:
    """Gives each line its message's role and preview."""
    for line, message in zip(explanation.messages, request.messages(range(len(request))), strict=True):
        line.role, line.preview = message.role, _preview(message)


def _lines(prompt: Prompt, result: Result) -> list[Line]:
    cut, scale = result.cut, result.budget.scale
    fates: dict[int, Fate] = dict.fromkeys(range(prompt.history.head, cut.start), "dropped")
    fates |= dict.fromkeys([part.at for part in cut.quotes], "quoted")
    fates |= dict.fromkeys((*cut.carried, *cut.linked), "carried")
    fates |= dict.fromkeys(cut.shortened, "shortened")

    def sent(at: int, tokens: int) -> int:
        if fates.get(at) in ("dropped", "quoted"):
            return 0
        if at in cut.shortened:
            return min(tokens, shortened(prompt, at, cut.shortened[at])[1])
        leaves_results = at in cut.carried and prompt.history.has_results(at, at + 1)
        return prompt.table[at].spoken if leaves_results else tokens

    return [
        Line(int(tokens * scale), int(sent(at, tokens) * scale), fates.get(at, "kept"))
        for at, tokens in enumerate(prompt.history.billed)
    ]


def _blocks(prompt: Prompt, result: Result) -> list[AddedBlock]:
    cut = result.cut
    places = {
        "system": prompt.history.systems,
        "opening": cut.start if cut.turn is None else cut.turn,
        "after opening": cut.start,
    }
    return [
        AddedBlock(
            block.source,
            block.place + 1 if isinstance(block.place, int) else places[block.place],
            int(prompt.counter.text(block.text) * result.budget.scale),
            block.text,
        )
        for block in result.blocks
        if block.text
    ]


def _preview(message: Message) -> str:
    calls = [f"{call.name}({call.arguments[:PREVIEW_CHARACTERS]})" for call in message.calls]
    media = [f"[{media.kind}]" for media in message.media]
    parts = [*message.texts, *calls, *message.results, *media] or [*message.other]
    if not parts and (message.reasoning or message.sealed):
        return "[reasoning]"
    return " ".join(" ".join([part[:PREVIEW_CHARACTERS] for part in parts]).split())[:PREVIEW_CHARACTERS]
