"""Writes the history block. What came before the turn that is cut into precedes its opener, and the rest follows it."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from hashlib import sha256

from msgspec import msgpack

from trimproxy.cache import Cache
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.contents import quotable
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.fitting.quoting import GAP, block_frame, ends_of, history_block, quoted_whole, shrunk
from trimproxy.fitting.reserves import wants_extract
from trimproxy.memory.history_block.extract import Extract, Line
from trimproxy.offload import offload
from trimproxy.policy.schema import Summary
from trimproxy.trimming.cut import Cut, Part
from trimproxy.upstream.call import Call

CACHE_BYTES = 16 << 20
SLOW_TOKENS = 8000  # A block of this size takes some milliseconds to write.


class HistoryBlock:
    source: Source = "extract"

    def __init__(self) -> None:
        self._blocks: Cache[Hashable, Sequence[Block]] = Cache(CACHE_BYTES)

    def applies(self, plan: Plan) -> bool:
        return plan.trims

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        prompt, cut = plan.prompt, plan.cut
        start, allowance = _extract_span(plan, earlier)
        lost = [Block("pins", missing=("pin",))] if cut.loses_pin else []
        if not (cut.quoted_tokens or (allowance and plan.dropped)):
            return lost
        content = sha256(prompt.table.content(prompt.history.head, cut.start)).digest()
        choices = msgpack.encode((cut.carried, cut.linked, cut.quotes, cut.quoted_tokens, start, allowance))
        key = call.caller.tenant, prompt.sizer.key(0), content, choices, prompt.history.starts_turn(cut.start)
        if (blocks := self._blocks.get(key)) is None:
            is_slow = cut.quoted_tokens + allowance > SLOW_TOKENS
            blocks = await offload(
                is_slow, _write, prompt, cut, start, allowance, wants_extract(plan.rules, plan.budget)
            )
            self._blocks.put(key, blocks, 1000 + len(choices) + sum([4 * len(block.text) for block in blocks]))
        return [*blocks, *lost]


def _extract_span(plan: Plan, earlier: Sequence[Block]) -> tuple[int, int]:
    """Returns where the extract starts, and its allowance. It stands in for whatever a summary fails to cover."""
    head, allowance = plan.prompt.history.head, plan.allowances().record
    summary = next((block for block in earlier if block.source == "summary"), None)
    if summary is None:
        return head, 0 if isinstance(plan.rules.summary, Summary) and not plan.rules.shadow else allowance
    if summary.state != "failed":
        return head, 0
    taken = plan.prompt.counter.text(summary.text) + plan.prompt.joining_tokens() if summary.text else 0
    return head + summary.messages, max(0, allowance - taken)


def _write(prompt: Prompt, cut: Cut, start: int, allowance: int, has_long_note: bool) -> Sequence[Block]:
    count = prompt.counter.text
    most = cut.quoted_tokens + allowance - prompt.sizer.message_frame - 2 * BLANK_LINE_TOKENS
    quotes = [Line(part.at, -1, _quote(prompt, part)) for part in cut.quotes]
    shown = {*cut.carried, *cut.linked, *[part.at for part in cut.quotes]}

    def texts(lines: list[Line]) -> list[str]:
        ordered = sorted(quotes + lines, key=lambda line: line[:2])
        turn = cut.start if cut.turn is None else cut.turn
        before = _with_gaps(
            prompt, [line for line in ordered if line.at < turn], prompt.history.head, turn, sorted(shown)
        )
        after = _with_gaps(prompt, [line for line in ordered if line.at >= turn], turn, cut.start, sorted(shown))
        if cut.linked and cut.turn is None:  # The linked steps need a user message ahead of them.
            before = before or GAP
        return [
            before and history_block(before, "earlier" if has_long_note else "brief"),
            after and history_block(after, "progress" if has_long_note else "brief"),
        ]

    lines: list[Line] = []
    if allowance:
        frames = block_frame(prompt.counter, has_long_note)
        left = most - frames - sum([count(f"{quote.text}\n") for quote in quotes])
        lines = Extract(prompt, start, cut.start, shown).lines(max(0, left))
    while (excess := sum(map(count, written := texts(lines))) - most) > 0 and (lines or quotes):
        while excess > 0 and (lines or quotes):  # The whole can count more than its parts did.
            excess -= count((lines or quotes).pop().text) + 1
    state = "extract" if lines else None
    blocks = (
        Block("extract", written[0], "opening", state=state),
        Block("extract", written[1], "after opening", state=state),
    )
    return [block for block in blocks if block.text]


def _quote(prompt: Prompt, part: Part) -> str:
    message, index = prompt.request.message(part.at), part.number or 0
    text, speaker = quotable(message)[index], "tool" if part.is_result else message.role
    characters = min(len(text), 16 * part.tokens)
    return shrunk(
        lambda kept: quoted_whole(speaker, ends_of(text, kept)), characters, part.tokens, prompt.counter.text
    )[0]


def _with_gaps(prompt: Prompt, lines: list[Line], start: int, end: int, shown: list[int]) -> str:
    """Marks each place where something that the user or the assistant said has no line."""
    history, written = prompt.history, []

    def mark_gap(start: int, end: int) -> None:
        said = history.count_with_words(start, end) + history.count_assistants(start, end) if start < end else 0
        if said and said > bisect_left(shown, end) - bisect_left(shown, start):
            written.append(GAP)

    for line in lines:
        mark_gap(start, line.at)
        written.append(line.text)
        start = line.at + 1
    if lines:
        mark_gap(start, end)
    return "\n".join(written)
