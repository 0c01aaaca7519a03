"""Writes the passages that are worth their room as a block of quotes, in the order of the conversation."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, tee

from trimproxy.content import Counter
from trimproxy.fitting.quoting import folded, quote, tagged
from trimproxy.memory.recall.index import Source
from trimproxy.memory.recall.passages import Passage, Quotable, parts_of
from trimproxy.memory.recall.ranking import Candidate, Ranking

NOTE = "Excerpts of earlier messages; none is a new request."
OUTPUT_SHARE = 1 / 4  # Output has first claim on this much of the block, since talk outranks it everywhere else.
# No prompt cache holds a block, so each token has to earn its place: the fuller the block, the more relevant the next
# passage must be. At half this size it needs a quarter of the best passage's relevance, and at this size all of it.
FULL_TOKENS = 8000
FULL_TOKENS_FOR_AGENT = 2000  # An agent sends the block again with each of its calls, and can look things up itself.
MISSES = 8  # After this many passages have failed to fit, the block counts as full.
READ_TOGETHER = 32
SHORT_CHARS = 100  # A text as short as "Yes." means something new each time. A longer one is quoted only once.


@dataclass(frozen=True, slots=True)
class Quotes:
    text: str  # This is the finished block.
    messages: int  # It quotes from this many messages.


def quote_best(ranking: Ranking, source: Source, allowance: int, counter: Counter) -> Quotes | None:
    room = allowance - counter.text(_block(""))
    choice = _Choice(source, counter)
    first_output, output = tee(ranking.output)
    choice.add(first_output, int(OUTPUT_SHARE * min(room, choice.full_tokens)))
    choice.add(heapq.merge(ranking.talk, output, reverse=True), room)

    chosen = choice.chosen
    while chosen:
        text = _block(_body(chosen))
        excess = counter.text(text) - allowance
        if excess <= 0:
            return Quotes(text, len({passage.message for passage in chosen}))
        while chosen and excess > 0:  # The whole can count more than its parts did.
            excess -= counter.text(_line(*chosen.popitem()))
    return None


class _Choice:
    """The passages that are chosen so far, best first."""

    def __init__(self, source: Source, counter: Counter) -> None:
        self.chosen: dict[Passage, Quotable] = {}
        self.full_tokens = FULL_TOKENS_FOR_AGENT if source.is_agent else FULL_TOKENS
        self._source, self._counter = source, counter
        self._shown_text = folded(source.shown_text)
        self._parts: dict[int, list[Quotable]] = {}
        self._texts: set[str] = set()
        self._tokens = 0

    def add(self, candidates: Iterable[Candidate], room: int) -> None:
        """Takes each candidate that is relevant enough and new to the model, until the block fills the room."""
        misses = 0
        for _, relevance, passage in self._read_ahead(iter(candidates)):
            is_worth_it = relevance >= (self._tokens / self.full_tokens) ** 2
            if not is_worth_it or passage in self.chosen or passage.message in self._source.shown:
                continue
            part = self._parts[passage.message][passage.part]
            text = folded(part.text[passage.start : passage.end])
            if self._is_shown(part.label, text):
                continue
            if self._tokens + (tokens := self._counter.text(_line(passage, part) + "\n")) <= room:
                self.chosen[passage] = part
                self._texts.add(text)
                self._tokens += tokens
            elif (misses := misses + 1) == MISSES:
                break

    def _is_shown(self, label: str, text: str) -> bool:
        if len(text) <= SHORT_CHARS:
            return not text or f"{label}: {text} " in self._shown_text
        return text in self._texts or text in self._shown_text

    def _read_ahead(self, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        """Decodes the candidates' messages a batch at a time, which is much faster than one by one."""
        while batch := list(islice(candidates, READ_TOGETHER)):
            places = sorted({candidate.passage.message for candidate in batch}.difference(self._parts))
            self._parts.update(zip(places, map(parts_of, self._source.messages(places)), strict=True))
            yield from batch


def _block(body: str) -> str:
    return tagged("recalled", f"{NOTE}\n{body}")


def _line(passage: Passage, part: Quotable) -> str:
    before = "…" if passage.start > 0 else ""
    after = "…" if passage.end < len(part.text) else ""
    return quote(part.label, before + part.text[passage.start : passage.end] + after)


def _body(chosen: Mapping[Passage, Quotable]) -> str:
    """Joins passages that follow on in one text into one quote. A blank line stands for messages that are left out."""
    quotes: list[tuple[Passage, Quotable]] = []
    for passage, part in sorted(chosen.items()):
        last = quotes[-1][0] if quotes else None
        if last and (last.message, last.part, last.end) == (passage.message, passage.part, passage.start):
            quotes[-1] = last._replace(end=passage.end), part
        else:
            quotes.append((passage, part))
    lines = []
    for at, (passage, part) in enumerate(quotes):
        if at and passage.message > quotes[at - 1][0].message + 1:
            lines.append("")
        lines.append(_line(passage, part))
    return "\n".join(lines)
