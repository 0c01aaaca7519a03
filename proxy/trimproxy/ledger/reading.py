"""The ledger's reports. They read totals that were kept as calls came in, so their time hardly grows with the calls."""

import math
import re
from collections.abc import Iterator
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, FromClause, Select, cast, func, select, union_all

from trimproxy.json_values import Json
from trimproxy.ledger.booking import DAY, HOUR, MINUTE
from trimproxy.store import schema
from trimproxy.store.schema import Tally

UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


LATEST_CALLS = 10_000  # The calls have no index by model, so a search for one stops after this many.

_DOLLARS = [name for name in Tally._fields if name.endswith("_usd")]
_OPTIONAL = ("user", "session", "summary", "budget", "id")  # Where a row has none of these, "" or 0 is stored.


def seconds_in(text: str) -> int | None:
    """Reads a length of time as people type it, and `all` as None. Raises ValueError."""
    text = text.strip().lower()
    if text == "all":
        return None
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8}) ?([mhdw])", text)):
        raise ValueError("Give a whole number of minutes, hours, days or weeks, such as 30m, 24h, 7d or 2w; or all.")
    return int(match[1]) * UNITS[match[2]]


def period(seconds: float | None, now: float, *, whole_days: bool = False) -> tuple[int, int]:
    """Returns the start of the last `seconds`, and the span of the totals that cover them.

    The start is moved back to a whole minute, hour or UTC day, and the span is that unit in seconds. None stands for
    all time.
    """
    if seconds is None or seconds >= now:
        return 0, DAY
    span = DAY if whole_days or seconds > 7 * DAY else HOUR if seconds > 6 * HOUR else MINUTE
    return int((now - seconds) // span * span), span


def total(connection: Connection, since: int, span: int) -> Json:
    return next(rows_of(connection, _periods(since, span)))


def first_at(connection: Connection, since: int) -> float | None:
    first: float | None = connection.scalar(select(func.min(schema.calls.c.at)).where(schema.calls.c.at >= since))
    return first


def latest_tenant(connection: Connection, model: str, api: str) -> str | None:
    """Finds the last tenant that this model answered on this API, among the latest calls."""
    latest = select(schema.calls).order_by(schema.calls.c.at.desc()).limit(LATEST_CALLS).subquery().c
    query = select(latest.tenant).where(latest.model == model, latest.api == api, latest.tokens_before > 0)
    tenant: str | None = connection.scalar(query.order_by(latest.at.desc()).limit(1))
    return tenant


def by_period(connection: Connection, since: int, span: int) -> list[Json]:
    start = schema.periods.c.start
    return list(rows_of(connection, _periods(since, span, start).order_by(start)))


def by_model(connection: Connection, since: int, span: int, limit: int | None, offset: int = 0) -> list[Json]:
    query = _periods(since, span, schema.periods.c.model)
    return list(rows_of(connection, _costliest(query, "model").limit(limit).offset(offset)))


def shadow_models(connection: Connection, since: int, span: int, limit: int | None) -> list[Json]:
    """Returns the rows of `by_model` for the models that had requests in shadow mode."""
    query = _periods(since, span, schema.periods.c.model).having(func.sum(schema.periods.c.shadowed) > 0)
    return list(rows_of(connection, _costliest(query, "model").limit(limit)))


def by_user(connection: Connection, since: int, limit: int | None, offset: int = 0) -> list[Json]:
    """Returns each user's sums, the costliest first.

    Whole days are read from their totals, and the rest of the period is added up call by call.
    """
    days, calls, midnight = schema.user_days, schema.calls, math.ceil(since / DAY) * DAY
    earlier_that_day = select(calls.c.at).where(calls.c.at >= midnight - DAY, calls.c.at < since).limit(1)
    if since < midnight and connection.scalar(earlier_that_day) is None:
        midnight -= DAY  # The day's total is all within the period.
    names = ("tenant", "user", *Tally._fields)
    both = union_all(
        select(*days.c[names]).where(days.c.start >= midnight),
        select(*calls.c[names]).where(calls.c.at >= since, calls.c.at < midnight),
    ).subquery()
    query = _costliest(sums(both, both.c.tenant, both.c.user), "tenant", "user")
    return list(rows_of(connection, query.limit(limit).offset(offset)))


def calls(connection: Connection, since: int, limit: int | None) -> Iterator[Json]:
    """Yields the calls since then, newest first. They are read from the store as they are asked for."""
    c = schema.calls.c
    query = select(*c).where(c.at >= since).order_by(c.at.desc()).limit(limit)
    return rows_of(connection, query, stream=True)


def _periods(since: int, span: int, *groups: ColumnElement[Any]) -> Select[Any]:
    return sums(schema.periods, *groups).where(schema.periods.c.span == span, schema.periods.c.start >= since)


def sums(source: FromClause, *groups: ColumnElement[Any]) -> Select[Any]:
    summed = ((name, func.coalesce(func.sum(source.c[name]), 0)) for name in Tally._fields)
    labelled = [(sum_ if name in _DOLLARS else cast(sum_, BigInteger)).label(name) for name, sum_ in summed]
    return select(*groups, *labelled).group_by(*groups)


def _costliest(query: Select[Any], *ties: str) -> Select[Any]:
    c = query.selected_columns
    return query.order_by(c.cost_usd.desc(), c.input_tokens.desc(), *(c[name] for name in ties))


def rows_of(connection: Connection, query: Select[Any], *, stream: bool = False) -> Iterator[Json]:
    result = connection.execute(query.execution_options(yield_per=1000) if stream else query)
    names = list(map(str, result.keys()))
    return (_shown(dict(zip(names, row, strict=True))) for row in result)


def _shown(row: Json) -> Json:
    """Returns a row as reports give it.

    Its dollars are those of its priced calls, or None if it has only calls with no known price.
    """
    unknown = row["unpriced"] and not row["cost_usd"]
    for name in _DOLLARS:
        row[name] = None if unknown else round(row[name], 12) + 0.0
    for name in _OPTIONAL:
        if name in row:
            row[name] = row[name] or None
    return row
