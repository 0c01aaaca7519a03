"""One worker's view of today's spending. Use it from the event loop."""

import time
from collections.abc import Callable, Iterable

from trimproxy.store.spending import NOTHING, Account, Spend

DAY_SECONDS = 86_400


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

    def spent(self, account: Account) -> Spend:
        """Returns the account's total over all workers, deposits included."""
        return self.own.get(account, NOTHING).plus(self.others.get(account, NOTHING))

    def deposited(self, account: Account) -> Spend:
        """Returns the part of the total that stands for this worker's requests under way."""
        return self._deposited.get(account, NOTHING)

    def add(self, accounts: Iterable[Account], spend: Spend) -> None:
        for account in accounts:
            self.own[account] = self.own.get(account, NOTHING).plus(spend)
            self.unsaved.add(account)

    def change_deposit(self, accounts: Iterable[Account], change: Spend) -> None:
        self.add(accounts, change)
        for account in accounts:
            if (left := self._deposited.pop(account, NOTHING).plus(change)).tokens:
                self._deposited[account] = left

    def _day_now(self) -> int:
        return int(self._clock()) // DAY_SECONDS * DAY_SECONDS

    def _begin(self, day: int) -> None:
        self._day = day
        self.own: dict[Account, Spend] = {}
        self.others: dict[Account, Spend] = {}
        self.unsaved: set[Account] = set()
        self._deposited: dict[Account, Spend] = {}
