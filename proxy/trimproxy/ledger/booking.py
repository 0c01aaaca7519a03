"""Writes a batch of calls, and adds them to every total, in the caller's transaction."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from operator import attrgetter

from msgspec.structs import astuple
from sqlalchemy import Connection, func, select

from trimproxy.ledger import holding
from trimproxy.ledger.linking import KnownHistory, Linker
from trimproxy.ledger.priced_call import PricedCall
from trimproxy.ledger.savings import tally_of
from trimproxy.store import bulk
from trimproxy.store import ledger_tables as tables
from trimproxy.store.bulk import Upsert, Values
from trimproxy.store.ledger_tables import Tally

LOCK = int.from_bytes(b"trimledg")
MINUTE, HOUR, DAY = SPANS = 60, 3600, 86_400


def _if_larger(compared: str, taken: str, sign: str = ">") -> str:
    return f"CASE WHEN excluded.{compared} {sign} old.{compared} THEN excluded.{taken} ELSE old.{taken} END"


_ADD = {name: f"old.{name} + excluded.{name}" for name in Tally._fields}
_CALLS = Upsert(tables.calls)
_PERIODS = Upsert(tables.periods, _ADD)
_USER_DAYS = Upsert(tables.user_days, _ADD)
_HISTORIES = Upsert(tables.histories, {name: f"excluded.{name}" for name in KnownHistory.__struct_fields__[1:]})
_RECEIPTS = Upsert(tables.receipts, {"batch": "excluded.batch", "at": "excluded.at"})
_CONVERSATIONS = Upsert(
    tables.conversations,
    {
        "model": _if_larger("peak_tokens", "model"),  # not the small one that writes titles
        "peak_tokens": _if_larger("peak_tokens", "peak_tokens"),
        "first_at": _if_larger("first_at", "first_at", "<"),
        "last_at": _if_larger("last_at", "last_at"),
        **_ADD,
    },
)
_LAST_ID = select(func.max(tables.conversations.c.id))


def book_once(connection: Connection, calls: list[PricedCall], writer: int, batch: int, *, again: bool) -> None:
    """Books a batch, unless the store has it already. `again` says that an earlier attempt may have succeeded."""
    if again:
        bulk.take_turn(connection, LOCK)
        if any(row[1] == batch for row in bulk.fetch(connection, tables.receipts, [writer])):
            return
    book(connection, calls)
    _RECEIPTS.write(connection, [(writer, batch, time.time())])


def book(connection: Connection, calls: list[PricedCall]) -> None:
    """Books the calls, or holds them, and books the held ones that are due."""
    bulk.take_turn(connection, LOCK)
    now = time.time()
    released, until = holding.release(connection, now)
    calls = sorted(released + calls, key=attrgetter("at"))
    known = {row[0]: KnownHistory(*row) for row in bulk.fetch(connection, tables.histories, _keys(calls, until))}
    linker = Linker(known, _new_ids(connection).__next__)
    doubtful: list[PricedCall] = []
    booked: list[tuple[int, PricedCall, Tally]] = []
    for call in calls:
        if call.at <= until or linker.is_sure(call):
            conversation, new, previous = linker.link(call)
            booked.append((conversation, call, tally_of(call, new, previous)))
        else:
            doubtful.append(call)
    holding.hold(connection, doubtful, now + holding.HOLD_SECONDS)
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


def _new_ids(connection: Connection) -> Iterator[int]:
    yield from count((connection.scalar(_LAST_ID) or 0) + 1)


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
    minutes: dict[Values, list[Values]] = defaultdict(list)
    user_days: dict[Values, list[Values]] = defaultdict(list)
    for _, call, tally in booked:
        at = int(call.at)
        minutes[at - at % MINUTE, call.model].append(tally)
        user_days[at - at % DAY, call.tenant, call.user].append(tally)
    periods: dict[Values, list[Values]] = defaultdict(list)
    for (start, model), tallies in minutes.items():
        total = _sum(tallies)
        for span in SPANS:
            periods[span, start - start % span, model].append(total)
    for writer, groups in ((_PERIODS, periods), (_USER_DAYS, user_days)):
        writer.write(connection, [(*key, *_sum(tallies)) for key, tallies in groups.items()])


def _sum(tallies: list[Values]) -> Values:
    return tallies[0] if len(tallies) == 1 else tuple(map(sum, zip(*tallies, strict=True)))
