"""The ledger's reports. They read totals that were kept as calls came in, so their time hardly grows with the calls."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any, Literal

from sqlalchemy import BigInteger, ColumnElement, Connection, FromClause, Select, cast, func, select, union_all

from trimproxy.ledger.booking import DAY, HOUR, MINUTE
from trimproxy.store import ledger_tables as tables
from trimproxy.store.ledger_tables import Tally

Json = dict[str, Any]
Order = Literal["cost", "recent"]

SAMPLE = 10_000  # the median and the 95th percentile are those of this many conversations, the most recent
RUNAWAY = 20  # times the median
_DOLLARS = [name for name in Tally._fields if name.endswith("_usd")]
_OPTIONAL = ("user", "session", "summary", "budget")


def period(seconds: float | None, now: float, *, whole_days: bool = False) -> tuple[int, int]:
    """The start of the last `seconds` (None: all), moved back to a whole minute, hour or UTC day; and which."""
    if seconds is None or seconds >= now:
        return 0, DAY
    span = DAY if whole_days or seconds > 7 * DAY else HOUR if seconds > 6 * HOUR else MINUTE
    return int((now - seconds) // span * span), span


def total(connection: Connection, since: int, span: int) -> Json:
    return _shown(connection.execute(_periods(since, span)).mappings().one())


def first_at(connection: Connection, since: int) -> float | None:
    first: float | None = connection.scalar(select(func.min(tables.calls.c.at)).where(tables.calls.c.at >= since))
    return first


def by_period(connection: Connection, since: int, span: int) -> list[Json]:
    start = tables.periods.c.start
    return list(_rows(connection, _periods(since, span, start).order_by(start)))


def by_model(connection: Connection, since: int, span: int, limit: int | None, offset: int = 0) -> list[Json]:
    query = _periods(since, span, tables.periods.c.model)
    return list(_rows(connection, _costliest(query, "model").limit(limit).offset(offset)))


def by_user(connection: Connection, since: int, limit: int | None, offset: int = 0) -> list[Json]:
    """Whole days from their totals, and the rest call by call."""
    days, calls, midnight = tables.user_days, tables.calls, math.ceil(since / DAY) * DAY
    earlier_that_day = select(calls.c.at).where(calls.c.at >= midnight - DAY, calls.c.at < since).limit(1)
    if since < midnight and connection.scalar(earlier_that_day) is None:
        midnight -= DAY  # the day's total is all within the period
    names = ("tenant", "user", *Tally._fields)
    both = union_all(
        select(*days.c[names]).where(days.c.start >= midnight),
        select(*calls.c[names]).where(calls.c.at >= since, calls.c.at < midnight),
    ).subquery()
    query = _costliest(_sums(both, both.c.tenant, both.c.user), "tenant", "user")
    return list(_rows(connection, query.limit(limit).offset(offset)))


def spread(connection: Connection, since: int) -> Json:
    """What a conversation usually takes."""
    c = tables.conversations.c
    query = select(c.cost_usd, c.input_tokens + c.output_tokens, c.unpriced).where(c.last_at >= since)
    rows = connection.execute(query.order_by(c.last_at.desc()).limit(SAMPLE)).all()
    costs = sorted([cost for cost, tokens, unpriced in rows if tokens and not unpriced])
    sizes = sorted([tokens for _, tokens, _ in rows if tokens])
    return {
        "sample": len(rows),
        "median_usd": median(costs) if costs else None,
        "p95_usd": _p95(costs),
        "median_tokens": median(sizes) if sizes else None,
        "p95_tokens": _p95(sizes),
    }


def conversations(
    connection: Connection, since: int, usual: Json, order: Order, limit: int | None, offset: int = 0
) -> Iterator[Json]:
    """Those with a call since then, each with its figures from its very start. `usual` is their `spread`."""
    c = tables.conversations.c
    # Adding 0 rules an index out. Few are found by time and then sorted; of many, the costliest are soon met.
    at, cost = (c.last_at, c.cost_usd + 0) if usual["sample"] < SAMPLE else (c.last_at + 0, c.cost_usd)
    if order == "recent":
        query = select(*c).where(c.last_at >= since).order_by(c.last_at.desc(), c.id.desc())
    else:
        query = select(*c).where(at >= since).order_by(cost.desc(), c.input_tokens.desc(), c.id.desc())
    for row in _rows(connection, query.limit(limit).offset(offset), stream=limit is None):
        del row["conversations"]
        yield row | {"runaway": _is_runaway(row, usual)}


def calls_of(connection: Connection, conversation: int, limit: int, offset: int) -> list[Json]:
    """Newest first."""
    c = tables.calls.c
    query = select(*c).where(c.conversation == conversation).order_by(c.at.desc())
    return list(_rows(connection, query.limit(limit).offset(offset)))


def sawtooth(connection: Connection, conversation: int, limit: int) -> list[tuple[int, ...]]:
    """Tokens before, tokens after and whether the cut moved, for the latest served requests, oldest first."""
    c = tables.calls.c
    query = select(c.tokens_before, c.tokens_after, c.cuts).where(c.conversation == conversation)
    return [tuple(row) for row in connection.execute(query.order_by(c.at.desc()).limit(limit)) if row[0]][::-1]


def calls(connection: Connection, since: int, limit: int | None) -> Iterator[Json]:
    """Newest first, read as they are asked for."""
    c = tables.calls.c
    query = select(*c).where(c.at >= since).order_by(c.at.desc()).limit(limit)
    return _rows(connection, query, stream=True)


def _periods(since: int, span: int, *groups: ColumnElement[Any]) -> Select[Any]:
    return _sums(tables.periods, *groups).where(tables.periods.c.span == span, tables.periods.c.start >= since)


def _sums(source: FromClause, *groups: ColumnElement[Any]) -> Select[Any]:
    sums = ((name, func.coalesce(func.sum(source.c[name]), 0)) for name in Tally._fields)
    labelled = [(sum_ if name in _DOLLARS else cast(sum_, BigInteger)).label(name) for name, sum_ in sums]
    return select(*groups, *labelled).group_by(*groups)


def _costliest(query: Select[Any], *ties: str) -> Select[Any]:
    c = query.selected_columns
    return query.order_by(c.cost_usd.desc(), c.input_tokens.desc(), *(c[name] for name in ties))


def _rows(connection: Connection, query: Select[Any], *, stream: bool = False) -> Iterator[Json]:
    result = connection.execute(query.execution_options(yield_per=1000) if stream else query)
    names = list(map(str, result.keys()))
    return (_shown(zip(names, row, strict=True)) for row in result)


def _shown(values: Mapping[Any, Any] | Iterable[tuple[str, Any]]) -> Json:
    """Dollars are those of the priced calls, and None where all that cost anything are unpriced."""
    row = dict(values)
    unknown = row["unpriced"] and not row["cost_usd"]
    for name in _DOLLARS:
        row[name] = None if unknown else round(row[name], 12) + 0.0
    for name in _OPTIONAL:
        if name in row:
            row[name] = row[name] or None
    return row


def _p95(ordered: Sequence[float]) -> float | None:
    return ordered[math.ceil(0.95 * len(ordered)) - 1] if ordered else None


def _is_runaway(row: Json, usual: Json) -> bool:
    """By cost where there is one to compare, or else by tokens."""
    if row["cost_usd"] and usual["median_usd"]:
        return bool(row["cost_usd"] >= RUNAWAY * usual["median_usd"])
    return bool(row["input_tokens"] + row["output_tokens"] >= RUNAWAY * (usual["median_tokens"] or math.inf))
