"""What an overflow leaves behind for later requests."""

import asyncio
import time

import pytest

from trimproxy.budgets.budgets import LEARNT, LEARNT_SECONDS, BudgetQuery, Budgets
from trimproxy.budgets.overflow import Measured, Overflow
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Upstream
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.caller import Caller

ROUTE = Route("gpt-5", "*", ModelPolicy(), Upstream("http://127.0.0.1:1/v1"))
TABLE = (272_000, "built-in table", 0)
BLIND = Overflow(Measured.WINDOW)


@pytest.fixture
def budgets():
    return Budgets(None, Learnt())


def query(**fields):
    return BudgetQuery(ROUTE, Caller("tenant", []), **fields)


def refused(budgets, overflow, counted, conversation=b"", **options):
    async def request():
        retry = budgets.learn(query(conversation=conversation), overflow, counted, **options)
        return await budgets.budget(query(), retry)

    return asyncio.run(request()).tokens


def later(budgets, **fields):
    return asyncio.run(budgets.budget(query(**fields)))


def test_one_conversations_retry_does_not_bind_another_in_the_same_task(budgets):
    async def both():
        budgets.learn(query(conversation=b"one"), BLIND, 20_000)
        return await budgets.budget(query(conversation=b"other"))

    assert asyncio.run(both()) == TABLE


def test_a_lesson_expires(budgets, monkeypatch):
    refused(budgets, Overflow(Measured.INPUT, 131_072), 200_000)
    assert later(budgets) == (131_072, LEARNT, 0)
    then = time.time() + LEARNT_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: then)
    assert later(budgets) == TABLE


def test_a_drastic_lesson_waits_for_a_second_request(budgets):
    retry = refused(budgets, BLIND, 20_000)
    assert 13_000 < retry <= 14_000 and later(budgets) == TABLE
    refused(budgets, BLIND, 20_000)
    assert later(budgets) == (retry, LEARNT, 0)


def test_a_lesson_from_an_inexact_count_binds_its_conversation_alone(budgets):
    retry = refused(budgets, BLIND, 260_000, conversation=b"one", is_exact=False)
    assert later(budgets, conversation=b"one") == (retry, LEARNT, 0)
    assert later(budgets, conversation=b"other") == TABLE


def test_a_count_that_no_tokenizer_explains_binds_only_the_retry(budgets):
    for _ in range(3):
        assert refused(budgets, Overflow(Measured.INPUT, 272_000, 900_000), 20_000) < 20_000
    assert later(budgets) == TABLE


def test_a_correction_learnt_later_is_not_charged_twice(budgets):
    assert refused(budgets, Overflow(Measured.INPUT, 272_000, 300_000), 250_000) < 272_000 / 1.2
    assert later(budgets, scale=1.2).tokens > 0.9 * 272_000
