"""Writes the best passages that fit as a block of quotes, in the order of the conversation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from trimproxy.content import Counter, Message
from trimproxy.fitting.quoting import quote, tagged
from trimproxy.memory.recall.index import Passage, parts_of

_MISSES = 8  # passages that may fail to fit before the block counts as full
_REPEAT_CHARS = 100  # a longer text is quoted once; a shorter one, such as "Yes.", means something new each time


@dataclass(frozen=True, slots=True)
class Quotes:
    text: str  # the finished block
    messages: int  # how many messages it quotes from


class _Part(NamedTuple):
    label: str
    text: str

    def line(self, start: int, end: int) -> str:
        return quote(self.label, "…" * (start > 0) + self.text[start:end] + "…" * (end < len(self.text)))


def quote_best(
    ranked: Iterable[Passage], message: Callable[[int], Message], allowance: int, counter: Counter
) -> Quotes | None:
    chosen = _choose(ranked, message, allowance - counter.text(tagged("recalled", "")), counter)
    while chosen:
        text = tagged("recalled", _body(chosen))
        excess = counter.text(text) - allowance
        if excess <= 0:
            return Quotes(text, len({passage.message for passage in chosen}))
        while chosen and excess > 0:  # the whole can count more than its parts did
            passage, part = chosen.popitem()
            excess -= counter.text(part.line(passage.start, passage.end))
    return None


def _choose(
    ranked: Iterable[Passage], message: Callable[[int], Message], room: int, counter: Counter
) -> dict[Passage, _Part]:
    """Each passage that fits, best first."""
    parts = cache(lambda at: parts_of(message(at)))
    chosen = {}
    lines = set()
    misses = 0
    for passage in ranked:
        part = _Part(*parts(passage.message)[passage.part])
        line = part.line(passage.start, passage.end)
        if len(line) > _REPEAT_CHARS and line in lines:
            continue
        if (tokens := counter.text(line + "\n")) <= room:
            chosen[passage] = part
            lines.add(line)
            room -= tokens
        elif (misses := misses + 1) == _MISSES:
            break
    return chosen


def _body(chosen: Mapping[Passage, _Part]) -> str:
    """Passages that follow on in one text make one quote. A blank line stands for the messages that are left out."""
    quotes: list[tuple[Passage, _Part]] = []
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
        lines.append(part.line(passage.start, passage.end))
    return "\n".join(lines)
