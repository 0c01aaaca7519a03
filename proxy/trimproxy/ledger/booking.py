"""Writes a batch of calls, and adds them to every total, in the caller's transaction.

Each worker writes once a second, so a turn can reach the store before the one that it continues. A call whose place
is in doubt is therefore **held** in the store until every worker has had time to write. Held calls are then booked in
their true order.
"""

import math
import time
from collections import defaultdict
from itertools import count
from operator import attrgetter

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, func, select

from trimproxy.ledger.linking import KnownHistory, Linker
from trimproxy.ledger.priced_call import PricedCall
from trimproxy.ledger.savings import tally_of
from trimproxy.store import schema, statements
from trimproxy.store.schema import Tally, held
from trimproxy.store.statements import BulkUpsert, Values

LOCK = int.from_bytes(b"trimledg")
MINUTE, HOUR, DAY = SPANS = 60, 3600, 86_400

HOLD_SECONDS = 2.5
RELEASE_AT_ONCE = 2000

_BATCHES = select(held.c.id, held.c.due, held.c.oldest, held.c.newest, held.c.size).order_by(held.c.newest)
_DECODER = msgspec.msgpack.Decoder(list[PricedCall])


def _if_larger(compared: str, taken: str, sign: str = ">") -> str:
    return f"CASE WHEN excluded.{compared} {sign} old.{compared} THEN excluded.{taken} ELSE old.{taken} END"


_ADD = {name: f"old.{name} + excluded.{name}" for name in Tally._fields}
_CALLS = BulkUpsert(schema.calls)
_PERIODS = BulkUpsert(schema.periods, _ADD)
_USER_DAYS = BulkUpsert(schema.user_days, _ADD)
_HISTORIES = BulkUpsert(schema.histories, {name: f"excluded.{name}" for name in KnownHistory.__struct_fields__[1:]})
_RECEIPTS = BulkUpsert(schema.receipts, {"batch": "excluded.batch", "at": "excluded.at"})
_CONVERSATIONS = BulkUpsert(
    schema.conversations,
    {
        # The model is that of the largest request, so it is not the small one that writes titles.
        "model": _if_larger("peak_tokens", "model"),
        "peak_tokens": _if_larger("peak_tokens", "peak_tokens"),
        "first_at": _if_larger("first_at", "first_at", "<"),
        "last_at": _if_larger("last_at", "last_at"),
        **_ADD,
    },
)
_LAST_ID = select(func.max(schema.conversations.c.id))


def book_once(connection: Connection, calls: list[PricedCall], writer: int, batch: int, *, again: bool) -> None:
    """Books a batch, unless the store has it already. `again` says that an earlier attempt may have succeeded."""
    if again:
        statements.take_turn(connection, LOCK)
        if any(row[1] == batch for row in statements.fetch(connection, schema.receipts, [writer])):
            return
    book(connection, calls)
    _RECEIPTS.write(connection, [(writer, batch, time.time())])


def book(connection: Connection, calls: list[PricedCall]) -> None:
    """Books the calls, or holds them, and books the held ones that are due."""
    statements.take_turn(connection, LOCK)
    now = time.time()
    released, until = _release(connection, now)
    calls = sorted(released + calls, key=attrgetter("at"))
    known = {row[0]: KnownHistory(*row) for row in statements.fetch(connection, schema.histories, _keys(calls, until))}
    linker = Linker(known, count((connection.scalar(_LAST_ID) or 0) + 1).__next__)
    doubtful: list[PricedCall] = []
    booked: list[tuple[int, PricedCall, Tally]] = []
    for call in calls:
        if call.at <= until or linker.is_sure(call):
            conversation, new, previous = linker.link(call)
            booked.append((conversation, call, tally_of(call, new, previous)))
        else:
            doubtful.append(call)
    _hold(connection, doubtful, now + HOLD_SECONDS)
    _HISTORIES.write(connection, sorted(map(astuple, linker.changed.values())))
    _CALLS.write(connection, [_call_row(*each) for each in booked])
    _CONVERSATIONS.write(connection, _conversation_rows(booked))
    _add_to_periods(connection, booked)


def _keys(calls: list[PricedCall], until: float) -> set[int]:
    keys = {call.own for call in calls}
    for call in calls:
        keys.update(call.earlier if call.at <= until else call.earlier[:1])
        if call.session_key is not None:
            keys.add(call.session_key)
    return keys


def _call_row(conversation: int, call: PricedCall, tally: Tally) -> Values:
    names = call.tenant, call.user, call.api, call.model, call.summary
    figures = call.status, call.budget, call.dropped, call.fixed_tokens
    return (call.id, call.at, call.seconds, conversation, *names, *figures, *tally)


def _conversation_rows(booked: list[tuple[int, PricedCall, Tally]]) -> list[Values]:
    groups: dict[int, list[tuple[PricedCall, Tally]]] = defaultdict(list)
    for conversation, call, tally in booked:
        groups[conversation].append((call, tally))
    rows = []
    for conversation, group in sorted(groups.items()):
        first, last = group[0][0], group[-1][0]
        largest, peak = max(group, key=lambda pair: pair[1].tokens_before)
        names = first.tenant, first.user, first.session, largest.model
        total = _sum([tally for _, tally in group])
        rows.append((conversation, *names, first.at, last.at, peak.tokens_before, *total))
    return rows


def _add_to_periods(connection: Connection, booked: list[tuple[int, PricedCall, Tally]]) -> None:
    periods: dict[Values, list[Values]] = defaultdict(list)
    user_days: dict[Values, list[Values]] = defaultdict(list)
    for _, call, tally in booked:
        at = int(call.at)
        for span in SPANS:
            periods[span, at - at % span, call.model].append(tally)
        user_days[at - at % DAY, call.tenant, call.user].append(tally)
    for writer, groups in ((_PERIODS, periods), (_USER_DAYS, user_days)):
        writer.write(connection, [(*key, *_sum(tallies)) for key, tallies in groups.items()])


def _sum(tallies: list[Values]) -> Values:
    return tallies[0] if len(tallies) == 1 else tuple(map(sum, zip(*tallies, strict=True)))


def _hold(connection: Connection, calls: list[PricedCall], due: float) -> None:
    """Keeps calls, given in the order of time, until they are due."""
    if calls:
        times = {"due": due, "oldest": calls[0].at, "newest": calls[-1].at}
        connection.execute(held.insert(), {**times, "size": len(calls), "entries": msgspec.msgpack.encode(calls)})


def _release(connection: Connection, now: float) -> tuple[list[PricedCall], float]:
    """Takes out the held calls that have waited long enough, and all that are older than those.

    It also returns the time up to which it took them.
    """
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
            _hold(connection, [call for call in calls if call.at > until], due)
    return released, until


def due_times(connection: Connection) -> tuple[float, float] | None:
    """Returns the times at which the first and the last of the held calls can be booked."""
    first, last = connection.execute(select(func.min(held.c.due), func.max(held.c.due))).one()
    return None if first is None else (first, last)
