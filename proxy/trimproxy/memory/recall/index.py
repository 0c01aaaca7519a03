"""Messages as passages of terms.

Each message is indexed once and cached under its content. A request's index is those entries laid end to end, so a
moved cut, an edit or a branch costs only the messages that are new. It holds hashes and offsets, never text.
"""

import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from trimproxy.cache import Cache
from trimproxy.content import Message
from trimproxy.memory.recall.terms import TERM, TERM_BYTES, is_dated, speaker_term, terms_of

PASSAGE_CHARS = 800
_BREAKS = ("\n\n", "\n", ". ", "。", "। ", ", ", " ")  # best first
_ROW = struct.Struct("<6I")  # of a passage: part, start, end, terms, speaker, dated
_ENTRY_UPKEEP = 400


@dataclass(frozen=True, slots=True)
class Source:
    """The dropped messages of one request."""

    tenant: str
    digests: Sequence[bytes]  # a 16-byte hash of each message's content, in order
    message: Callable[[int], Message]  # decodes one of them
    shown: Collection[int] = ()  # those that the model sees anyway


class Passage(NamedTuple):
    """Sorts in the order of the conversation."""

    message: int
    part: int  # which of `parts_of(message)`
    start: int
    end: int


class _Entry(Struct, gc=False):
    rows: bytes
    terms: bytes


def parts_of(message: Message) -> list[tuple[str, str]]:
    """What can be quoted of a message, as (label, text)."""
    return [
        *[("tool", result) for result in message.results],
        *[(message.role, text) for text in message.texts],
        *[("call", f"{call.name} {call.arguments}") for call in message.calls],
    ]


class Index:
    """The passages of a source, numbered in order."""

    def __init__(self, entries: Sequence[_Entry]) -> None:
        rows = [entry.rows for entry in entries]
        table = np.frombuffer(b"".join(rows), "<u4").reshape(-1, 6)
        messages = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), np.intp, len(rows)) // _ROW.size)
        self._places = np.column_stack((messages, table[:, :3]))
        self.size = len(table)
        self.chars = table[:, 2] - table[:, 1]
        self.lengths = table[:, 3]  # in terms
        self.speakers = table[:, 4]  # the term of a name, or 0
        self.dated = table[:, 5]
        self.terms = np.frombuffer(b"".join([entry.terms for entry in entries]), TERM)
        self.owners = np.repeat(np.arange(self.size), self.lengths)  # the passage of each of `terms`

    def passages(self, numbers: NDArray[np.intp], shown: Collection[int]) -> Iterator[Passage]:
        """The numbered passages, less those of the `shown` messages."""
        places = self._places[numbers]
        return (Passage(*place.tolist()) for place in places[~np.isin(places[:, 0], list(shown))])


class Indexer:
    def __init__(self, cache_bytes: int) -> None:
        self._entries: Cache[tuple[str, bytes], _Entry] = Cache(cache_bytes)

    def pending(self, source: Source) -> int:
        return sum(self._entries.get((source.tenant, digest)) is None for digest in source.digests)

    def index(self, source: Source) -> Index:
        recent = self._entries.recent((source.tenant, digest) for digest in source.digests)
        return Index([entry or self._entry(source, at) for at, entry in enumerate(recent)])

    def _entry(self, source: Source, at: int) -> _Entry:
        key = source.tenant, source.digests[at]
        entry = self._entries.get(key)
        if entry is None:
            entry = _index_message(source.message(at))
            self._entries.put(key, entry, len(entry.rows) + len(entry.terms) + _ENTRY_UPKEEP)
        return entry


def _index_message(message: Message) -> _Entry:
    rows, terms = [], []
    for part, (label, text) in enumerate(parts_of(message)):
        speaker = speaker_term(message.name, text) if label == message.role != "tool" else 0
        for start, end in _spans(text):
            terms.append(found := terms_of(text[start:end]))
            rows.append(_ROW.pack(part, start, end, len(found) // TERM_BYTES, speaker, is_dated(found)))
    return _Entry(b"".join(rows), b"".join(terms))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Tiles the text with passages, each ending at the best break in its second half."""
    start = 0
    while start < len(text):
        end = min(start + PASSAGE_CHARS, len(text))
        if end < len(text):
            for mark in _BREAKS:
                if (found := text.rfind(mark, start + PASSAGE_CHARS // 2, end)) >= 0:
                    end = found + len(mark)
                    break
        yield start, end
        start = end
