"""The figures under /trim/api/: the ledger's reports, advice on budgets, and today's spending against the caps."""

import asyncio
import heapq
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import blake2b
from pathlib import Path

import msgspec
from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response

from trimproxy.captures import folder
from trimproxy.json_values import Json
from trimproxy.ledger import conversations, reading
from trimproxy.ledger.advice import advise
from trimproxy.ledger.ledger import catch_up
from trimproxy.ledger.reading import seconds_in
from trimproxy.policy.names import client_in, storable, tenant_of_client
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import CaptureSettings, SpendingCap, SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.server.services import Services
from trimproxy.spending.accounts import DAY_SECONDS, Account, Accounts, Spend
from trimproxy.spending.gate import cap_of, limit_reached

READ_SECONDS = 30.0
MOST_ROWS = 1000
LARGEST_NUMBER = 10**18 - 1
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Query:
    """A request's parameters, checked. A route may name more, which it checks itself."""

    def __init__(self, request: Request, *more: str) -> None:
        given = {**request.query_params, **request.path_params}
        known = [*more, "last", "limit", "offset", "order", "points", "wait"]
        if unknown := given.keys() - {*known, *request.path_params}:
            raise Refusal(400, f"Unknown parameter {min(unknown)!r}. Use {', '.join(known[:-1])} or {known[-1]}.")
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
        """Makes a page of up to `limit` rows. Pass it one row more, if there is one, so that it can set `has_more`."""
        rows = list(found)
        return {"data": rows[: self.limit], "has_more": len(rows) > self.limit}


async def report(read: Callable[[Query, Policy, Connection], Json], services: Services, request: Request) -> Response:
    query = Query(request)
    await services.ledger.flush()
    pending = await catch_up(services.store, wait=query.wait)
    answer = await services.store.run(partial(read, query, services.live.policy), timeout=READ_SECONDS)
    return json_response(answer | {"pending": pending, "recording": services.ledger.is_recording})


async def advice(services: Services, request: Request) -> Response:
    """Says what each budget would have cost for one model."""
    query = Query(request, "model")
    if (model := request.query_params.get("model")) is None:
        raise Refusal(400, "Name a model, as in ?model=gpt-5.5.")
    await services.ledger.flush()
    await catch_up(services.store, wait=query.wait)
    read = partial(advise, policy=services.live.policy, model=storable(model), since=query.since)
    if (found := await services.store.run(read, timeout=READ_SECONDS)) is None:
        raise Refusal(404, "The ledger has no answered requests for this model in this period.")
    return json_response(found)


def json_response(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=HEADERS, media_type="application/json")


def _overview(query: Query, policy: Policy, connection: Connection) -> Json:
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
        "policy": _mark_of(policy),
    }


def _mark_of(policy: Policy) -> str:
    """Returns a text that changes when the policy does, and is the same in every worker."""
    entries = policy.upstreams, policy.defaults, policy.models, policy.clients
    return blake2b(repr(entries).encode(), digest_size=8).hexdigest()


def _conversations(query: Query, policy: Policy, connection: Connection) -> Json:
    usual = conversations.spread(connection, query.since)
    rows = conversations.listed(connection, query.since, usual, query.order, query.limit + 1, query.offset)
    page = query.page(rows)
    for row in page["data"] if query.points else ():
        row["sawtooth"] = conversations.sawtooth(connection, row["id"], query.points)
    return page | usual


def _conversation(query: Query, policy: Policy, connection: Connection) -> Json:
    calls = conversations.calls_of(connection, query.id, query.limit + 1, query.offset)
    if not calls or (whole := conversations.one(connection, query.id)) is None:
        raise Refusal(404, f"The ledger has no such calls of conversation {query.id}. They may have expired.")
    capture = policy.settings.capture
    for call in calls:
        call["captured"] = capture is not None and _is_captured(call, capture)
    return query.page(calls) | {"conversation": whole}


def _is_captured(call: Json, capture: CaptureSettings) -> bool:
    """A summariser's call has the id of the request that needed it, but no capture of its own."""
    file = folder.file_of(Path(capture.folder), call["id"] or "")
    return bool(call["requests"]) and file is not None and os.path.exists(file)


def _users(query: Query, policy: Policy, connection: Connection) -> Json:
    return query.page(reading.by_user(connection, query.since, query.limit + 1, query.offset))


def _number(given: dict[str, str], name: str, default: int, low: int, high: int) -> int:
    text = given.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) <= len(str(high)) and low <= int(text) <= high):
        raise Refusal(400, f"`{name}` must be a whole number from {low} to {high}.")
    return int(text)


async def spending(services: Services, request: Request) -> Response:
    """Gives each client's and user's spending today, against its cap."""
    limit = Query(request).limit
    await services.share_spending()
    accounts = services.accounts
    today, known = accounts.today(), accounts.known()
    found = await asyncio.to_thread(_spending, services.live.policy, accounts, known, limit)
    return json_response(found | {"since": today, "resets_at": today + DAY_SECONDS})


def _spending(policy: Policy, accounts: Accounts, known: list[Account], limit: int) -> Json:
    """Lists first those who have used most of their cap. A client with a cap is listed even if it has spent nothing."""
    named = [Account(tenant) for tenant in map(tenant_of_client, policy.clients) if policy.spending_caps(tenant)]
    rows = [_account_row(policy, accounts, account) for account in dict.fromkeys([*named, *known])]

    def page(listed: list[Json]) -> Json:
        return {
            "data": heapq.nlargest(limit, listed, key=_rank),
            "has_more": len(listed) > limit,
            "reached": sum(row["reached"] for row in listed),
        }

    return {
        "has_caps": policy.has_spending_caps,
        "refused": sum(row["refused"] for row in rows if not row["user"]),
        "clients": page([row for row in rows if not row["user"]]),
        "users": page([row for row in rows if row["user"]]),
    }


def _rank(row: Json) -> tuple[bool, bool, float, float, int]:
    return row["reached"], row["client_reached"], row["share_used"] or 0, row["usd"], row["tokens"]


def _account_row(policy: Policy, accounts: Accounts, account: Account) -> Json:
    caps = policy.spending_caps(account.tenant) or SpendingCaps()
    spent, cap = accounts.spent(account), cap_of(account, caps)
    return {
        "tenant": account.tenant,
        "client": client_in(account.tenant),
        "user": account.user or None,
        "usd": spent.usd,
        "tokens": spent.tokens,
        "cap": cap,
        "share_used": cap and _share_used(spent, cap),
        "reached": bool(cap and limit_reached(spent, cap)),
        "client_reached": bool(caps.client and limit_reached(accounts.spent(Account(account.tenant)), caps.client)),
        "refused": accounts.refusals(account),
    }


def _share_used(spent: Spend, cap: SpendingCap) -> float | None:
    """Returns the used share of the limit in dollars or in tokens, whichever is greater. A limit of 0 is used up."""
    limits = (spent.usd, cap.usd), (spent.tokens, cap.tokens)
    return max([used / limit if limit else 1.0 for used, limit in limits if limit is not None], default=None)


REPORTS = {"overview": _overview, "conversations": _conversations, "conversations/{id}": _conversation, "users": _users}
