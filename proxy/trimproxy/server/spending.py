"""GET /trim/api/spending: each client's and user's spending today, against its cap. It needs the admin key."""

import heapq

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.json_values import Json
from trimproxy.policy import tenants
from trimproxy.policy.rules import Policy
from trimproxy.server.ledger import Query, json_response
from trimproxy.server.services import Services
from trimproxy.spending.accounts import DAY_SECONDS, Accounts
from trimproxy.spending.gate import cap_of, limit_reached
from trimproxy.store.spending import Account


def routes(services: Services) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        limit = Query(request).limit
        await services.share_spending()
        return json_response(_report(services.live.policy, services.accounts, limit))

    return [Route("/trim/api/spending", endpoint)]


def _report(policy: Policy, accounts: Accounts, limit: int) -> Json:
    """Lists the largest spenders first. A client with a cap is listed even if it has spent nothing."""
    today = accounts.today()
    named = [Account(tenant) for tenant in map(tenants.of_client, policy.clients) if policy.spending_caps(tenant)]
    known = dict.fromkeys([*named, *accounts.own, *accounts.others])

    def size(account: Account) -> tuple[float, int]:
        spent = accounts.spent(account)
        return spent.usd, spent.tokens

    def page(listed: list[Account]) -> Json:
        rows = [_row(policy, accounts, account) for account in heapq.nlargest(limit, listed, key=size)]
        return {"data": rows, "has_more": len(listed) > limit}

    return {
        "has_caps": policy.has_spending_caps,
        "since": today,
        "resets_at": today + DAY_SECONDS,
        "clients": page([account for account in known if not account.user]),
        "users": page([account for account in known if account.user]),
    }


def _row(policy: Policy, accounts: Accounts, account: Account) -> Json:
    spent, caps = accounts.spent(account), policy.spending_caps(account.tenant)
    cap = cap_of(account, caps) if caps else None
    return {
        "tenant": account.tenant,
        "client": tenants.client_in(account.tenant),
        "user": account.user or None,
        "usd": spent.usd,
        "tokens": spent.tokens,
        "cap": cap,
        "reached": bool(cap and limit_reached(spent, cap)),
    }
