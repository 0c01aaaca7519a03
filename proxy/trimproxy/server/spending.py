"""GET /trim/api/spending: each client's and user's spending today, against its cap. It needs the admin key."""

import asyncio
import heapq

from starlette.requests import Request
from starlette.responses import Response

from trimproxy.json_values import Json
from trimproxy.policy.names import client_in, tenant_of_client
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import SpendingCap, SpendingCaps
from trimproxy.server.ledger import Query, json_response
from trimproxy.server.services import Services
from trimproxy.spending.accounts import DAY_SECONDS, Account, Accounts, Spend
from trimproxy.spending.gate import cap_of, limit_reached


async def spending(services: Services, request: Request) -> Response:
    limit = Query(request).limit
    await services.share_spending()
    accounts = services.accounts
    today, known = accounts.today(), accounts.known()
    report = await asyncio.to_thread(_report, services.live.policy, accounts, known, limit)
    return json_response(report | {"since": today, "resets_at": today + DAY_SECONDS})


def _report(policy: Policy, accounts: Accounts, known: list[Account], limit: int) -> Json:
    """Lists first those who have used most of their cap. A client with a cap is listed even if it has spent nothing."""
    named = [Account(tenant) for tenant in map(tenant_of_client, policy.clients) if policy.spending_caps(tenant)]
    rows = [_row(policy, accounts, account) for account in dict.fromkeys([*named, *known])]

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


def _row(policy: Policy, accounts: Accounts, account: Account) -> Json:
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
    """Goes by whichever limit is nearer. A limit of 0 is all used."""
    limits = (spent.usd, cap.usd), (spent.tokens, cap.tokens)
    return max([used / limit if limit else 1.0 for used, limit in limits if limit is not None], default=None)
