"""What is known of each message, as a row of bytes.

Rows take half the memory of objects. A table is a conversation's rows end to end, so it can be cut, joined and read
by column with no Python loop.
"""

import re
import struct
from array import array
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_digest

from trimproxy.trimming import kinds

DIGEST_BYTES, FINGERPRINT_BYTES = 16, 8


class Mark(IntEnum):
    """Each is a bit that sets a message apart, so that a cut need read only those that have it."""

    PIN = 1  # It holds a pin, or calls a tool whose result is one.
    ASKS_USER = 2  # It calls a tool whose result is the user's answer.
    TO_DO = 4  # One of its calls may set a to-do list.
    RESULT = 8  # It is a user message that holds the result of a call written as text.
    FAILED = 16  # These two are the outcomes of its results.
    REFUSED = 32
    COMMAND = 64  # It is the assistant's, and ends in a code block or a tag, as a call that is written as text does.
    FROM_AGENT = 128  # It holds what a known agent sends for itself, such as aider's files.


class Row(NamedTuple):
    """A row, unpacked."""

    tokens: int
    reasoning: int
    fleeting: int  # This part of the tokens is billed only until the user speaks again.
    spoken: int  # A user message has this size without its tool results.
    digest: bytes  # `hashing` explains these two.
    fingerprint: bytes
    kind: bytes  # This is a letter of `trimming.kinds`.
    words: int  # This is a `trimming.history.Words`.
    trait: int  # This is a `content.Trait`.
    marks: int  # This has a bit for each `Mark`.
    has_allowance: bool  # Some of its size is a guess, such as a file's.
    has_text: bool
    loads_tools: bool


ROW = struct.Struct(f"=4q{DIGEST_BYTES}s{FINGERPRINT_BYTES}scBBB3?x")  # A longer digest is cut to fit.
_NUMBERS = ROW.size // 8
_TOKENS, _REASONING, _FLEETING, _DIGEST, _FINGERPRINT = 0, 1, 2, 4, 6  # These are places among a row's 8-byte numbers.
_KIND, _WORDS, _TRAIT, _MARKS, _HAS_ALLOWANCE, _HAS_TEXT, _LOADS_TOOLS = range(56, 63)
_IS_SET = re.compile(b"[^\x00]")


def with_loads(row: bytes, names: Sequence[str]) -> bytes:
    """Appends the names of the deferred tools that a message loads, which few messages do."""
    return row + msgspec.msgpack.encode(names)


class Table(Struct, gc=False):
    rows: bytes
    loads: dict[bytes, Sequence[str]]  # These are kept by digest.

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> "Table":
        if len(whole := b"".join(rows)) == ROW.size * len(rows):
            return cls(whole, {})
        loads = {_row(row).digest: msgspec.msgpack.decode(row[ROW.size :]) for row in rows if len(row) > ROW.size}
        return cls(b"".join([row[: ROW.size] for row in rows]), loads)

    @classmethod
    def joined(cls, parts: Iterable["Table"]) -> "Table":
        rows: list[bytes] = []
        loads: dict[bytes, Sequence[str]] = {}
        for part in parts:
            rows.append(part.rows)
            loads |= part.loads
        return cls(b"".join(rows), loads)

    def __len__(self) -> int:
        return len(self.rows) // ROW.size

    def __getitem__(self, at: int) -> Row:
        return _row(self.rows, at)

    def size(self) -> int:
        """Returns about how many bytes of memory it takes."""
        size = len(self.rows)
        for names in self.loads.values():
            size += sum([200 + 4 * len(name) for name in names])
        return size

    def part(self, start: int, end: int) -> "Table":
        return Table(self.rows[start * ROW.size : end * ROW.size], self.loads)

    def hash_of(self, start: int, end: int) -> bytes:
        return xxh3_128_digest(memoryview(self.rows)[start * ROW.size : end * ROW.size])

    def kinds(self) -> str:
        return self.rows[_KIND :: ROW.size].decode()

    def words(self) -> bytes:
        return self.rows[_WORDS :: ROW.size]

    def is_instructed(self) -> bool:
        return self.rows.startswith(kinds.SYSTEM.encode(), _KIND)

    def has_allowance(self) -> bool:
        return 1 in self.rows[_HAS_ALLOWANCE :: ROW.size]

    def text_flags(self) -> bytes:
        return self.rows[_HAS_TEXT :: ROW.size]

    def with_text(self) -> list[int]:
        return self._places(_HAS_TEXT)

    def with_trait(self) -> list[int]:
        return self._places(_TRAIT)

    def marked(self, marks: int, span: range | None = None) -> list[int]:
        """Lists the messages that have any of these marks."""
        start, end = (0, len(self)) if span is None else (span.start, span.stop)
        flags = self.rows[start * ROW.size + _MARKS : end * ROW.size : ROW.size]
        return [start + at for at in _places_of(flags.translate(_only(marks)))]

    def loading_tools(self) -> list[int]:
        return self._places(_LOADS_TOOLS)

    def tokens(self) -> list[int]:
        return self._numbers(_TOKENS)

    def reasoning(self) -> list[int]:
        return self._numbers(_REASONING)

    def fleeting(self) -> list[int]:
        """Returns an empty list if no message has any."""
        column = memoryview(self.rows).cast("q")[_FLEETING::_NUMBERS].tobytes()
        return [] if column == bytes(len(column)) else self._numbers(_FLEETING)

    def content(self, start: int, end: int) -> bytes:
        """Returns the digests of these messages, end to end."""
        numbers = array("q", self.rows[start * ROW.size : end * ROW.size])
        digests = numbers[: 2 * len(numbers) // _NUMBERS]
        digests[::2], digests[1::2] = numbers[_DIGEST::_NUMBERS], numbers[_DIGEST + 1 :: _NUMBERS]
        return digests.tobytes()

    def fingerprints(self, start: int, end: int) -> bytes:
        """Returns the fingerprints of these messages, end to end."""
        return memoryview(self.rows).cast("q")[start * _NUMBERS + _FINGERPRINT : end * _NUMBERS : _NUMBERS].tobytes()

    def digests(self, start: int, end: int) -> list[bytes]:
        content = self.content(start, end)
        return list(struct.Struct(f"{DIGEST_BYTES}s" * (len(content) // DIGEST_BYTES)).unpack(content))

    def _numbers(self, column: int) -> list[int]:
        return memoryview(self.rows).cast("q")[column::_NUMBERS].tolist()

    def _places(self, column: int) -> list[int]:
        return _places_of(self.rows[column :: ROW.size])


def _places_of(flags: bytes) -> list[int]:
    return [found.start() for found in _IS_SET.finditer(flags)] if flags.count(0) < len(flags) else []


@cache
def _only(marks: int) -> bytes:
    return bytes([byte & marks for byte in range(256)])


def _row(rows: bytes, at: int = 0) -> Row:
    return Row._make(ROW.unpack_from(rows, at * ROW.size))
