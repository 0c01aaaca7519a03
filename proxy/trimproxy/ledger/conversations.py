"""The reports on conversations: which cost most in a period, what is usual, and one conversation's calls."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, and_, false, or_, select

from trimproxy.json_values import Json
from trimproxy.ledger.reading import rows_of, sums
from trimproxy.store import schema
from trimproxy.store.schema import Tally

Order = Literal["cost", "recent"]

SAMPLE = 10_000  # The median and the 95th percentile are taken over this many of the latest conversations.
RUNAWAY = 20  # A conversation is a runaway once it has taken this many times the median.

_conversation, _call = schema.conversations.c, schema.calls.c


def spread(connection: Connection, since: int) -> Json:
    """Says what a whole conversation usually takes, among those with a call since then."""
    c = _conversation
    query = select(c.cost_usd, c.input_tokens + c.output_tokens, c.unpriced, c.estimated).where(c.last_at >= since)
    rows = connection.execute(query.order_by(c.last_at.desc()).limit(SAMPLE)).all()
    costs = sorted([cost for cost, tokens, unpriced, _ in rows if cost and not unpriced])
    sizes = sorted([tokens for _, tokens, _, _ in rows if tokens])
    return {
        "sample": len(rows),
        "estimated": sum([estimated for _, _, _, estimated in rows]),
        "median_usd": median(costs) if costs else None,
        "p95_usd": _p95(costs),
        "median_tokens": median(sizes) if sizes else None,
        "p95_tokens": _p95(sizes),
    }


def listed(
    connection: Connection, since: int, usual: Json, order: Order, limit: int | None, offset: int = 0
) -> Iterator[Json]:
    """Yields the conversations with a call since then, each with the sums of those calls.

    `usual` is what `spread` returned for the same period.
    """
    if order == "recent":
        c = _conversation
        query = select(*c).where(c.last_at >= since).order_by(c.last_at.desc(), c.id.desc())
        return iter(_within(connection, query.limit(limit).offset(offset), since, usual))
    most = None if limit is None else offset + limit
    return islice(_costliest(connection, since, usual, most), offset, most)


def one(connection: Connection, conversation: int) -> Json | None:
    """Returns a conversation with the sums of all its calls."""
    query = select(schema.conversations).where(_conversation.id == conversation)
    return next(rows_of(connection, query), None)


def calls_of(connection: Connection, conversation: int, limit: int, offset: int) -> list[Json]:
    """Returns a page of a conversation's calls, newest first."""
    query = select(schema.calls).where(_call.conversation == conversation).order_by(_call.at.desc())
    return list(rows_of(connection, query.limit(limit).offset(offset)))


def sawtooth(connection: Connection, conversation: int, limit: int) -> list[tuple[int, ...]]:
    """Returns the points of a conversation's chart: its latest answered requests, oldest first.

    Each has the tokens before, the tokens after and whether the cut moved. A shadow request shows what trimming would
    have done.
    """
    c = _call
    query = select(c.tokens_before, c.tokens_after - c.shadow_removed_tokens, c.cuts + c.shadow_cuts)
    latest = connection.execute(query.where(c.conversation == conversation).order_by(c.at.desc()).limit(limit))
    return [tuple(row) for row in latest if row.tokens_before][::-1]


def _costliest(connection: Connection, since: int, usual: Json, most: int | None) -> Iterator[Json]:
    """Yields the conversations of the period, the costliest first.

    The store sorts most of them by their stored cost. Two kinds rank otherwise, and are merged in.
    One that began before the period counts only its calls within it. A runaway with no price ranks by its tokens.
    """
    c = _conversation
    # Adding 0 to a column stops the store from using that column's index. If the period has few conversations, it is
    # quickest to find them by time and sort them. If it has many, it is quickest to read them in the order of cost.
    at, cost = (c.last_at, c.cost_usd + 0) if usual["sample"] < SAMPLE else (c.last_at + 0, c.cost_usd)
    began_earlier, unpriced_runaway = c.first_at < since, _unpriced_runaways(usual)
    in_order = select(*c).where(at >= since, ~began_earlier, ~unpriced_runaway)
    in_order = in_order.order_by(cost.desc(), c.input_tokens.desc(), c.id.desc())

    # A conversation's calls in the period cost no more than all its calls. So if even its whole cost is too low for
    # the page, those calls need not be summed.
    last_on_page = None if most is None else connection.execute(in_order.offset(most - 1).limit(1)).first()
    if last_on_page:
        could_rank = or_(
            c.cost_usd > last_on_page.cost_usd,
            and_(c.cost_usd == last_on_page.cost_usd, c.input_tokens >= last_on_page.input_tokens),
        )
        began_earlier &= could_rank
    others = _within(connection, select(*c).where(at >= since, began_earlier | unpriced_runaway), since, usual)

    def rank(row: Json) -> tuple[float, int, int]:
        dollars = row["cost_usd"] or 0
        if row["runaway"] and _lacks_a_price(row):  # Its tokens count at what a token usually costs.
            dollars = max(dollars, _tokens(row) * (usual["median_usd"] or 0) / usual["median_tokens"])
        return dollars, row["input_tokens"], row["id"]

    whole = (_judged(row, since, usual) for row in rows_of(connection, in_order.limit(most), stream=most is None))
    return heapq.merge(whole, sorted(others, key=rank, reverse=True), key=rank, reverse=True)


def _within(connection: Connection, query: Select[Any], since: int, usual: Json) -> list[Json]:
    """Returns the conversations that `query` finds.

    One that began before the period gets the sums of only its calls within it.
    """
    rows = {row["id"]: _judged(row, since, usual) for row in rows_of(connection, query)}
    found = query.subquery()
    earlier = select(found.c.id).where(found.c.first_at < since)
    if any(row["began_earlier"] for row in rows.values()):
        parts = sums(schema.calls, _call.conversation).where(_call.conversation.in_(earlier), _call.at >= since)
        for part in rows_of(connection, parts):
            if row := rows.get(part["conversation"]):
                row.update({name: part[name] for name in Tally._fields if name in row})
    return list(rows.values())


def _judged(row: Json, since: int, usual: Json) -> Json:
    """Adds whether a conversation began before the period, and whether the whole of it is a runaway."""
    del row["conversations"]
    by_cost = usual["median_usd"] and (row["cost_usd"] or 0) >= RUNAWAY * usual["median_usd"]
    by_tokens = usual["median_tokens"] and _tokens(row) >= RUNAWAY * usual["median_tokens"]
    can_compare_cost = usual["median_usd"] and not _lacks_a_price(row)
    is_runaway = by_cost if can_compare_cost else by_cost or by_tokens
    return row | {"began_earlier": row["first_at"] < since, "runaway": bool(is_runaway)}


def _unpriced_runaways(usual: Json) -> ColumnElement[bool]:
    if not usual["median_usd"]:  # With no prices to compare, the store's order is by tokens already.
        return false()
    c = _conversation
    is_large = c.input_tokens + c.output_tokens >= RUNAWAY * usual["median_tokens"]
    return and_(is_large, or_(c.unpriced > 0, c.cost_usd == 0))


def _lacks_a_price(row: Json) -> bool:
    return bool(row["unpriced"] or not row["cost_usd"])


def _tokens(row: Json) -> int:
    return int(row["input_tokens"] + row["output_tokens"])


def _p95(ordered: Sequence[float]) -> float | None:
    return ordered[math.ceil(0.95 * len(ordered)) - 1] if ordered else None
