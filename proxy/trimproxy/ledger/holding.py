"""Calls that wait in the store for an earlier turn.

Each worker writes once a second, so a turn can reach the store before the one that it continues. A call whose place
is in doubt is therefore held until every worker has had time to write, and held calls are booked in their true order.
"""

import math

import msgspec
from sqlalchemy import Connection, func, select

from trimproxy.ledger.entry import Entry
from trimproxy.store.ledger_tables import held

HOLD_SECONDS = 2.5
RELEASE_AT_ONCE = 2000

_BATCHES = select(held.c.id, held.c.due, held.c.oldest, held.c.newest, held.c.size).order_by(held.c.newest)
_DECODER = msgspec.msgpack.Decoder(list[Entry])


def hold(connection: Connection, entries: list[Entry], due: float) -> None:
    """`entries` are in the order of time."""
    if entries:
        times = {"due": due, "oldest": entries[0].at, "newest": entries[-1].at}
        connection.execute(held.insert(), {**times, "size": len(entries), "entries": msgspec.msgpack.encode(entries)})


def release(connection: Connection, now: float) -> tuple[list[Entry], float]:
    """Takes out calls that have waited long enough, and all older ones. Also gives the time up to which it took."""
    batches = connection.execute(_BATCHES).all()
    until, size = -math.inf, 0
    for batch in batches:
        if batch.due <= now and size < RELEASE_AT_ONCE:
            until, size = batch.newest, size + batch.size
    released: list[Entry] = []
    if ids := [batch.id for batch in batches if batch.oldest <= until]:
        taken = connection.execute(held.delete().where(held.c.id.in_(ids)).returning(held.c.due, held.c.entries))
        for due, packed in taken.all():
            entries = _DECODER.decode(packed)
            released += [entry for entry in entries if entry.at <= until]
            hold(connection, [entry for entry in entries if entry.at > until], due)
    return released, until


def due_times(connection: Connection) -> tuple[float, float] | None:
    """When the first and the last of the held calls can be booked."""
    first, last = connection.execute(select(func.min(held.c.due), func.max(held.c.due))).one()
    return None if first is None else (first, last)
