"""Writes a batch of calls, and adds them to every total, in the caller's transaction."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from operator import attrgetter

from msgspec.structs import astuple
from sqlalchemy import Connection, func, select

from trimproxy.ledger import holding
from trimproxy.ledger.entry import Entry
from trimproxy.ledger.linking import History, Linker
from trimproxy.ledger.savings import tally_of
from trimproxy.store import bulk
from trimproxy.store import ledger_tables as tables
from trimproxy.store.bulk import Row, Writer
from trimproxy.store.ledger_tables import Tally

LOCK = int.from_bytes(b"trimledg")
MINUTE, HOUR, DAY = SPANS = 60, 3600, 86_400


def _if_larger(compared: str, taken: str, sign: str = ">") -> str:
    return f"CASE WHEN excluded.{compared} {sign} old.{compared} THEN excluded.{taken} ELSE old.{taken} END"


_ADD = {name: f"old.{name} + excluded.{name}" for name in Tally._fields}
_CALLS = Writer(tables.calls)
_PERIODS = Writer(tables.periods, _ADD)
_USER_DAYS = Writer(tables.user_days, _ADD)
_HISTORIES = Writer(tables.histories, {name: f"excluded.{name}" for name in History.__struct_fields__[1:]})
_RECEIPTS = Writer(tables.receipts, {"batch": "excluded.batch", "at": "excluded.at"})
_CONVERSATIONS = Writer(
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


def book_once(connection: Connection, entries: list[Entry], writer: int, batch: int, *, again: bool) -> None:
    """`again` says that an earlier attempt at this batch may have been committed."""
    if again:
        bulk.take_turn(connection, LOCK)
        if any(row[1] == batch for row in bulk.fetch(connection, tables.receipts, [writer])):
            return
    book(connection, entries)
    _RECEIPTS.write(connection, [(writer, batch, time.time())])


def book(connection: Connection, entries: list[Entry]) -> None:
    """Books the entries, or holds them, and books the held ones that are due."""
    bulk.take_turn(connection, LOCK)
    now = time.time()
    released, until = holding.release(connection, now)
    entries = sorted(released + entries, key=attrgetter("at"))
    known = {row[0]: History(*row) for row in bulk.fetch(connection, tables.histories, _keys(entries, until))}
    linker = Linker(known, _new_ids(connection).__next__)
    doubtful: list[Entry] = []
    booked: list[tuple[int, Entry, Tally]] = []
    for entry in entries:
        if entry.at <= until or linker.is_sure(entry):
            conversation, new, previous = linker.link(entry)
            booked.append((conversation, entry, tally_of(entry, new, previous)))
        else:
            doubtful.append(entry)
    holding.hold(connection, doubtful, now + holding.HOLD_SECONDS)
    _HISTORIES.write(connection, sorted(map(astuple, linker.changed.values())))
    _CALLS.write(connection, [_call(*call) for call in booked])
    _CONVERSATIONS.write(connection, _conversations(booked))
    _add_to_periods(connection, booked)


def _keys(entries: list[Entry], until: float) -> set[int]:
    keys = {entry.own for entry in entries}
    for entry in entries:
        keys.update(entry.earlier if entry.at <= until else entry.earlier[:1])
        if entry.session_key is not None:
            keys.add(entry.session_key)
    return keys


def _new_ids(connection: Connection) -> Iterator[int]:
    yield from count((connection.scalar(_LAST_ID) or 0) + 1)


def _call(conversation: int, e: Entry, tally: Tally) -> Row:
    names = e.tenant, e.user, e.api, e.model, e.summary
    return (e.at, e.seconds, conversation, *names, e.status, e.budget, e.dropped, *tally)


def _conversations(booked: list[tuple[int, Entry, Tally]]) -> list[Row]:
    groups: dict[int, list[tuple[Entry, Tally]]] = defaultdict(list)
    for conversation, entry, tally in booked:
        groups[conversation].append((entry, tally))
    rows = []
    for conversation, calls in sorted(groups.items()):
        first, last = calls[0][0], calls[-1][0]
        largest, peak = max(calls, key=lambda call: call[1].tokens_before)
        names = first.tenant, first.user, first.session, largest.model
        rows.append((conversation, *names, first.at, last.at, peak.tokens_before, *_sum([call[1] for call in calls])))
    return rows


def _add_to_periods(connection: Connection, booked: list[tuple[int, Entry, Tally]]) -> None:
    minutes: dict[Row, list[Row]] = defaultdict(list)
    user_days: dict[Row, list[Row]] = defaultdict(list)
    for _, entry, tally in booked:
        at = int(entry.at)
        minutes[at - at % MINUTE, entry.model].append(tally)
        user_days[at - at % DAY, entry.tenant, entry.user].append(tally)
    periods: dict[Row, list[Row]] = defaultdict(list)
    for (start, model), tallies in minutes.items():
        total = _sum(tallies)
        for span in SPANS:
            periods[span, start - start % span, model].append(total)
    for writer, groups in ((_PERIODS, periods), (_USER_DAYS, user_days)):
        writer.write(connection, [(*key, *_sum(tallies)) for key, tallies in groups.items()])


def _sum(tallies: list[Row]) -> Row:
    return tallies[0] if len(tallies) == 1 else tuple(map(sum, zip(*tallies, strict=True)))
