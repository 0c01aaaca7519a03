"""Sizes each item only once, so that a growing chat costs the tokenising of its new messages."""

import secrets
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from operator import not_
from typing import Any, NamedTuple

from msgspec import Struct

from trimproxy.cache import Cache
from trimproxy.content import Counter, Ids, Message, Overhead, Trait
from trimproxy.dialects import Dialect, Request, raw
from trimproxy.dialects.decoding import read_items
from trimproxy.dialects.layout import REWRITTEN_ITEMS, Numbers, hash_of, hashes_of
from trimproxy.dialects.request import Piece
from trimproxy.fitting.rows import RowMaker
from trimproxy.fitting.table import ROW, Table
from trimproxy.trimming.cut import Cut
from trimproxy.trimming.schedule import Period

CACHE_BYTES = 32 << 20
ROW_BYTES = 236  # This includes its key and its place in the cache.
BATCH = 2048  # This many items are read in one call, and then other threads get their turn.
STRIDE = 32  # A conversation is remembered under a new key each time it grows by this many messages.


class Found(Struct):
    """What the caches have on a list of items."""

    hashes: Numbers
    start: Table | None  # These are the rows of the first items, if an earlier request began with the same items.
    rest: list[bytes | None]  # This has the row of each later item, or None if that item has never been sized.
    missing: list[int]  # These are the places of the items that have never been sized.
    keys: list[int]  # The rows of the missing items will be cached under these keys.


class RememberedCut(NamedTuple):
    digest: bytes  # It covers the messages that the cut was made from.
    period: Period
    cut: Cut


class ForeseenCut(NamedTuple):
    digest: bytes  # It covers the messages up to `end`, from which the cut was foreseen.
    end: int
    start: int


class Caches:
    """All sizers share these, so that one limit bounds them."""

    def __init__(self) -> None:
        self.rows: Cache[int, bytes] = Cache(CACHE_BYTES, ROW_BYTES)
        self.conversations: Cache[tuple[int, int, int], tuple[Numbers, Table]] = Cache(CACHE_BYTES // 2)
        self.overheads: Cache[tuple[int, bool], Overhead] = Cache(CACHE_BYTES // 16)
        self.shortened: Cache[tuple[int, int], tuple[bytes, int]] = Cache(CACHE_BYTES // 2)
        self.ids: Cache[int, Ids] = Cache(CACHE_BYTES // 4)
        self.statements: Cache[bytes, Any] = Cache(CACHE_BYTES // 2)  # The extract keeps its rankings here.
        self.cuts: Cache[Hashable, RememberedCut] = Cache(CACHE_BYTES // 4)
        self.foreseen: Cache[Hashable, ForeseenCut] = Cache(CACHE_BYTES // 16)


class Sizer:
    """Makes tables for the routes that share a dialect, a counter, pins and a kind of digest. Threads may share it."""

    def __init__(
        self, dialect: Dialect, counter: Counter, pins: Sequence[str], caches: Caches, has_lasting_digests: bool = False
    ) -> None:
        self.dialect, self.counter, self.caches = dialect, counter, caches
        self._salt = secrets.randbits(62)
        self.row_maker = RowMaker(counter, pins, dialect.names.error_flag, has_lasting_digests)

    def key(self, item_hash: int) -> int:
        """Makes a hash into a key of this sizer's own, since another sizer may give the same item another size."""
        return item_hash ^ self._salt

    @cached_property
    def message_frame(self) -> int:
        """The size of a message with next to nothing in it.

        It is counted on first use, not on the thread that loads the tokenizer. The tokenizer gives a cache of 16 MB to
        the first thread that counts, and that should be the thread that serves requests.
        """
        return max(cost.tokens for cost in self.counter.messages([Message("system", ["."]), Message("user", ["."])]))

    def look_up(self, hashes: Numbers) -> Found:
        start = self._remembered_start(hashes) if len(hashes) > STRIDE else None
        first = len(start) if start else 0
        keys = list(map(self.key, hashes[first:]))
        rest = self.caches.rows.get_all(keys)
        is_missing = list(map(not_, rest))
        return Found(hashes, start, rest, list(compress(count(first), is_missing)), list(compress(keys, is_missing)))

    def complete(
        self,
        found: Found,
        decode: Callable[[list[int]], tuple[list[Message], list[Trait]]],
        raw_item: Callable[[int], bytes],
    ) -> Table:
        """Sizes the items that were not found, and returns the table of all the items."""
        hashes, cache, made = found.hashes, self.caches.rows, []
        for done in range(0, len(found.missing), BATCH):
            places = found.missing[done : done + BATCH]
            rows = self.row_maker.rows(*decode(places), places, raw_item)
            cache.put_all(keys := found.keys[done : done + BATCH], rows)
            if max(map(len, rows)) > ROW.size:
                for key, row in zip(keys, rows, strict=True):
                    cache.put(key, row, ROW_BYTES + len(row) - ROW.size)
            made += rows
        next_made = iter(made).__next__
        table = Table.of([row or next_made() for row in found.rest])
        if found.start:
            table = Table.joined([found.start, table])
        if (strides := (len(hashes) - REWRITTEN_ITEMS) // STRIDE) > 0:
            size = 600 + hashes.itemsize * len(hashes) + table.size()
            self.caches.conversations.put(self._name(hashes, strides), (hashes, table), size)
        return table

    def table_of(self, items: list[bytes]) -> Table:
        def decode(places: list[int]) -> tuple[list[Message], list[Trait]]:
            return read_items(self.dialect.reading, raw.array([items[at] for at in places]))

        return self.complete(self.look_up(hashes_of(items)), decode, items.__getitem__)

    def table_of_pieces(self, pieces: Iterable[Piece], original: Table) -> Table:
        return Table.joined(
            [original.part(run.start, run.stop) if isinstance(run, range) else self.table_of(run) for run in pieces]
        )

    def overhead(self, request: Request, *, instructed: bool) -> Overhead:
        key = self.key(hash_of(request.raw_preamble())), instructed
        if (overhead := self.caches.overheads.get(key)) is None:
            overhead = self.counter.overhead(request.preamble(), instructed=instructed)
            self.caches.overheads.put(key, overhead, 400 + sum([150 + len(name) for name in overhead.loadable]))
        return overhead

    def _name(self, hashes: Numbers, strides: int) -> tuple[int, int, int]:
        """Makes a key from two of a conversation's items. That is enough, since a hit is then compared in full."""
        return self.key(hashes[strides * STRIDE - 1]), hashes[strides * STRIDE // 2], strides

    def _remembered_start(self, hashes: Numbers) -> Table | None:
        """Comparing hashes with the last request's is several times faster than looking each one up."""
        latest = (len(hashes) - REWRITTEN_ITEMS) // STRIDE
        for strides in range(latest, max(0, latest - 2), -1):
            if remembered := self.caches.conversations.get(self._name(hashes, strides)):
                earlier, table = remembered
                if hashes[: len(earlier)] == earlier:
                    return table
                shared = min(len(earlier), len(hashes)) - REWRITTEN_ITEMS
                if hashes[:shared] == earlier[:shared]:
                    return table.part(0, shared)
        return None
