"""Keeps the ledger up to date, off the request path: it writes new records in batches, and deletes expired ones."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace
from sqlalchemy import Column, Connection, Delete, select

from trimproxy.ledger import booking, prices
from trimproxy.ledger.booking import DAY, LOCK, MINUTE, SPANS
from trimproxy.ledger.priced_call import priced
from trimproxy.ledger.record import Record
from trimproxy.policy.names import LONGEST_NAME, shortened
from trimproxy.store import schema, statements
from trimproxy.store.database import Store
from trimproxy.store.errors import Rejected, StoreDown

T = TypeVar("T")
log = logging.getLogger("trimproxy.ledger")

MOST_QUEUED = 100_000  # Each takes under a kilobyte, or three with the longest names.
BATCH = 2000
WRITE_SECONDS = 10.0

ROWS_AT_ONCE = 2000
KEY_RANGES = 256
MINUTES_KEPT_SECONDS = 2 * DAY
STEP_SECONDS = 30.0


class Ledger:
    """One worker's queue of records. Use it from the event loop."""

    def __init__(self, store: Store, days: int) -> None:
        self._store, self._days = store, days
        self.is_recording = days > 0
        self._queue: deque[Record] = deque()
        self._unconfirmed: list[Record] = []
        self._writer = secrets.randbits(63)
        self._batch = 0
        self._lost = 0
        self._flushing = asyncio.Lock()

    def record(self, record: Record) -> None:
        if not self.is_recording:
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
        """Writes all that was recorded so far. If the store is down, the records wait for the next call."""
        async with self._flushing:
            with suppress(StoreDown):  # The store logs it.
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
            await _delete_before(self._store, now - min(self._days * DAY, now), now)

    async def _write(self, *, again: bool) -> None:
        records, batch = self._unconfirmed, self._batch

        def work(connection: Connection) -> None:
            booking.book_once(connection, list(map(priced, records)), self._writer, batch, again=again)

        try:
            await prices.load_in_thread()  # Otherwise the prices would load while the store is locked.
            await self._store.run(work, write=True, timeout=WRITE_SECONDS)
        except Exception as error:
            if isinstance(error, StoreDown) and not isinstance(error, Rejected):
                raise
            # The batch is not tried again, since it would fail again and hold up every later one.
            log.exception("The ledger could not write %d calls, and has dropped them.", len(records))
        self._unconfirmed = []


async def catch_up(store: Store, *, wait: bool) -> bool:
    """Books the held calls that are due; with `wait`, all that are held now. Returns whether some are left."""
    until = time.time()
    due = await store.run(booking.due_times, timeout=WRITE_SECONDS)
    if due and wait:
        await asyncio.sleep(min(due[1] - until, booking.HOLD_SECONDS) + 0.01)
        until = time.time()
    with suppress(StoreDown):  # A store that takes no writes can still be read.
        while due and due[0] <= until:
            await store.run(partial(booking.book, calls=[]), write=True, timeout=WRITE_SECONDS)
            due = await store.run(booking.due_times, timeout=WRITE_SECONDS)
    return due is not None


def read_ledger(location: str | None, read: Callable[[Connection], T]) -> T:
    """Opens the store for a command, books the calls that are still held, and reads. Raises SetupError."""
    with closing(Store(location or "")) as store:
        asyncio.run(catch_up(store, wait=True))
        return store.run_sync(read)


async def _delete_before(store: Store, cutoff: float, now: float) -> None:
    """Deletes in short transactions, so that other writers are never kept waiting long. Raises StoreDown."""
    for statement in _sweeps(cutoff, now):
        await store.run(partial(_delete, statement), write=True, timeout=STEP_SECONDS)
    expired = 0
    for column in (schema.calls.c.at, schema.conversations.c.last_at):
        while deleted := await store.run(partial(_delete_oldest, column, cutoff), write=True, timeout=STEP_SECONDS):
            expired += deleted
    if expired:  # Histories are swept by ranges of keys, because an index by time would cost every request a write.
        key, width = schema.histories.c.key, 2**64 // KEY_RANGES
        for low in range(-(2**63), 2**63, width):
            old = schema.histories.delete().where(key.between(low, low + width - 1), schema.histories.c.at < cutoff)
            await store.run(partial(_delete, old), write=True, timeout=STEP_SECONDS)


def _sweeps(cutoff: float, now: float) -> Iterator[Delete]:
    """Yields the deletions of old totals and receipts. A period is deleted only once the whole of it is past."""
    for span in SPANS:
        end = max(cutoff, now - MINUTES_KEPT_SECONDS) if span == MINUTE else cutoff
        yield schema.periods.delete().where(schema.periods.c.span == span, schema.periods.c.start <= int(end) - span)
    yield schema.user_days.delete().where(schema.user_days.c.start <= int(cutoff) - DAY)
    yield schema.receipts.delete().where(schema.receipts.c.at < cutoff)


def _delete_oldest(column: Column[Any], cutoff: float, connection: Connection) -> int:
    last = connection.scalar(select(column).where(column < cutoff).order_by(column).offset(ROWS_AT_ONCE).limit(1))
    return _delete(column.table.delete().where(column < cutoff if last is None else column <= last), connection)


def _delete(statement: Delete, connection: Connection) -> int:
    statements.take_turn(connection, LOCK)
    return connection.execute(statement).rowcount
