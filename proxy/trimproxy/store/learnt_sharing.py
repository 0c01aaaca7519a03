"""Passes learnt numbers between workers and replicas, through the store."""

import math
import time
from contextlib import suppress
from itertools import islice

from sqlalchemy import Connection, func, literal_column, select

from trimproxy.store.database import Store
from trimproxy.store.errors import StoreDown
from trimproxy.store.learnt import MOST_LESSONS, Learnt, Lesson
from trimproxy.store.schema import learnt
from trimproxy.store.statements import add_to_counter, revisions_since, upsert

WRITES_A_TRANSACTION = 512
REVISION = "learnt"  # Each batch of writes raises this counter, so that an idle sync reads one row.


class LearntSharing:
    def __init__(self, own: Learnt, store: Store) -> None:
        self._own, self._store = own, store
        self._revision = 0

    async def sync(self) -> None:
        """Writes what is new, and reads what others wrote. If the store is down, the next call makes up for it."""
        with suppress(StoreDown):
            for _ in range(math.ceil(len(self._own.unshared) / WRITES_A_TRANSACTION)):
                await self._save_some()
        with suppress(StoreDown):
            self._revision, news = await self._store.run(lambda connection: _read(connection, self._revision))
            for digest, lesson in news:
                self._own.adopt(digest, lesson)

    async def _save_some(self) -> None:
        unshared = self._own.unshared
        if batch := dict(islice(unshared.items(), WRITES_A_TRANSACTION)):
            await self._store.run(lambda connection: _write(connection, batch), write=True)
        for digest, lesson in batch.items():
            if unshared.get(digest) is lesson:
                del unshared[digest]


def _write(connection: Connection, batch: dict[bytes, Lesson]) -> None:
    revision = add_to_counter(connection, REVISION, 1)
    is_later = learnt.c.written <= literal_column("excluded.written")  # `excluded` is SQL's name for the new row.
    later_wins = upsert(connection, learnt, *Lesson._fields, "revision", only_if=is_later)
    connection.execute(later_wins, [{"key": key, "revision": revision, **e._asdict()} for key, e in batch.items()])
    if connection.execute(select(func.count()).select_from(learnt)).scalar_one() > MOST_LESSONS:
        live_first = (learnt.c.expires < time.time(), learnt.c.written.desc())
        surplus = select(learnt.c.key).order_by(*live_first).offset(MOST_LESSONS)
        connection.execute(learnt.delete().where(learnt.c.key.in_(surplus)))


def _read(connection: Connection, seen: int) -> tuple[int, list[tuple[bytes, Lesson]]]:
    revision, since = revisions_since(connection, REVISION, seen)
    if since is None:
        return seen, []
    rows = connection.execute(select(learnt).where(learnt.c.revision > since).order_by(learnt.c.written))
    return revision, [(row.key, Lesson(row.written, row.value, row.expires)) for row in rows]
