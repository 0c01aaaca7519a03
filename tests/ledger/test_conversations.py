import random
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.ledger.records import record, route, turns
from trimproxy.content import Usage
from trimproxy.ledger import booking, conversations, linking
from trimproxy.policy.schema import Price

STORIES = {
    "one chat": ([record("hi"), record("hi a"), record("hi a b")], [3]),
    "two that open alike": ([record("hi"), record("hi"), record("hi a"), record("hi b")], [2, 2]),
    "two that stay alike": ([record("hi"), record("hi"), record("hi a"), record("hi a")], [2, 2]),
    "one after the other": (turns("a", 3) + turns("a", 3), [3, 3]),
    "an answer made again": ([record("hi"), record("hi a"), record("hi a"), record("hi a b")], [4]),
    "an edited message": ([record("hi"), record("hi a"), record("hi a b"), record("hi c")], [4]),
    "a retried opener": ([record("hi", status=429), record("hi"), record("hi a")], [3]),
    "a retried turn": ([record("hi"), record("hi"), record("hi a", status=500), record("hi a")], [1, 3]),
    "a turn that went elsewhere": ([record("hi"), record("hi a b c")], [2]),
    "one that began elsewhere": ([record("hi a b"), record("hi a b c")], [2]),
    "shared examples": ([record("q1 q2 x"), record("q1 q2 y")], [1, 1]),
    "two tenants": ([record("hi"), record("hi a", tenant="other")], [1, 1]),
    "two users": ([record("hi", user="asha"), record("hi a", user="bo")], [1, 1]),
    "a session": ([record("hi", session="s"), record("title", session="s"), record("x y", session="s")], [3]),
    "two sessions": ([record("hi", session="s"), record("hi a", session="t")], [1, 1]),
    "a session's name in two tenants": ([record(session="s"), record(session="s", tenant="other")], [1, 1]),
    "a summary first": ([record("a b c", summariser=True), record("a b c"), record("a b c d")], [2]),
    "a summary ahead": ([record("hi"), record("hi a"), record("hi a", summariser=True), record("hi a b")], [3]),
    "a summary between": ([record("hi"), record("hi a", summariser=True), record("hi a")], [2]),
}


@pytest.mark.parametrize("one_batch", [True, False])
@pytest.mark.parametrize("story", STORIES)
def test_a_request_continues_the_conversation_whose_history_it_extends(books, story, one_batch):
    records, sizes = STORIES[story]
    for batch in [records] if one_batch else [[each] for each in records]:
        books.write(*batch)
    assert books.sizes() == sizes
    assert books.total()["conversations"] == len(sizes)


def test_it_makes_no_difference_which_worker_writes_first(open_books, store_location, monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(booking, "HOLD_SECONDS", 2.5)
    monkeypatch.setattr(booking, "time", SimpleNamespace(time=lambda: clock.now))
    dice, workers = random.Random(3), [open_books(store_location) for _ in range(3)]
    chats = [turns(topic, 40) for topic in "abcde"]
    for chat in chats:
        for turn, each in enumerate(chat):
            each.dropped, each.tokens_after = turn // 10 * 20, 100 + turn % 10 * 100
    events = [(clock.now + turn / 8 + n / 100, each) for n, chat in enumerate(chats) for turn, each in enumerate(chat)]
    events += [(clock.now + second + (n + 0.5) / 3, worker) for second in range(6) for n, worker in enumerate(workers)]
    for clock.now, event in sorted(events, key=lambda event: event[0]):
        if event in workers:
            event.write()
        else:
            event.at = clock.now
            dice.choice(workers).ledger.record(event)
    clock.now += 3
    workers[0].store.run_sync(lambda connection: booking.book(connection, []), write=True)
    assert [(row["requests"], row["cuts"]) for row in workers[1].conversations()] == [(40, 3)] * 5


def test_workers_that_write_at_once_lose_nothing(open_books, store_location):
    workers = [open_books(store_location) for _ in range(4)]

    def work(worker):
        for _ in range(5):
            worker.write(record(session="shared"), record())

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, workers))
    assert workers[0].sizes() == [1] * 20 + [20]


def test_an_opener_that_nobody_continues_takes_bounded_room(books, monkeypatch):
    monkeypatch.setattr(linking, "MOST_WAITING", 3)
    books.write(*[record("hi") for _ in range(10)])
    assert books.read(lambda c: c.exec_driver_sql("SELECT waiting FROM ledger_histories").all()) == [(" 8 9 10",)]


def test_a_conversation_shows_the_model_of_its_largest_prompt(each_books):
    each_books.write(record("title", 20, session="s", route=route("small")))
    each_books.write(record("task", 900, session="s", route=route("large")))
    each_books.write(record("title2", 20, session="s", route=route("small")))
    (row,) = each_books.conversations()
    assert (row["model"], row["peak_tokens"], row["session"]) == ("large", 900, "s")
    assert row["first_at"] < row["last_at"]


@pytest.mark.parametrize("priced", [True, False])
def test_a_runaway_is_twenty_times_the_median(books, priced):
    model = route() if priced else route(price=None)
    sizes = [100] * 18 + [1900, 2100]
    books.write(*[record(f"q{n}", route=model, usage=Usage(size)) for n, size in enumerate(sizes)])
    assert [row["runaway"] for row in books.conversations()] == [True] + [False] * 19
    assert books.read(conversations.spread, 0) == {
        "sample": 20,
        "estimated": 0,
        "median_usd": 0.001 if priced else None,
        "p95_usd": 0.019 if priced else None,
        "median_tokens": 100,
        "p95_tokens": 1900,
    }


@pytest.mark.parametrize("sample", [2, 100])
def test_the_costliest_of_a_period_are_found_by_either_index(each_books, monkeypatch, sample):
    monkeypatch.setattr(conversations, "SAMPLE", sample)
    now = time.time()
    each_books.write(record("old", 900, at=now - 9000), record("a", 200), record("b", 300), record("c", 100))
    assert [row["input_tokens"] for row in each_books.conversations(now - 60)] == [300, 200, 100]
    assert [row["input_tokens"] for row in each_books.conversations(order="recent")] == [100, 300, 200, 900]


@pytest.mark.parametrize("order", ["cost", "recent"])
@pytest.mark.parametrize("limit", [None, 1, 2, 3, 50])
def test_a_period_counts_only_the_calls_within_it(each_books, order, limit):
    now = time.time()
    for name, earlier, within in [("a", 9000, 100), ("b", 0, 300), ("c", 50, 400), ("d", 0, 200), ("e", 5000, 0)]:
        calls = [(now - 9000, earlier), (now - 50 + within / 100, within)]
        each_books.write(*[record(name, size, at=at, session=name) for at, size in calls if size])
    rows = each_books.conversations(int(now) - 60, order, limit)
    expected = [("c", 400, True), ("b", 300, False), ("d", 200, False), ("a", 100, True)]
    assert [(row["session"], row["input_tokens"], row["began_earlier"]) for row in rows] == expected[:limit]


@pytest.mark.parametrize("price", [None, Price(input=0, output=0)])
def test_a_runaway_with_no_price_ranks_by_its_tokens(each_books, price):
    free = route("local", price)
    each_books.write(*[record(f"q{n}", 100) for n in range(12)], record("paid", 9000))
    each_books.write(record("runaway", 5000, route=free), record("usual", 500, route=free))
    assert [row["input_tokens"] for row in each_books.conversations(limit=3)] == [9000, 5000, 100]
    assert [row["input_tokens"] for row in each_books.conversations()] == [9000, 5000, *[100] * 12, 500]
