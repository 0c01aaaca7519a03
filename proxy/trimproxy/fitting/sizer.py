"""Table items, each only once: a growing chat costs the tokenising of its new messages."""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from operator import not_

from msgspec import Struct

from trimproxy.cache import Cache
from trimproxy.content import Counter, Message, Overhead
from trimproxy.dialects import Dialect, Request
from trimproxy.dialects.layout import REWRITTEN_ITEMS, Numbers, hashes_of
from trimproxy.dialects.request import Piece, decode_items
from trimproxy.fitting.rows import RowMaker
from trimproxy.fitting.table import ROW, Table
from trimproxy.trimming.history import History, mark_users

CACHE_BYTES = 32 << 20
ROW_BYTES = 220  # with its key and its place in the cache
BATCH = 2048  # items read in one call, between which other threads get their turn
STRIDE = 32  # messages, after each of which a conversation is remembered under a new key

_REST_OF_STEP = re.compile("[aRM]*")


class Found(Struct):
    """What the caches have on a list of items."""

    hashes: Numbers
    start: Table | None  # of the items that an earlier request began with too
    rest: list[bytes | None]  # rows
    missing: list[int]  # places in the whole list
    keys: list[int]  # of those


class Caches:
    """Shared by all meters, so that one limit bounds them."""

    def __init__(self) -> None:
        self.rows: Cache[int, bytes] = Cache(CACHE_BYTES, ROW_BYTES)
        self.conversations: Cache[tuple[int, int, int], tuple[Numbers, Table]] = Cache(CACHE_BYTES // 2)
        self.overheads: Cache[tuple[int, bool], Overhead] = Cache(CACHE_BYTES // 16)
        self.shortened: Cache[tuple[int, int], tuple[bytes, int]] = Cache(CACHE_BYTES // 2)


class Sizer:
    """For one dialect, counter and set of pins. Threads may share it."""

    def __init__(self, dialect: Dialect, counter: Counter, pins: Sequence[str], caches: Caches) -> None:
        self.dialect, self.counter, self.caches = dialect, counter, caches
        self.key: Callable[[int], int] = secrets.randbits(62).__xor__
        self._rows_of = RowMaker(counter, pins).rows
        self.message_frame = max(
            cost.tokens for cost in counter.messages([Message("system", ["."]), Message("user", ["."])])
        )

    def look_up(self, hashes: Numbers) -> Found:
        start = self._remembered_start(hashes) if len(hashes) > STRIDE else None
        first = len(start) if start else 0
        keys = list(map(self.key, hashes[first:]))
        rest = self.caches.rows.get_all(keys)
        is_missing = list(map(not_, rest))
        return Found(hashes, start, rest, list(compress(count(first), is_missing)), list(compress(keys, is_missing)))

    def complete(self, found: Found, item: Callable[[int], bytes]) -> Table:
        hashes, cache, rest = found.hashes, self.caches.rows, found.rest
        first = len(hashes) - len(rest)
        for done in range(0, len(found.missing), BATCH):
            places, keys = found.missing[done : done + BATCH], found.keys[done : done + BATCH]
            rows = self._rows_of(list(map(self.dialect.reading.message, decode_items(map(item, places)))))
            cache.put_all(keys, rows)
            for at, key, row in zip(places, keys, rows, strict=True):
                rest[at - first] = row
                if len(row) > ROW.size:
                    cache.put(key, row, ROW_BYTES + len(row))
        table = Table.of(rest)  # type: ignore[arg-type]
        if found.start:
            table = Table.joined([found.start, table])
        if (strides := (len(hashes) - REWRITTEN_ITEMS) // STRIDE) > 0:
            size = 600 + hashes.itemsize * len(hashes) + table.size()
            self.caches.conversations.put(self._name(hashes, strides), (hashes, table), size)
        return table

    def table_of(self, items: list[bytes]) -> Table:
        return self.complete(self.look_up(hashes_of(items)), items.__getitem__)

    def table_of_pieces(self, pieces: Iterable[Piece], original: Table) -> Table:
        return Table.joined(
            [original.part(run.start, run.stop) if isinstance(run, range) else self.table_of(run) for run in pieces]
        )

    def overhead(self, request: Request, *, instructed: bool) -> Overhead:
        key = self.key(hashes_of([request.raw_preamble()])[0]), instructed
        if (overhead := self.caches.overheads.get(key)) is None:
            overhead = self.counter.overhead(request.preamble(), instructed=instructed)
            self.caches.overheads.put(key, overhead, 400 + sum([150 + len(name) for name in overhead.loadable]))
        return overhead

    def history(self, table: Table, overhead: Overhead) -> History:
        kinds, sizes, fleeting = table.kinds(), table.tokens(), table.fleeting()
        if overhead.per_answer:
            for at in compress(count(), table.has_words()):
                sizes[at] += overhead.per_answer if kinds[at] in "AcZ" else 0
        for at in table.loading_tools() if overhead.loadable else ():
            sizes[at] += sum([overhead.loadable.get(name, 0) for name in table.loads[table[at].digest]])
        head, reset = len(kinds) - len(kinds.lstrip("S")), kinds.rfind("Z")
        kinds = mark_users(self.dialect.writing.bind(kinds.replace("Z", "A")))
        if reset >= 0:  # the provider neither reads nor bills what it has compacted
            sizes = sizes[:head] + [0] * (reset - head) + sizes[reset:]
            fleeting = fleeting and [0] * reset + fleeting[reset:]
            head = _REST_OF_STEP.match(kinds, reset + 1).end()  # type: ignore[union-attr]
        return History(kinds, head, sizes, fleeting, table.pinned(head), table)

    def _name(self, hashes: Numbers, strides: int) -> tuple[int, int, int]:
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
