"""Deletes what is past its keep, in short transactions, so that other writers are never kept waiting long."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sqlalchemy import Column, Connection, Delete, select

from trimproxy.ledger.booking import DAY, LOCK, MINUTE, SPANS
from trimproxy.store import bulk
from trimproxy.store import ledger_tables as tables
from trimproxy.store.database import Store

ROWS_AT_ONCE = 2000
KEY_RANGES = 256
MINUTES_KEPT_SECONDS = 2 * DAY
STEP_SECONDS = 30.0


async def expire(store: Store, cutoff: float, now: float) -> None:
    """Raises StoreDown."""
    for statement in _sweeps(cutoff, now):
        await store.run(partial(_delete, statement), write=True, timeout=STEP_SECONDS)
    expired = 0
    for column in (tables.calls.c.at, tables.conversations.c.last_at):
        while deleted := await store.run(partial(_delete_oldest, column, cutoff), write=True, timeout=STEP_SECONDS):
            expired += deleted
    if expired:  # histories have no index by time, which every request would pay for
        key, width = tables.histories.c.key, 2**64 // KEY_RANGES
        for low in range(-(2**63), 2**63, width):
            old = tables.histories.delete().where(key.between(low, low + width - 1), tables.histories.c.at < cutoff)
            await store.run(partial(_delete, old), write=True, timeout=STEP_SECONDS)


def _sweeps(cutoff: float, now: float) -> Iterator[Delete]:
    """A period goes once the whole of it is past."""
    for span in SPANS:
        end = max(cutoff, now - MINUTES_KEPT_SECONDS) if span == MINUTE else cutoff
        yield tables.periods.delete().where(tables.periods.c.span == span, tables.periods.c.start <= int(end) - span)
    yield tables.user_days.delete().where(tables.user_days.c.start <= int(cutoff) - DAY)
    yield tables.receipts.delete().where(tables.receipts.c.at < cutoff)


def _delete_oldest(column: Column[Any], cutoff: float, connection: Connection) -> int:
    last = connection.scalar(select(column).where(column < cutoff).order_by(column).offset(ROWS_AT_ONCE).limit(1))
    return _delete(column.table.delete().where(column < cutoff if last is None else column <= last), connection)


def _delete(statement: Delete, connection: Connection) -> int:
    bulk.take_turn(connection, LOCK)
    return connection.execute(statement).rowcount
