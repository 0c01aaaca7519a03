"""Lets a request in while its client and its user are under their spending caps, and counts what it costs."""

import asyncio
import math
import time

from trimproxy.content import Usage
from trimproxy.ledger import names, prices
from trimproxy.ledger.record import CLIENT_LEFT, Record
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import SpendingCap, SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.spending.accounts import Accounts
from trimproxy.store.spending import NOTHING, Account, Spend

UNDER_WAY_RETRY_SECONDS = 5


class Deposit:
    """A context manager, within which a request counts at its prompt's size."""

    def __init__(self, accounts: Accounts, payers: list[Account], route: Route) -> None:
        self._accounts, self._payers, self._route = accounts, payers, route
        self._day, self._amount = accounts.today(), NOTHING

    def __enter__(self) -> "Deposit":
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)

    def resize(self, prompt_tokens: int) -> None:
        if self._accounts.today() == self._day:  # Midnight has cleared an older deposit.
            amount = _spend(self._route, Usage(prompt_tokens)) if prompt_tokens else NOTHING
            self._accounts.change_deposit(self._payers, amount.minus(self._amount))
            self._amount = amount


class Gate:
    """Use it from the event loop. It counts only for the tenants that have a cap, or whose users have one."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._has_prices = False

    async def load_prices(self) -> None:
        """Await this before `admit`, or the first price to be looked up would block the event loop."""
        if not self._has_prices:
            await asyncio.to_thread(prices.load)
            self._has_prices = True

    def admit(
        self, caps: SpendingCaps, tenant: str, user: str | None, routes: list[Route], prompt_tokens: int
    ) -> Deposit:
        """Takes a request's deposit, or raises a Refusal. `routes` are those that it may call, its own first."""
        if any(cap.usd is not None for cap in self.check(caps, tenant, user)):
            _check_prices(routes)
        deposit = Deposit(self._accounts, _payers(tenant, user), routes[0])
        deposit.resize(prompt_tokens)
        return deposit

    def check(self, caps: SpendingCaps, tenant: str, user: str | None) -> list[SpendingCap]:
        """Raises a Refusal if a cap has been reached. Returns those that apply."""
        self._accounts.today()
        capped = {account: cap for account in _payers(tenant, user) if (cap := cap_of(account, caps))}
        for account, cap in capped.items():
            self._refuse_if_reached(account, cap)
        return list(capped.values())

    def charge(self, tenant: str, user: str | None, route: Route, usage: Usage) -> None:
        self._accounts.today()
        self._accounts.add(_payers(tenant, user), _spend(route, usage))

    def charge_for(self, record: Record, policy: Policy) -> None:
        """Counts a call of the pipeline's, to a model or to a summariser."""
        if policy.spending_caps(record.tenant):
            usage = record.usage
            if record.status == CLIENT_LEFT and not usage.input:  # The upstream had the prompt, and may bill it.
                usage = Usage(record.tokens_before if record.shadow else record.tokens_after)
            self.charge(record.tenant, record.user, record.route, usage)

    def _refuse_if_reached(self, account: Account, cap: SpendingCap) -> None:
        spent = self._accounts.spent(account)
        if not (limit := limit_reached(spent, cap)):
            return
        whose = "This user" if account.user else "This client"
        if limit_reached(spent.minus(self._accounts.deposited(account)), cap):
            message = f"{whose} has reached its spending cap of {limit} a day. Wait until 00:00 UTC, or have it raised."
            # OpenAI's and Anthropic's SDKs would otherwise try again at once.
            seconds, headers = math.ceil(self._accounts.seconds_left()), [(b"x-should-retry", b"false")]
        else:
            message = f"{whose}'s requests under way may reach its spending cap of {limit} a day. Let them end first."
            seconds, headers = UNDER_WAY_RETRY_SECONDS, []
        refusal = Refusal(429, message, "spending_cap_reached")
        refusal.headers = [(b"retry-after", b"%d" % seconds), *headers]
        raise refusal


def cap_of(account: Account, caps: SpendingCaps) -> SpendingCap | None:
    return caps.user if account.user else caps.client


def limit_reached(spent: Spend, cap: SpendingCap) -> str | None:
    """Returns in words the limit that has been reached, if one has."""
    if cap.usd is not None and spent.usd >= cap.usd:
        return f"${cap.usd:,g}"
    if cap.tokens is not None and spent.tokens >= cap.tokens:
        return f"{cap.tokens:,} tokens"
    return None


def has_price(route: Route) -> bool:
    return prices.rates(route, 1, time.time()) is not None


def _check_prices(routes: list[Route]) -> None:
    for route in routes:
        if not has_price(route):
            message = (
                f"A spending cap in dollars applies, and the price of the model {route.name!r} is not known. "
                "Give it a `price` in policies.yaml: {input: 0, output: 0} if it is free."
            )
            raise Refusal(403, message, "price_unknown")


def _payers(tenant: str, user: str | None) -> list[Account]:
    """Names the accounts as the ledger names its tenants and users."""
    tenant = names.storable(tenant)
    return [Account(tenant), Account(tenant, names.storable(user))] if user else [Account(tenant)]


def _spend(route: Route, usage: Usage) -> Spend:
    return Spend(prices.cost(route, usage) or 0.0, usage.input + usage.output)
