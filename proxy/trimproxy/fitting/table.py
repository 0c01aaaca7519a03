"""What is known of each message, as a row of bytes.

Rows take half the memory of objects, and a conversation's rows, end to end, are cut, joined and read by column with
no Python loop.
"""

import re
import struct
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

DIGEST_BYTES = 16


class Row(NamedTuple):
    """A row, unpacked."""

    tokens: int
    fleeting: int
    carried: int  # the size of what can cross a cut as a message
    quoted: int  # and of what can only be quoted, if that is pinned
    digest: bytes  # of its content, less cache markers and ids; the same in every process
    kind: bytes  # as `Writing.bind` takes it, or Z for a step that stands for all before it
    pinned: bool
    has_allowance: bool  # some of its size is an allowance
    has_words: bool
    loads_tools: bool


ROW = struct.Struct(f"=4q{DIGEST_BYTES}sc4?3x")  # a longer digest is cut to fit
_WORDS = ROW.size // 8
_TOKENS, _FLEETING, _DIGEST = 0, 1, 4  # places in a row's words
_KIND, _PINNED, _VAGUE, _HAS_WORDS, _LOADS_TOOLS = range(48, 53)  # and in its bytes
_SET = re.compile(b"\x01")


def with_loads(row: bytes, names: Sequence[str]) -> bytes:
    """The few messages that load deferred tools have the names after their row."""
    return row + msgspec.msgpack.encode(names)


class Table(Struct, gc=False):
    rows: bytes
    loads: Mapping[bytes, Sequence[str]]  # by digest

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> "Table":
        if len(whole := b"".join(rows)) == ROW.size * len(rows):
            return cls(whole, {})
        loads = {_row(row).digest: msgspec.msgpack.decode(row[ROW.size :]) for row in rows if len(row) > ROW.size}
        return cls(b"".join([row[: ROW.size] for row in rows]), loads)

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        loads = {digest: names for part in parts for digest, names in part.loads.items()}
        return cls(b"".join([part.rows for part in parts]), loads)

    def __len__(self) -> int:
        return len(self.rows) // ROW.size

    def __getitem__(self, at: int) -> Row:
        return _row(self.rows, at)

    def size(self) -> int:
        """In memory, about."""
        return len(self.rows) + sum([200 + 4 * len(name) for names in self.loads.values() for name in names])

    def part(self, start: int, end: int) -> "Table":
        return Table(self.rows[start * ROW.size : end * ROW.size], self.loads)

    def kinds(self) -> str:
        return self.rows[_KIND :: ROW.size].decode()

    def is_instructed(self) -> bool:
        return self.rows.startswith(b"S", _KIND)

    def has_allowance(self) -> bool:
        return 1 in self.rows[_VAGUE :: ROW.size]

    def has_words(self) -> bytes:
        return self.rows[_HAS_WORDS :: ROW.size]

    def pinned(self, start: int) -> list[int]:
        return self._places(_PINNED, start)

    def loading_tools(self) -> list[int]:
        return self._places(_LOADS_TOOLS, 0)

    def tokens(self) -> list[int]:
        return memoryview(self.rows).cast("q")[_TOKENS::_WORDS].tolist()

    def fleeting(self) -> list[int]:
        """Empty if all are 0."""
        fleeting = memoryview(self.rows).cast("q")[_FLEETING::_WORDS].tolist()
        return fleeting if any(fleeting) else []

    def content(self, start: int, end: int) -> bytes:
        """The digests of these messages, end to end."""
        words = array("q", self.rows[start * ROW.size : end * ROW.size])
        digests = words[: 2 * len(words) // _WORDS]
        digests[::2], digests[1::2] = words[_DIGEST::_WORDS], words[_DIGEST + 1 :: _WORDS]
        return digests.tobytes()

    def digests(self, start: int, end: int) -> list[bytes]:
        content = self.content(start, end)
        return list(struct.Struct(f"{DIGEST_BYTES}s" * (len(content) // DIGEST_BYTES)).unpack(content))

    def _places(self, flag: int, start: int) -> list[int]:
        return [found.start() for found in _SET.finditer(self.rows[flag :: ROW.size], start)]


def _row(rows: bytes, at: int = 0) -> Row:
    return Row._make(ROW.unpack_from(rows, at * ROW.size))
