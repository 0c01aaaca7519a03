"""One worker's view of today's spending. Use it from the event loop."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

DAY_SECONDS = 86_400
USD_DIGITS = 12  # Rounding keeps the errors of floats from adding up.
# Deposits and refusals are kept in side accounts, so that they are shared and expire as spending does. A side account
# has one of these ahead of its tenant's name, and no tenant's own name starts so.
_DEPOSITS, _REFUSALS = "deposits of ", "refusals of "


class Account(NamedTuple):
    tenant: str
    user: str = ""  # With none, it is the whole tenant's.


class Spend(Struct, frozen=True, gc=False):
    usd: float
    tokens: int

    def plus(self, other: "Spend") -> "Spend":
        return Spend(round(self.usd + other.usd, USD_DIGITS), self.tokens + other.tokens)

    def minus(self, other: "Spend") -> "Spend":
        return self.plus(Spend(-other.usd, -other.tokens))


NOTHING = Spend(0.0, 0)


class Accounts:
    """Keeps what this worker counted apart from what the others did, so that a count can be saved twice unharmed."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._begin(self._day_now())

    def today(self) -> int:
        """Returns the second at which the day began. On a new day it first empties every account."""
        if (day := self._day_now()) > self._day:
            self._begin(day)
        return self._day

    def seconds_left(self) -> float:
        return self.today() + DAY_SECONDS - self._clock()

    def known(self) -> list[Account]:
        """Lists the accounts that have spent, deposited or been refused today."""
        known = {
            Account(tenant.removeprefix(_DEPOSITS).removeprefix(_REFUSALS), user): None
            for tenant, user in (*self.own, *self.others)
        }
        return list(known)

    def spent(self, account: Account) -> Spend:
        """Returns the account's total over all workers, without its deposits."""
        return self.own.get(account, NOTHING).plus(self.others.get(account, NOTHING))

    def deposited(self, account: Account) -> Spend:
        return self.spent(_side(_DEPOSITS, account))

    def refusals(self, account: Account) -> int:
        return self.spent(_side(_REFUSALS, account)).tokens

    def add(self, accounts: Iterable[Account], spend: Spend) -> None:
        for account in accounts:
            self.own[account] = self.own.get(account, NOTHING).plus(spend)
            self.unsaved.add(account)

    def change_deposit(self, accounts: Iterable[Account], change: Spend) -> None:
        self.add([_side(_DEPOSITS, account) for account in accounts], change)

    def count_refusal(self, accounts: Iterable[Account]) -> None:
        """Counts a refusal for each account.

        A user that was never let in is left out, since a refused client could otherwise fill memory with made-up names
        at no cost.
        """
        for account in accounts:
            deposits = _side(_DEPOSITS, account)
            if not account.user or deposits in self.own or deposits in self.others:
                self.add([_side(_REFUSALS, account)], Spend(0.0, 1))

    def _day_now(self) -> int:
        return int(self._clock()) // DAY_SECONDS * DAY_SECONDS

    def _begin(self, day: int) -> None:
        self._day = day
        self.own: dict[Account, Spend] = {}
        self.others: dict[Account, Spend] = {}
        self.unsaved: set[Account] = set()


def _side(kind: str, account: Account) -> Account:
    return Account(kind + account.tenant, account.user)
