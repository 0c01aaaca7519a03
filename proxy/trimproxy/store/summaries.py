"""Summaries by the hash of what they summarise, and the leases by which replicas agree on who writes one."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection, bindparam, select

from trimproxy.store.database import Store
from trimproxy.store.errors import StoreDown
from trimproxy.store.schema import leases, summaries
from trimproxy.store.statements import upsert

LIFETIME = 30 * 86_400
USE_NOTED_EVERY = 3600  # This way, reading a summary is seldom a write.
KEYS_A_QUERY = 500
DELETES_A_TRANSACTION = 500

_STORED = select(summaries.c.key, summaries.c.used).where(summaries.c.key.in_(bindparam("keys")))
_TEXT = select(summaries.c.text).where(summaries.c.key == bindparam("key"))


class StoredSummaries:
    """The summaries and leases in a store. Any method may raise StoreDown."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holder = secrets.token_hex(8)

    async def latest(self, keys: Sequence[bytes]) -> tuple[int, str] | None:
        """Finds the last of `keys` that is stored, and returns its index and its text."""
        found = await self._store.run(lambda connection: _latest(connection, keys)) if keys else None
        if found is None:
            return None
        index, text, used = found
        if (now := time.time()) > used + USE_NOTED_EVERY:
            note = summaries.update().where(summaries.c.key == keys[index]).values(used=now)
            with suppress(StoreDown):
                await self._store.execute(note)
        return index, text

    async def put(self, key: bytes, text: str) -> str:
        """Stores a summary and ends any lease on it. Returns the first text that was stored under `key`."""

        def work(connection: Connection) -> str:
            connection.execute(leases.delete().where(leases.c.key == key))
            first = upsert(connection, summaries, "used").values(key=key, text=text, used=time.time())
            return str(connection.execute(first.returning(summaries.c.text)).scalar_one())

        return await self._store.run(work, write=True)

    async def claim(self, key: bytes, seconds: float) -> bool:
        """Tries to take the lease on a summary. If that fails, the summary is stored or on its way: ask `latest`."""

        def work(connection: Connection) -> bool:
            now = time.time()
            lease = {"key": key, "holder": self._holder, "expires": now + seconds}
            take = upsert(connection, leases, "holder", "expires", only_if=leases.c.expires <= now)
            if connection.scalar(take.values(lease).returning(leases.c.key)) is None:
                return False
            # The summary is looked for only now, in case its writer stored it and gave up the lease a moment ago.
            if connection.scalar(_TEXT, {"key": key}) is None:
                return True
            connection.execute(leases.delete().where(leases.c.key == key))
            return False

        return await self._store.run(work, write=True)

    async def renew(self, key: bytes, seconds: float) -> None:
        """Makes a lease last this long from now, unless it has ended or another replica has taken it."""
        own = leases.update().where(leases.c.key == key, leases.c.holder == self._holder)
        await self._store.execute(own.values(expires=time.time() + seconds))

    async def release(self, key: bytes) -> None:
        """Ends a lease early, unless it ran out and another replica has taken it."""
        await self._store.execute(leases.delete().where(leases.c.key == key, leases.c.holder == self._holder))

    async def expire(self) -> None:
        """Deletes unused summaries and old leases, in short transactions so that other writers get their turn."""
        while await self._store.run(_expire_some, write=True, timeout=30) == DELETES_A_TRANSACTION:
            pass


def _latest(connection: Connection, keys: Sequence[bytes]) -> tuple[int, str, float] | None:
    for end in range(len(keys), 0, -KEYS_A_QUERY):
        start = max(0, end - KEYS_A_QUERY)
        used = {row.key: row.used for row in connection.execute(_STORED, {"keys": list(keys[start:end])})}
        for index in reversed(range(start, end)):
            if keys[index] in used and (text := connection.scalar(_TEXT, {"key": keys[index]})) is not None:
                return index, text, used[keys[index]]
    return None


def _expire_some(connection: Connection) -> int:
    now = time.time()
    connection.execute(leases.delete().where(leases.c.expires < now))
    unused = summaries.c.used < now - LIFETIME - USE_NOTED_EVERY
    some = select(summaries.c.key).where(unused).limit(DELETES_A_TRANSACTION)
    return connection.execute(summaries.delete().where(unused, summaries.c.key.in_(some))).rowcount
