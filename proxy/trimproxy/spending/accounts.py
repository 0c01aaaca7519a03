"""One worker's view of today's spending. Use it from the event loop."""

import time
from collections.abc import Callable, Iterable

from trimproxy.store.spending import NOTHING, Account, Spend

DAY_SECONDS = 86_400
# Deposits and refusals are kept in side accounts, so that they are shared and expire as spending does. A side account
# has one of these ahead of its tenant's name, and no tenant's own name starts so.
_DEPOSITS, _REFUSALS = "deposits of ", "refusals of "
_ONE_REFUSAL = Spend(0.0, 1)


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
        """Leaves out a user that was never let in, or a refused client could fill memory with names at no cost."""
        for account in accounts:
            deposits = _side(_DEPOSITS, account)
            if not account.user or deposits in self.own or deposits in self.others:
                self.add([_side(_REFUSALS, account)], _ONE_REFUSAL)

    def _day_now(self) -> int:
        return int(self._clock()) // DAY_SECONDS * DAY_SECONDS

    def _begin(self, day: int) -> None:
        self._day = day
        self.own: dict[Account, Spend] = {}
        self.others: dict[Account, Spend] = {}
        self.unsaved: set[Account] = set()


def _side(kind: str, account: Account) -> Account:
    return Account(kind + account.tenant, account.user)
