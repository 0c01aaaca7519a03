"""Writes the history block. What came before the turn that is cut into precedes its opener, and the rest follows it."""

from collections.abc import Sequence

from trimproxy.content import Message
from trimproxy.fitting.block import Block
from trimproxy.fitting.contents import quotable
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.fitting.quoting import GAP, block_frame, ends_of, history_block, quoted_whole, shrunk
from trimproxy.memory.history_block.extract import Extract, Line
from trimproxy.trimming.cut import Cut, Part

MOST_CHARACTERS_A_TOKEN = 16


def write_blocks(prompt: Prompt, cut: Cut, start: int, allowance: int, has_long_note: bool) -> Sequence[Block]:
    """Writes the cut's quotes, and within `allowance` the extract of what was dropped from `start` on."""
    count = prompt.counter.text
    most = cut.quoted_tokens + allowance - prompt.sizer.message_frame - 2 * BLANK_LINE_TOKENS
    for_lines = most - block_frame(prompt.counter, has_long_note, 1 if cut.turn is None else 2)
    shown = {*cut.carried, *cut.linked, *[part.at for part in cut.quotes]}
    arrangement = _Arrangement(prompt, cut, shown)

    messages = {at: prompt.request.message(at) for at in {part.at for part in cut.quotes}}
    lines = [_quote(prompt, messages[part.at], part) for part in cut.quotes]  # The most wanted come first.
    if allowance:
        lines += Extract(prompt, start, cut.start, shown).lines(
            max(0, for_lines - sum([line.tokens for line in lines]))
        )
        gaps = sum([texts.count(GAP) for texts in arrangement.around_opener(lines)])
        excess = sum([line.tokens for line in lines]) + gaps * count(f"{GAP}\n") - for_lines
        _drop_last(lines, excess, spared=len(cut.quotes))

    while True:
        before, after = map("\n".join, arrangement.around_opener(lines))
        before = before and history_block(before, "earlier" if has_long_note else "brief")
        after = after and history_block(after, "progress" if has_long_note else "brief")
        if (excess := count(before) + count(after) - most) <= 0 or not lines:
            break
        _drop_last(lines, excess)  # The whole can count more than its parts did.
    state = "extract" if len(lines) > len(cut.quotes) else None
    blocks = Block("extract", before, "opening", state=state), Block("extract", after, "after opening", state=state)
    return [block for block in blocks if block.text]


class _Arrangement:
    """Puts lines in order, and marks each place where something that the user or the assistant said has no line."""

    def __init__(self, prompt: Prompt, cut: Cut, shown: set[int]) -> None:
        self._cut, self._head = cut, prompt.history.head
        self._unshown = prompt.history.utterances()
        for at in shown:
            self._unshown[at] = False

    def around_opener(self, lines: list[Line]) -> tuple[list[str], list[str]]:
        cut, ordered = self._cut, sorted(lines)
        turn = cut.start if cut.turn is None else cut.turn
        before = self._with_gaps([line for line in ordered if line.at < turn], self._head, turn)
        if cut.linked and cut.turn is None:  # The linked steps need a user message ahead of them.
            before = before or [GAP]
        return before, self._with_gaps([line for line in ordered if line.at >= turn], turn, cut.start)

    def _with_gaps(self, lines: list[Line], start: int, end: int) -> list[str]:
        texts = []
        for line in lines:
            if self._unshown.find(True, start, line.at) >= 0:
                texts.append(GAP)
            texts.append(line.text)
            start = line.at + 1
        if lines and self._unshown.find(True, start, end) >= 0:
            texts.append(GAP)
        return texts


def _quote(prompt: Prompt, message: Message, part: Part) -> Line:
    number = part.number or 0
    text, speaker = quotable(message, number), "tool" if part.is_result else message.role
    characters = min(len(text), MOST_CHARACTERS_A_TOKEN * part.tokens)
    quote, tokens = shrunk(
        lambda kept: quoted_whole(speaker, ends_of(text, kept)), characters, part.tokens, prompt.counter.text
    )
    return Line(part.at, number - len(message.texts) - len(message.results), quote, tokens + 1)


def _drop_last(lines: list[Line], excess: int, spared: int = 0) -> None:
    while excess > 0 and len(lines) > spared:
        excess -= lines.pop().tokens
