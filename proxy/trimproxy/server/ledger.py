"""The ledger under /trim/api/. The server puts these routes behind the admin key."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.ledger import conversations, reading
from trimproxy.ledger.durations import seconds_in
from trimproxy.ledger.ledger import Ledger, catch_up
from trimproxy.ledger.reading import Json
from trimproxy.refusal import Refusal
from trimproxy.store.database import Store

READ_SECONDS = 30.0
MOST_ROWS = 1000
LARGEST_NUMBER = 10**18 - 1
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Query:
    """A request's parameters, checked."""

    def __init__(self, request: Request) -> None:
        given = {**request.query_params, **request.path_params}
        if unknown := given.keys() - {"last", "limit", "offset", "order", "points", "wait", *request.path_params}:
            raise Refusal(400, f"Unknown parameter {min(unknown)!r}. Use last, limit, offset, order, points or wait.")
        self.now = time.time()
        try:
            self.since, self.span = reading.period(seconds_in(given.get("last", "all")), self.now)
        except ValueError as error:
            raise Refusal(400, f"`last` is not a length of time. {error}") from None
        self.id = _number(given, "id", 0, 0, LARGEST_NUMBER)
        self.limit = _number(given, "limit", 100, 1, MOST_ROWS)
        self.offset = _number(given, "offset", 0, 0, LARGEST_NUMBER)
        self.points = _number(given, "points", 0, 0, 200)
        self.wait = bool(_number(given, "wait", 1, 0, 1))
        if given.get("order", "cost") not in ("cost", "recent"):
            raise Refusal(400, "`order` must be cost or recent.")
        self.order: conversations.Order = given.get("order", "cost")

    def page(self, found: Iterable[Json]) -> Json:
        """Makes a page of up to `limit` rows. One row more says that there are more."""
        rows = list(found)
        return {"data": rows[: self.limit], "has_more": len(rows) > self.limit}


def routes(store: Store, ledger: Ledger) -> list[Route]:
    async def endpoint(read: Callable[[Query, Connection], Json], request: Request) -> Response:
        query = Query(request)
        await ledger.flush()
        pending = await catch_up(store, wait=query.wait)
        answer = await store.run(partial(read, query), timeout=READ_SECONDS)
        return json_response(answer | {"pending": pending, "recording": ledger.is_recording})

    readers = {
        "overview": _overview,
        "conversations": _conversations,
        "conversations/{id}": _conversation,
        "users": _users,
    }
    return [Route(f"/trim/api/{path}", partial(endpoint, read), name=path) for path, read in readers.items()]


def json_response(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=HEADERS, media_type="application/json")


def _overview(query: Query, connection: Connection) -> Json:
    total = reading.total(connection, query.since, query.span)
    shadow_models = reading.shadow_models(connection, query.since, query.span, MOST_ROWS) if total["shadowed"] else []
    return {
        "since": query.since,
        "until": query.now,
        "span": query.span,
        "first_at": reading.first_at(connection, query.since),
        "total": total,
        "periods": reading.by_period(connection, query.since, query.span),
        "models": reading.by_model(connection, query.since, query.span, query.limit, query.offset),
        "shadow_models": shadow_models,
    }


def _conversations(query: Query, connection: Connection) -> Json:
    usual = conversations.spread(connection, query.since)
    rows = conversations.listed(connection, query.since, usual, query.order, query.limit + 1, query.offset)
    page = query.page(rows)
    for row in page["data"] if query.points else ():
        row["sawtooth"] = conversations.sawtooth(connection, row["id"], query.points)
    return page | usual


def _conversation(query: Query, connection: Connection) -> Json:
    calls = conversations.calls_of(connection, query.id, query.limit + 1, query.offset)
    if not calls or (whole := conversations.one(connection, query.id)) is None:
        raise Refusal(404, f"The ledger has no such calls of conversation {query.id}. They may have expired.")
    return query.page(calls) | {"conversation": whole}


def _users(query: Query, connection: Connection) -> Json:
    return query.page(reading.by_user(connection, query.since, query.limit + 1, query.offset))


def _number(given: dict[str, str], name: str, default: int, low: int, high: int) -> int:
    text = given.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) <= len(str(high)) and low <= int(text) <= high):
        raise Refusal(400, f"`{name}` must be a whole number from {low} to {high}.")
    return int(text)
