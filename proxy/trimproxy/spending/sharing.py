"""Passes today's spending between workers and replicas, and over a restart, through the store.

An account has one row a day for each worker that counted some of its spending. A worker writes its own totals, never
an increase, so a write that is repeated after a time-out changes nothing.
"""

import asyncio
import math
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection, func, select, tuple_

from trimproxy.spending.accounts import DAY_SECONDS, Account, Accounts, Spend
from trimproxy.store.database import REQUEST_SECONDS, Store
from trimproxy.store.errors import StoreDown
from trimproxy.store.schema import spending
from trimproxy.store.statements import add_to_counter, revisions_since, upsert

WRITES_A_TRANSACTION = 512
SLOW_SECONDS = 5.0  # A day's first read and its expiry may each cover many rows.

REVISION = "spending"  # Each write raises this counter, so that an idle worker reads one row.


class SpendingSharing:
    def __init__(self, accounts: Accounts, store: Store) -> None:
        self._accounts, self._store = accounts, store
        self._worker = secrets.randbits(63)
        self._revision, self._day_read = 0, 0
        self._syncing = asyncio.Lock()

    async def sync(self) -> None:
        """Writes what is new, and reads what others wrote. If the store is down, the next call makes up for it."""
        async with self._syncing:
            with suppress(StoreDown):
                for _ in range(math.ceil(len(self._accounts.unsaved) / WRITES_A_TRANSACTION)):
                    await self._save_some()
            with suppress(StoreDown):
                await self._read()

    async def expire(self) -> None:
        """Deletes the rows of past days. Yesterday's stay, for a replica whose clock is behind."""
        expired = spending.delete().where(spending.c.day < self._accounts.today() - DAY_SECONDS)
        with suppress(StoreDown):
            await self._store.execute(expired, SLOW_SECONDS)

    async def _save_some(self) -> None:
        day = self._accounts.today()
        unsaved, own = self._accounts.unsaved, self._accounts.own
        batch = [unsaved.pop() for _ in range(min(len(unsaved), WRITES_A_TRANSACTION))]
        if totals := {account: own[account] for account in batch}:
            try:
                await self._store.run(partial(_save, day=day, worker=self._worker, totals=totals), write=True)
            except StoreDown:
                unsaved.update(batch)
                raise

    async def _read(self) -> None:
        day = self._accounts.today()
        others, is_first = self._accounts.others, day != self._day_read
        read = partial(_read_others, day=day, worker=self._worker, seen=0 if is_first else self._revision)
        self._revision, news = await self._store.run(read, timeout=SLOW_SECONDS if is_first else REQUEST_SECONDS)
        self._day_read = day
        others.update(news)


def _save(connection: Connection, day: int, worker: int, totals: Mapping[Account, Spend]) -> None:
    shared = {"day": day, "worker": worker, "revision": add_to_counter(connection, REVISION, 1)}
    rows = [{**shared, **account._asdict(), "usd": own.usd, "tokens": own.tokens} for account, own in totals.items()]
    connection.execute(upsert(connection, spending, "usd", "tokens", "revision"), rows)


def _read_others(connection: Connection, day: int, worker: int, seen: int) -> tuple[int, dict[Account, Spend]]:
    """Returns the newest revision, and the other workers' sum for each account that they changed after `seen`."""
    revision, since = revisions_since(connection, REVISION, seen)
    if since is None:
        return seen, {}
    written = spending.alias("written")
    changed = select(written.c.tenant, written.c.user).where(
        written.c.day == day, written.c.revision > since, written.c.worker != worker
    )
    account = spending.c.tenant, spending.c.user
    sums = (
        select(*account, func.sum(spending.c.usd), func.sum(spending.c.tokens))
        .where(spending.c.day == day, spending.c.worker != worker, tuple_(*account).in_(changed))
        .group_by(*account)
    )
    rows = connection.execute(sums)
    return revision, {Account(tenant, user): Spend(usd, int(tokens)) for tenant, user, usd, tokens in rows}
