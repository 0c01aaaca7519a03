"""The history block: what the model is told of the messages that a cut removed.

It holds the cut's quotes and the lines of its extract, in order and each with its speaker. What came before the turn
that is cut into precedes that turn's opener, and the rest follows it.
"""

from collections.abc import Hashable, Sequence

from trimproxy.cache import Cache
from trimproxy.fitting.block import Block, Place, Source
from trimproxy.fitting.contents import quotable
from trimproxy.fitting.extract import Extract
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.fitting.quoting import GAP, block_frame, ends_of, history_block, quoted_whole, shrunk, speaker_label
from trimproxy.offload import offload
from trimproxy.trimming.cut import Cut, Line, Part
from trimproxy.upstream.call import Call

CACHE_BYTES = 16 << 20
SLOW_TOKENS = 8000  # A block of this size takes some milliseconds to write.
MOST_CHARACTERS_A_TOKEN = 16


class HistoryBlock:
    source: Source = "extract"

    def __init__(self) -> None:
        self._blocks: Cache[Hashable, Sequence[Block]] = Cache(CACHE_BYTES)

    def applies(self, plan: Plan) -> bool:
        return plan.trims

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        prompt, cut = plan.prompt, plan.cut
        start, allowance = _unsummarised(plan, earlier)
        lost = [Block("pins", missing=("pin",))] if cut.loses_pin else []
        if not (cut.block_tokens or allowance):
            return lost
        choices = cut.carried, cut.linked, cut.quotes, cut.lines, cut.block_tokens, start, allowance
        place = prompt.digest_until(cut.start), prompt.history.starts_turn(cut.start)
        key = call.caller.tenant, prompt.sizer.key(0), place, choices
        if (blocks := self._blocks.get(key)) is None:
            is_slow = cut.block_tokens + allowance > SLOW_TOKENS
            blocks = await offload(is_slow, _written, prompt, cut, start, allowance, bool(plan.limits.extract))
            size = 1000 + 200 * (len(cut.quotes) + len(cut.lines)) + sum([4 * len(block.text) for block in blocks])
            self._blocks.put(key, blocks, size)
        return [*blocks, *lost]


def _unsummarised(plan: Plan, earlier: Sequence[Block]) -> tuple[int, int]:
    """If a summary has failed, more lines take its room. Returns the first message that they cover, and that room."""
    head, allowance = plan.prompt.history.head, plan.cut.summary and plan.dropped and plan.allowances().summary
    summary = next((block for block in earlier if block.source == "summary"), None)
    if summary is None:
        return head, allowance if plan.rules.shadow else 0
    if summary.state != "failed":
        return head, 0
    taken = plan.prompt.counter.text(summary.text) + plan.prompt.joining_tokens() if summary.text else 0
    return head + summary.messages, max(0, allowance - taken)


def _written(prompt: Prompt, cut: Cut, start: int, allowance: int, has_extract: bool) -> Sequence[Block]:
    count, halves = prompt.counter.text, 1 if cut.turn is None else 2
    most = cut.block_tokens + allowance - prompt.sizer.message_frame - BLANK_LINE_TOKENS
    lines = [*[_quote(prompt, part) for part in cut.quotes], *cut.lines]  # The most wanted come first.
    if allowance:
        shown = {*cut.carried, *cut.linked, *[line.at for line in lines]}
        frame = 0 if lines else halves * block_frame(prompt.counter, has_extract)
        extract = Extract(prompt, range(start, cut.start), cut.start, shown, has_summary=False)
        lines += extract.lines("other_words_and_trail", min(most, allowance) - frame)

    while True:
        before, after = map("\n".join, _around_opener(prompt, cut, lines))
        before = before and history_block(before, "earlier" if has_extract else "brief")
        after = after and history_block(after, "progress" if has_extract else "brief")
        if (excess := count(before) + count(after) + BLANK_LINE_TOKENS * bool(before and after) - most) <= 0:
            break
        if not lines:
            break
        while excess > 0 and lines:  # The marks of gaps take room too, and the whole can count more than its parts.
            excess -= lines.pop().tokens
    state = "extract" if len(lines) > len(cut.quotes) else None
    quoted = {line.at: False for line in lines} | {line.at: True for line in lines if line.is_whole}
    placed: dict[Place, str] = {"opening": before, "after opening": after}
    return [Block("extract", text, place, state=state, quoted=quoted) for place, text in placed.items() if text]


def _around_opener(prompt: Prompt, cut: Cut, lines: list[Line]) -> tuple[list[str], list[str]]:
    """Puts lines in order, and marks each place where something that the user or the assistant said has no line."""
    history, unshown = prompt.history, bytearray(cut.start)
    for at in {*history.assistants(0, cut.start), *history.with_words(0, cut.start)} - {*cut.carried, *cut.linked}:
        unshown[at] = True

    def with_gaps(start: int, end: int) -> list[str]:
        texts, follows_call = [], False
        # A later line for the same place holds more of its message, and replaces the earlier.
        for line in sorted({(line.at, line.order): line for line in lines if start <= line.at < end}.values()):
            # Between two calls, only repeats of later calls are left out.
            is_trail = follows_call and line.order > 0 and not history.count_with_words(start, max(start, line.at))
            if not is_trail and unshown.find(True, start, line.at) >= 0:
                texts.append(GAP)
            texts.append(line.text)
            start, follows_call = line.at + 1, line.order > 0
        return [*texts, GAP] if texts and unshown.find(True, start, end) >= 0 else texts

    turn = cut.start if cut.turn is None else cut.turn
    before = with_gaps(history.head, turn)
    if cut.linked and cut.turn is None:  # The linked steps need a user message ahead of them.
        before = before or [GAP]
    return before, with_gaps(turn, cut.start)


def _quote(prompt: Prompt, part: Part) -> Line:
    message, number = prompt.request.message(part.at), part.number or 0
    text, speaker = quotable(message, number), speaker_label("tool" if part.is_result else message.role, message.name)
    characters = min(len(text), MOST_CHARACTERS_A_TOKEN * part.tokens)
    quote, tokens = shrunk(
        lambda kept: quoted_whole(speaker, ends_of(text, kept)), characters, part.tokens, prompt.counter.text
    )
    texts = len(message.texts) + len(message.results)
    is_whole = texts == 1 and not (message.calls or message.media) and quote == quoted_whole(speaker, text)
    return Line(part.at, number - texts - 1, quote, tokens + 1, is_whole)
