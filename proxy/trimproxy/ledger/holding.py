"""Calls that wait in the store for an earlier turn.

Each worker writes once a second, so a turn can reach the store before the one that it continues. A call whose place
is in doubt is therefore held until every worker has had time to write, and held calls are booked in their true order.
"""

import math

import msgspec
from sqlalchemy import Connection, func, select

from trimproxy.ledger.priced_call import PricedCall
from trimproxy.store.ledger_tables import held

HOLD_SECONDS = 2.5
RELEASE_AT_ONCE = 2000

_BATCHES = select(held.c.id, held.c.due, held.c.oldest, held.c.newest, held.c.size).order_by(held.c.newest)
_DECODER = msgspec.msgpack.Decoder(list[PricedCall])


def hold(connection: Connection, calls: list[PricedCall], due: float) -> None:
    """Keeps calls, given in the order of time, until they are due."""
    if calls:
        times = {"due": due, "oldest": calls[0].at, "newest": calls[-1].at}
        connection.execute(held.insert(), {**times, "size": len(calls), "entries": msgspec.msgpack.encode(calls)})


def release(connection: Connection, now: float) -> tuple[list[PricedCall], float]:
    """Takes out calls that have waited long enough, and all older ones. Also gives the time up to which it took."""
    batches = connection.execute(_BATCHES).all()
    until, size = -math.inf, 0
    for batch in batches:
        if batch.due <= now and size < RELEASE_AT_ONCE:
            until, size = batch.newest, size + batch.size
    released: list[PricedCall] = []
    if ids := [batch.id for batch in batches if batch.oldest <= until]:
        taken = connection.execute(held.delete().where(held.c.id.in_(ids)).returning(held.c.due, held.c.entries))
        for due, packed in taken.all():
            calls = _DECODER.decode(packed)
            released += [call for call in calls if call.at <= until]
            hold(connection, [call for call in calls if call.at > until], due)
    return released, until


def due_times(connection: Connection) -> tuple[float, float] | None:
    """When the first and the last of the held calls can be booked."""
    first, last = connection.execute(select(func.min(held.c.due), func.max(held.c.due))).one()
    return None if first is None else (first, last)
