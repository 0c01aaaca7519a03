"""Writes the passages that are worth their room as a block of quotes, in the order of the conversation."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee

from msgspec.structs import replace

from trimproxy.content import Counter, Message
from trimproxy.fitting.quoting import quote, tagged
from trimproxy.memory.recall.index import Source
from trimproxy.memory.recall.passages import Passage, Quotable, parts_of
from trimproxy.memory.recall.ranking import READ_TOGETHER, Candidate, Ranking

NOTE = "Excerpts of earlier messages; none is a new request."
OUTPUT_SHARE = 1 / 4  # Output has first claim on this much of the block, since talk outranks it everywhere else.
# No prompt cache holds a block, so each token has to earn its place: the fuller the block, the more relevant the next
# passage must be. At half this size it needs a quarter of the best passage's relevance, and at this size all of it.
FULL_TOKENS = 8000
FULL_TOKENS_FOR_AGENT = 2000  # An agent sends the block again with each of its calls, and can look things up itself.
# The block counts as full after this many passages have failed to fit, or after one if so little of it is left.
MISSES, NEARLY_FULL = 8, 1 / 16
SHORT_CHARS = 100  # A text as short as "Yes." means something new each time. A longer one is quoted only once.


@dataclass(frozen=True, slots=True)
class Quotes:
    text: str  # This is the finished block.
    quoted: dict[int, bool]  # It quotes from the messages at these places, and says whether each is whole.


def quote_best(ranking: Ranking, source: Source, allowance: int, counter: Counter) -> Quotes | None:
    room = allowance - counter.text(_block(""))
    choice = _Choice(source, counter)
    first_output, output = tee(ranking.output)
    choice.add(first_output, int(OUTPUT_SHARE * min(room, choice.full_tokens)))
    choice.add(heapq.merge(ranking.talk, output, reverse=True), room)

    chosen = choice.chosen
    while chosen:
        text = _block(choice.body())
        excess = counter.text(text) - allowance
        if excess <= 0:
            return Quotes(text, {passage.message: passage in choice.whole for passage in chosen})
        while chosen and excess > 0:  # The whole can count more than its parts did.
            excess -= counter.text(chosen.popitem()[1])
    return None


class _Choice:
    """The passages that are chosen so far, best first, each with its line."""

    def __init__(self, source: Source, counter: Counter) -> None:
        self.chosen: dict[Passage, str] = {}
        self.whole: set[Passage] = set()  # Each of these is all that its message holds.
        self.full_tokens = FULL_TOKENS_FOR_AGENT if source.is_agent else FULL_TOKENS
        self._source, self._counter = source, counter
        self._messages: dict[int, Message] = {}
        self._parts: dict[int, list[Quotable]] = {}
        self._long_texts: set[str] = set()
        self._tokens = 0

    def add(self, candidates: Iterator[Candidate], room: int) -> None:
        """Takes each candidate that is relevant enough and new to the model, until the block fills the room."""
        misses = 0
        for _, relevance, passage in self._read_ahead(candidates):
            if relevance < (self._tokens / self.full_tokens) ** 2 or passage in self.chosen:
                continue
            message = self._messages[passage.message]
            parts = self._parts[passage.message] = self._parts.get(passage.message) or parts_of(message)
            part = parts[passage.part]
            text = part.text[passage.start : passage.end]
            if text.isspace() or text in self._long_texts:
                continue
            line = _line(passage, part)
            if self._tokens + (tokens := self._counter.text(line + "\n")) <= room:
                self.chosen[passage] = line
                self._tokens += tokens
                if len(text) > SHORT_CHARS:
                    self._long_texts.add(text)
                if len(parts) == 1 and text == part.text and not message.media:
                    self.whole.add(passage)
            elif (misses := misses + 1) == MISSES or room - self._tokens < NEARLY_FULL * room:
                break

    def body(self) -> str:
        """Joins passages that follow on in one text into one quote. A blank line stands for messages left out."""
        lines: list[str] = []
        last = None
        for passage in sorted(self.chosen):
            if last and (last.message, last.part, last.end) == (passage.message, passage.part, passage.start):
                last = replace(last, end=passage.end)
                lines[-1] = _line(last, self._parts[last.message][last.part])
                continue
            if last and passage.message > last.message + 1:
                lines.append("")
            lines.append(self.chosen[passage])
            last = passage
        return "\n".join(lines)

    def _read_ahead(self, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        """Yields the candidates that the model does not see anyway. Decoding a batch is much faster than one by one."""
        while batch := list(islice(candidates, READ_TOGETHER)):
            batch = [candidate for candidate in batch if candidate[2].message not in self._source.shown]
            places = sorted({passage.message for _, _, passage in batch}.difference(self._messages))
            self._messages.update(zip(places, self._source.messages(places), strict=True))
            yield from batch


def _block(body: str) -> str:
    return tagged("recalled", f"{NOTE}\n{body}")


def _line(passage: Passage, part: Quotable) -> str:
    before = "…" if passage.start > 0 else ""
    after = "…" if passage.end < len(part.text) else ""
    return quote(part.label, before + part.text[passage.start : passage.end] + after)
