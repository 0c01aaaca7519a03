"""Lets a request in while its client and its user are under their spending caps, and counts what it costs."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.policy import names
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import SpendingCap, SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.spending.accounts import NOTHING, Account, Accounts, Spend
from trimproxy.upstream.call import Call

UNDER_WAY_RETRY_SECONDS = 5
# Agents allow answers of 100,000 tokens and more. Counted in full, two of their requests would lock a client out.
LONGEST_EXPECTED_ANSWER = 4096


def expected_usage(prompt_tokens: int, answer_limit: int | None) -> Usage:
    """Returns what a call counts as while it is under way."""
    return Usage(prompt_tokens, min(answer_limit or LONGEST_EXPECTED_ANSWER, LONGEST_EXPECTED_ANSWER))


class Deposit:
    """A context manager, within which a call counts at its expected usage."""

    def __init__(self, accounts: Accounts, payers: list[Account], route: Route, expected: Usage) -> None:
        self._accounts, self._payers, self._route = accounts, payers, route
        self._day, self._amount = accounts.today(), NOTHING
        self.resize(expected)

    def __enter__(self) -> "Deposit":
        return self

    def __exit__(self, *_: object) -> None:
        self._hold(NOTHING)

    def resize(self, expected: Usage) -> None:
        self._expected = expected
        self._hold(_spend(self._route, expected))

    def forfeit(self, charged: Usage) -> None:
        """Charges the rest of what was expected, for a call that was left before its usage was reported.

        The upstream may bill all of it: it has the prompt, and may have reasoned in silence or go on to the end.
        """
        rest = Usage(0 if charged.input else self._expected.input, max(0, self._expected.output - charged.output))
        self._accounts.today()
        self._accounts.add(self._payers, _spend(self._route, rest))

    def _hold(self, amount: Spend) -> None:
        if self._accounts.today() == self._day:  # Midnight has cleared an older deposit.
            self._accounts.change_deposit(self._payers, amount.minus(self._amount))
            self._amount = amount


class Gate:
    """Applies the spending caps, on the event loop.

    It counts only for tenants that have a cap, or whose users have one.
    """

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    def admit(self, caps: SpendingCaps, tenant: str, user: str | None, routes: list[Route], expected: Usage) -> Deposit:
        """Takes a request's deposit, or raises a Refusal. `routes` are those that it may call, its own first.

        Await `prices.load_in_thread` beforehand, or the first price to be looked up would block the event loop.
        """
        self.check(caps, tenant, user)
        payers = _payers(tenant, user)
        if any((cap := cap_of(account, caps)) and cap.usd is not None for account in payers):
            _check_prices(routes)
        return Deposit(self._accounts, payers, routes[0], expected)

    @contextmanager
    def admit_summariser(self, call: Call, route: Route, prompt_tokens: int, answer_limit: int) -> Iterator[None]:
        """Holds a deposit for one call to a summariser, or raises a Refusal. The request goes on either way."""
        if (caps := call.policy.spending_caps(call.caller.tenant)) is None:
            yield
            return
        payers = _payers(call.caller.tenant, call.user)
        self._refuse_if_reached(payers, caps)
        with Deposit(self._accounts, payers, route, expected_usage(prompt_tokens, answer_limit)) as deposit:
            try:
                yield
            except asyncio.CancelledError:
                deposit.forfeit(Usage())
                raise

    def check(self, caps: SpendingCaps, tenant: str, user: str | None) -> None:
        """Raises a Refusal if a cap has been reached, and counts the request as refused."""
        payers = _payers(tenant, user)
        try:
            self._refuse_if_reached(payers, caps)
        except Refusal:
            self._accounts.count_refusal(payers)
            raise

    def charge(self, tenant: str, user: str | None, route: Route, usage: Usage) -> None:
        self._accounts.today()
        self._accounts.add(_payers(tenant, user), _spend(route, usage))

    def _refuse_if_reached(self, payers: list[Account], caps: SpendingCaps) -> None:
        """Raises a Refusal if a payer is at its cap.

        A cap that holds all day is looked for first, so that no one is told in vain to try again soon.
        """
        accounts = self._accounts
        accounts.today()
        capped = {account: cap for account in payers if (cap := cap_of(account, caps))}
        for account, cap in capped.items():
            if limit := limit_reached(accounts.spent(account), cap):
                cause = f" has reached its spending cap of {limit} a day. Wait until 00:00 UTC, or have it raised."
                # Without this header, OpenAI's and Anthropic's SDKs would try again at once.
                raise _refusal(account, cause, math.ceil(accounts.seconds_left()), (b"x-should-retry", b"false"))
        for account, cap in capped.items():
            if limit := limit_reached(accounts.spent(account).plus(accounts.deposited(account)), cap):
                cause = f"'s requests under way may reach its spending cap of {limit} a day. Let them end first."
                raise _refusal(account, cause, UNDER_WAY_RETRY_SECONDS)


def _refusal(account: Account, cause: str, retry_seconds: int, *headers: tuple[bytes, bytes]) -> Refusal:
    message = ("This user" if account.user else "This client") + cause
    return Refusal(429, message, "spending_cap_reached", headers=[(b"retry-after", b"%d" % retry_seconds), *headers])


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
