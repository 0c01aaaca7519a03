"""Spending over midnight and through an outage, with a clock and a store that the test controls."""

import asyncio

import pytest

from tests.ledger.records import route
from trimproxy.content import Usage
from trimproxy.policy.schema import SpendingCap, SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.spending.accounts import DAY_SECONDS, Account, Accounts
from trimproxy.spending.gate import Gate
from trimproxy.spending.sharing import SpendingSharing
from trimproxy.store.errors import StoreDown

CAPS = SpendingCaps(client=SpendingCap(tokens=100))


class Worker:
    def __init__(self, store, clock):
        self.accounts = Accounts(lambda: clock[0])
        self.gate, self.sharing = Gate(self.accounts), SpendingSharing(self.accounts, store)

    def admit(self, tokens):
        return self.gate.admit(CAPS, "team", None, [route()], Usage(tokens))

    def charge(self, tokens):
        self.gate.charge("team", None, route(), Usage(tokens))

    def tokens(self):
        asyncio.run(self.sharing.sync())
        return self.accounts.spent(Account("team")).plus(self.accounts.deposited(Account("team"))).tokens


def test_midnight_lifts_a_cap_and_a_request_that_spans_it_counts_once(store):
    clock = [10 * DAY_SECONDS - 7.5]
    worker, other = Worker(store, clock), Worker(store, clock)
    with worker.admit(30):
        worker.charge(100)
        assert worker.tokens() == other.tokens() == 130
        with pytest.raises(Refusal) as raised:
            worker.admit(1)
        assert (b"retry-after", b"8") in raised.value.headers
        clock[0] += 10
        worker.charge(40)
    assert worker.tokens() == other.tokens() == 40
    clock[0] += 2 * DAY_SECONDS
    asyncio.run(worker.sharing.expire())
    assert Worker(store, [10 * DAY_SECONDS]).tokens() == 0


def test_others_see_a_deposit_come_and_go(store):
    worker, other = Worker(store, [0]), Worker(store, [0])
    with worker.admit(100):
        assert worker.tokens() == other.tokens() == 100
        with pytest.raises(Refusal, match="requests under way"):
            other.admit(1)
    assert worker.tokens() == other.tokens() == worker.tokens() == 0
    assert worker.accounts.refusals(Account("team")) == 1 and worker.accounts.known() == [Account("team")]


def test_a_worker_goes_on_alone_while_the_store_fails_and_nothing_is_counted_twice(store, monkeypatch):
    worker, other = Worker(store, [0]), Worker(store, [0])
    run = store.run

    async def done_but_unanswered(work, **options):
        await run(work, **options)
        raise StoreDown("It did not answer in time.")

    monkeypatch.setattr(store, "run", done_but_unanswered)
    worker.charge(100)
    assert worker.tokens() == 100
    with pytest.raises(Refusal):
        worker.admit(1)
    monkeypatch.undo()
    other.charge(5)
    assert [worker.tokens(), other.tokens(), worker.tokens()] == [100, 105, 105]
