"""Takes records from the server, and writes them in batches, off the request path."""

import asyncio
import logging
import secrets
import time
from collections import deque
from contextlib import suppress
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection, select

from trimproxy.ledger import booking, expiry, holding, prices
from trimproxy.ledger.names import LONGEST_NAME, shortened
from trimproxy.ledger.priced_call import priced
from trimproxy.ledger.record import Record
from trimproxy.store import ledger_tables
from trimproxy.store.database import Rejected, Store, StoreDown

log = logging.getLogger("trimproxy.ledger")

MOST_QUEUED = 100_000  # under a kilobyte each, or three with the longest names
BATCH = 2000
WRITE_SECONDS = 10.0


class Ledger:
    """One worker's queue of records. Use it from the event loop; only `warm` is for a thread."""

    def __init__(self, store: Store, days: int) -> None:
        self._store, self._days = store, days
        self._queue: deque[Record] = deque()
        self._unconfirmed: list[Record] = []
        self._writer = secrets.randbits(63)
        self._batch = 0
        self._lost = 0
        self._is_warm = False
        self._flushing = asyncio.Lock()

    @property
    def is_recording(self) -> bool:
        return self._days > 0

    def warm(self) -> None:
        if self._days:
            prices.load()
        self._is_warm = True

    async def may_hold_schema_1(self) -> bool:
        """Says whether a new call may continue a conversation that was recorded under schema 1."""
        calls = ledger_tables.calls.c
        oldest_id = select(calls.id).order_by(calls.at).limit(1)
        try:  # Its calls are the oldest, and have no id.
            return self.is_recording and await self._store.run(lambda connection: connection.scalar(oldest_id)) == ""
        except StoreDown:
            return True

    def record(self, record: Record) -> None:
        if not self._days:
            return
        if len(self._queue) >= MOST_QUEUED:
            if not self._lost:
                log.warning("The ledger's queue is full. Requests go unrecorded until the store takes writes again.")
            self._lost += 1
            return
        if len(record.user or "") > LONGEST_NAME or len(record.session or "") > LONGEST_NAME:
            record = replace(record, user=shortened(record.user or ""), session=shortened(record.session or ""))
        self._queue.append(record)

    async def flush(self) -> None:
        """Writes all that was recorded so far. What a store that is down misses waits for the next flush."""
        async with self._flushing:
            with suppress(StoreDown):  # the store logs it
                if self._unconfirmed:
                    await self._write(again=True)
                for left in range(len(self._queue), 0, -BATCH):
                    self._unconfirmed = [self._queue.popleft() for _ in range(min(left, BATCH))]
                    self._batch += 1
                    await self._write(again=False)
                if self._lost:
                    log.warning("The ledger missed %d calls while its queue was full.", self._lost)
                    self._lost = 0

    async def expire(self) -> None:
        now = time.time()
        with suppress(StoreDown):
            await catch_up(self._store, wait=False)
            await expiry.expire(self._store, now - min(self._days * booking.DAY, now), now)

    async def _write(self, *, again: bool) -> None:
        records, batch = self._unconfirmed, self._batch

        def work(connection: Connection) -> None:
            booking.book_once(connection, list(map(priced, records)), self._writer, batch, again=again)

        try:
            if not self._is_warm:  # or prices would load while the store is locked
                await asyncio.to_thread(self.warm)
            await self._store.run(work, write=True, timeout=WRITE_SECONDS)
        except Exception as error:
            if isinstance(error, StoreDown) and not isinstance(error, Rejected):
                raise
            # It would fail again, and hold up all that follows.
            log.exception("The ledger could not write %d calls, and has dropped them.", len(records))
        self._unconfirmed = []


async def catch_up(store: Store, *, wait: bool) -> bool:
    """Books the held calls that are due; with `wait`, all that are held now. Returns whether some are left."""
    until = time.time()
    due = await store.run(holding.due_times, timeout=WRITE_SECONDS)
    if due and wait:
        await asyncio.sleep(min(due[1] - until, holding.HOLD_SECONDS) + 0.01)
        until = time.time()
    with suppress(StoreDown):  # a store that takes no writes can still be read
        while due and due[0] <= until:
            await store.run(partial(booking.book, calls=[]), write=True, timeout=WRITE_SECONDS)
            due = await store.run(holding.due_times, timeout=WRITE_SECONDS)
    return due is not None
