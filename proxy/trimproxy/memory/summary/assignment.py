"""One summary that is wanted, and the keys under which it and its forerunners are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from trimproxy.content import Message
from trimproxy.fitting.table import Table
from trimproxy.memory.summary.archive import KeysByCovered
from trimproxy.memory.summary.writer import Writer


@dataclass(frozen=True, slots=True)
class Assignment:
    key: bytes
    table: Table  # It has a row for each message to cover.
    message: Callable[[int], Message]
    writer: Writer
    request_bytes: int  # The request stays in memory for as long as its assignment does.

    def __len__(self) -> int:
        return len(self.table)

    def last_keys(self, count: int) -> KeysByCovered:
        """Returns the keys of the `count` longest beginnings of these messages, the last of which is all of them."""
        first = max(0, len(self) - count)
        running, keys = sha256(self.writer.author + self.table.content(0, first)), {}
        for covers, digest in enumerate(self.table.digests(first, len(self)), first + 1):
            running.update(digest)
            keys[covers] = running.digest()
        return keys


def key_of(author: bytes, table: Table) -> bytes:
    """Stores hold these keys, so any change here orphans every stored summary."""
    return sha256(author + table.content(0, len(table))).digest()
