"""Small numbers that workers and replicas learn and share, such as count corrections and context limits."""

import math
import time
from contextlib import suppress
from hashlib import blake2s
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from trimproxy.store.database import Store, StoreDown, add_to_counter, insert
from trimproxy.store.schema import counters, learnt

MAX_ENTRIES = 4096  # in memory and in the store; keys are hashed, so each has the same small size
WRITES_A_TRANSACTION = 512
REVISION = "learnt"  # a counter that each batch of writes raises, so that an idle sync reads one row

_REVISION = select(counters.c.value).where(counters.c.name == REVISION)


class Entry(NamedTuple):
    written: float  # first, so that the later of two entries is the greater
    value: float
    expires: float


class Learnt:
    """Answers from memory. Use it from one thread, the event loop's."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._entries: dict[bytes, Entry] = {}  # oldest first
        self._unsaved: dict[bytes, Entry] = {}
        self._revision = 0

    def get(self, key: str) -> float | None:
        entry = self._entries.get(_digest(key))
        return entry.value if entry and entry.expires > time.time() else None

    def put(self, key: str, value: float, seconds: float) -> None:
        if math.isnan(value):  # SQLite cannot hold it
            return
        digest, now = _digest(key), time.time()
        # A write beats what it replaces, even if that came from a replica whose clock is ahead.
        known = self._entries.get(digest)
        entry = Entry(max(now, math.nextafter(known.written, math.inf)) if known else now, value, now + seconds)
        _keep(self._entries, digest, entry)
        _keep(self._unsaved, digest, entry)

    async def sync(self) -> None:
        """Writes what is new, and reads what others wrote. What a store that is down misses waits for the next."""
        if self._store is None:
            return
        with suppress(StoreDown):
            for _ in range(math.ceil(len(self._unsaved) / WRITES_A_TRANSACTION)):
                await self._save_some(self._store)
        with suppress(StoreDown):
            self._revision, news = await self._store.run(lambda connection: _read(connection, self._revision))
            for digest, entry in news:
                if digest not in self._entries or entry.written >= self._entries[digest].written:
                    _keep(self._entries, digest, entry)

    async def _save_some(self, store: Store) -> None:
        if batch := dict(islice(self._unsaved.items(), WRITES_A_TRANSACTION)):
            await store.run(lambda connection: _write(connection, batch), write=True)
        for digest, entry in batch.items():
            if self._unsaved.get(digest) is entry:
                del self._unsaved[digest]


def _digest(key: str) -> bytes:
    return blake2s(key.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _keep(entries: dict[bytes, Entry], digest: bytes, entry: Entry) -> None:
    entries.pop(digest, None)
    entries[digest] = entry
    if len(entries) > MAX_ENTRIES:
        del entries[next(iter(entries))]


def _write(connection: Connection, batch: dict[bytes, Entry]) -> None:
    revision = add_to_counter(connection, REVISION, 1)
    statement = insert(connection, learnt)
    later_wins = statement.on_conflict_do_update(
        index_elements=["key"],
        set_={name: statement.excluded[name] for name in (*Entry._fields, "revision")},
        where=statement.excluded.written >= learnt.c.written,
    )
    connection.execute(later_wins, [{"key": key, "revision": revision, **e._asdict()} for key, e in batch.items()])
    if connection.execute(select(func.count()).select_from(learnt)).scalar_one() > MAX_ENTRIES:
        live_first = (learnt.c.expires < time.time(), learnt.c.written.desc())
        surplus = select(learnt.c.key).order_by(*live_first).offset(MAX_ENTRIES)
        connection.execute(learnt.delete().where(learnt.c.key.in_(surplus)))


def _read(connection: Connection, seen: int) -> tuple[int, list[tuple[bytes, Entry]]]:
    revision = connection.scalar(_REVISION) or 0
    if revision == seen:
        return seen, []
    since = seen if revision > seen else 0  # a store restored from a backup has gone back
    rows = connection.execute(select(learnt).where(learnt.c.revision > since).order_by(learnt.c.written))
    return revision, [(row.key, Entry(row.written, row.value, row.expires)) for row in rows]
