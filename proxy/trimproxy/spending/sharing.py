"""Passes today's spending between workers and replicas, and over a restart, through the store."""

import asyncio
import math
import secrets
from contextlib import suppress
from functools import partial

from trimproxy.spending.accounts import DAY_SECONDS, Accounts
from trimproxy.store import spending
from trimproxy.store.database import Store, StoreDown

WRITES_A_TRANSACTION = 512
SLOW_SECONDS = 5.0  # A day's first read and its expiry may each cover many rows.


class SpendingSharing:
    def __init__(self, accounts: Accounts, store: Store) -> None:
        self._accounts, self._store = accounts, store
        self._worker = secrets.randbits(63)
        self._revision, self._day_read = 0, 0
        self._syncing = asyncio.Lock()

    async def sync(self) -> None:
        """Writes what is new, and reads what others wrote. What a store that is down misses waits for the next."""
        async with self._syncing:
            with suppress(StoreDown):
                for _ in range(math.ceil(len(self._accounts.unsaved) / WRITES_A_TRANSACTION)):
                    await self._save_some()
            with suppress(StoreDown):
                await self._read()

    async def expire(self) -> None:
        """Keeps yesterday too, for a replica whose clock is behind."""
        delete = partial(spending.delete_before, day=self._accounts.today() - DAY_SECONDS)
        with suppress(StoreDown):
            await self._store.run(delete, write=True, timeout=SLOW_SECONDS)

    async def _save_some(self) -> None:
        day = self._accounts.today()
        unsaved, own = self._accounts.unsaved, self._accounts.own
        batch = [unsaved.pop() for _ in range(min(len(unsaved), WRITES_A_TRANSACTION))]
        if totals := {account: own[account] for account in batch}:
            try:
                await self._store.run(partial(spending.save, day=day, worker=self._worker, totals=totals), write=True)
            except StoreDown:
                unsaved.update(batch)
                raise

    async def _read(self) -> None:
        day = self._accounts.today()
        others, is_first = self._accounts.others, day != self._day_read
        read = partial(spending.read_others, day=day, worker=self._worker, seen=0 if is_first else self._revision)
        self._revision, news = await (
            self._store.run(read, timeout=SLOW_SECONDS) if is_first else self._store.run(read)
        )
        self._day_read = day
        others.update(news)
