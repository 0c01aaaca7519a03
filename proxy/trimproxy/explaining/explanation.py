"""A result laid out for a reader: each message's tokens and fate, and each block that was added."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.content import Message
from trimproxy.dialects import Request, raw
from trimproxy.explaining import notes
from trimproxy.fitting.block import Source
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.fitting.shortening import shortened
from trimproxy.json_values import shown
from trimproxy.pipeline import refuse_if_over_budget
from trimproxy.refusal import Refusal
from trimproxy.upstream.call import Call

PREVIEW_CHARACTERS = 200
# An added block quotes all of a "quoted" message, and only a part of an "excerpted" one.
Fate = Literal["kept", "dropped", "carried", "quoted", "excerpted", "shortened"]


class ExplainedMessage(Struct):
    tokens: int
    tokens_sent: int  # A quoted message has none here, because its block has them.
    fate: Fate
    role: str = ""
    preview: str = ""
    text: str = ""
    text_sent: str | None = None  # This is set if only a part of the message is sent.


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
    messages: list[ExplainedMessage]  # Instructions in a field of their own come first.
    blocks: list[AddedBlock]
    body: str  # This is what would be sent.
    shadow: bool = False  # The body goes as it came, and the figures say what would have been trimmed.
    refusal: str | None = None  # This says why the proxy sends nothing.
    notes: list[str] = []
    textbook: str | None = None  # This setting has turned the default extract off.


def figures_of(call: Call, prompt: Prompt, result: Result) -> Explanation:
    """Explains a result, but for its body and its messages' roles and texts, which take long to read."""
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
        shadow=result.is_shadow,
        refusal=refusal_from(refuse_if_over_budget, call, result),
        notes=notes.on_result(call, prompt, result),
        textbook=notes.why_textbook(call.route.rules, result),
    )


def describe_messages(explanation: Explanation, request: Request) -> None:
    """Gives each line its message's role, preview and text."""
    for line, message in zip(explanation.messages, request.messages(range(len(request))), strict=True):
        line.role, line.preview, line.text = message.role, _preview(message), _text(message)
        if line.fate == "carried" and message.results:
            line.text_sent = _text(replace(message, results=()))


def as_text(request: Request) -> str:
    """Writes out what the model is shown: the tools, and each message under its role. It leaves out the framing."""
    preamble = request.preamble()
    tools = [f"{tool.name}: {tool.description}\n{shown(tool.parameters)}" for tool in preamble.functions]
    sections = [("tools", "\n\n".join([*tools, *preamble.built_in]))] if tools or preamble.built_in else []
    if preamble.format:
        sections.append(("format of the answer", shown(preamble.format.schema)))
    for message in request.messages(range(len(request))):
        sections.append((f"{message.role} {message.name}".strip(), _text(message)))
    return "\n\n".join([f"=== {heading} ===\n{text}" for heading, text in sections])


def refusal_from(check: Callable[..., object], *arguments: object) -> str | None:
    """Runs one of the proxy's checks, and puts its refusal into words, if there is one."""
    try:
        check(*arguments)
    except Refusal as refusal:
        return f"The proxy refuses this request with {refusal.status}. {refusal.message}"
    return None


def _lines(prompt: Prompt, result: Result) -> list[ExplainedMessage]:
    cut, scale = result.cut, result.budget.scale
    fates: dict[int, Fate] = dict.fromkeys(range(prompt.history.head, cut.start), "dropped")
    quoted = sorted((is_whole, at) for block in result.blocks for at, is_whole in block.quoted.items())
    fates |= {at: "quoted" if is_whole else "excerpted" for is_whole, at in quoted}  # A whole quote overrules a part.
    fates |= dict.fromkeys((*cut.carried, *cut.linked), "carried")
    fates |= dict.fromkeys(cut.shortened, "shortened")

    def sent(at: int, tokens: int) -> int:
        if fates.get(at) in ("dropped", "quoted", "excerpted"):
            return 0
        if at in cut.shortened:
            return min(tokens, shortened(prompt, at, cut.shortened[at])[1])
        leaves_results = at in cut.carried and prompt.history.has_results(at, at + 1)
        return prompt.table[at].spoken if leaves_results else tokens

    lines, total = [], 0
    for at, tokens in enumerate(prompt.history.billed):
        # The running total is rounded, so that the errors of many lines do not add up.
        scaled = int((total + tokens) * scale) - int(total * scale)
        total += tokens
        part = sent(at, tokens)
        lines.append(ExplainedMessage(scaled, scaled if part == tokens else int(part * scale), fates.get(at, "kept")))
    for at, aim in cut.shortened.items():
        lines[at].text_sent = _text(prompt.request.reading.message(raw.value(shortened(prompt, at, aim)[0])))
    return lines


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
            block.place if isinstance(block.place, int) else places[block.place],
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


def _text(message: Message) -> str:
    reasoning = [f"[reasoning] {text}" for text in message.reasoning]
    if message.sealed:
        reasoning.append("[encrypted reasoning]")
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    media = [f"[{media.kind}]" for media in message.media]
    return "\n\n".join([*reasoning, *message.results, *message.texts, *calls, *media, *message.other])
