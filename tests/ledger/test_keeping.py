import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from sqlalchemy import func, select

from tests.ledger.records import record, route, turns
from trimproxy.ledger import ledger, reading
from trimproxy.store import schema
from trimproxy.store.errors import StoreDown

DAY = 86_400


def rows_in(books):
    tables = {name: table for name, table in schema.metadata.tables.items() if name.startswith("ledger_")}
    return books.read(lambda c: {name: c.scalar(select(func.count()).select_from(t)) for name, t in tables.items()})


def test_every_report_adds_up_to_the_same(each_books, monkeypatch):
    monkeypatch.setattr(ledger, "BATCH", 7)
    now = time.time()
    ages = [n * 7000 for n in range(60)]
    each_books.write(
        *[
            record(f"q{n}", 100 + n, at=now - age, user=f"u{n % 3}", route=route(f"m{n % 4}"))
            for n, age in enumerate(ages)
        ]
    )
    for seconds in (None, 3600, DAY, 3 * DAY, 30 * DAY):
        since, span = reading.period(seconds, now)
        expected = sum(100 + n for n, age in enumerate(ages) if now - age >= since)
        reports = [
            [each_books.read(reading.total, since, span)],
            each_books.read(reading.by_period, since, span),
            each_books.read(reading.by_model, since, span, None),
            each_books.read(reading.by_user, since, None),
            each_books.read(lambda connection, since: list(reading.calls(connection, since, None)), since),
            each_books.conversations(since),
        ]
        assert [sum(row["input_tokens"] for row in rows) for rows in reports] == [expected] * 6


def test_odd_names_and_budgets_cannot_spoil_a_batch(each_books):
    names = ["nul\0", "half\ud800", "\x1b[2J", "%s ? :x '\"", "名前", "x" * 5000 + "a", "x" * 5000 + "b"]
    odd = [record(user=name, session=name, route=route(name[:500]), budget=10**30) for name in names]
    each_books.write(*odd, record("fine"))
    users = {row["user"] for row in each_books.read(reading.by_user, 0, None)} - {None}
    assert len(users) == len(names) and all(user.isprintable() and len(user) <= 200 for user in users)
    assert {"nul\\x00", "half\\ud800", "%s ? :x '\"", "名前"} < users


def test_joiners_and_wide_spaces_are_kept_but_a_change_of_direction_is_spelt_out(each_books):
    ordinary = {"गर्\u200dयो", "علی\u200cرضا", "山田\u3000花子", "Jean\u00a0Luc", "👩\u200d🌾"}
    each_books.write(*[record(user=name) for name in (*ordinary, "abc\u202e")])
    assert {row["user"] for row in each_books.read(reading.by_user, 0, None)} == {*ordinary, "abc\\u202e"}


def test_rows_wait_while_sqlite_is_locked(books, monkeypatch):
    monkeypatch.setattr(ledger, "WRITE_SECONDS", 0.05)
    first, second, third = turns("a", 3)
    books.write(first)
    with closing(sqlite3.connect(books.store.name)) as other:
        other.execute("BEGIN IMMEDIATE")
        books.write(second)
        books.write(third)
    monkeypatch.setattr(ledger, "WRITE_SECONDS", 10)
    books.write()
    assert books.sizes() == [3]


def test_rows_wait_while_postgresql_is_down(open_books, postgres, postgres_url):
    books, (first, second) = open_books(postgres_url), turns("a", 2)
    books.write(first)
    postgres.stop()
    books.write(second)
    asyncio.run(books.ledger.expire())
    postgres.start()
    books.write()
    assert books.sizes() == [2]


def test_a_commit_that_went_unconfirmed_is_not_counted_twice(each_books, monkeypatch):
    run = each_books.store.run

    async def unconfirmed(*arguments, **options):
        await run(*arguments, **options)
        raise StoreDown("The connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(each_books.store, "run", unconfirmed)
        each_books.write(record("a"))
    each_books.write(record("b"))
    assert each_books.total()["requests"] == 2


def test_a_full_queue_is_logged(books, monkeypatch, caplog):
    monkeypatch.setattr(ledger, "MOST_QUEUED", 3)
    books.write(*turns("a", 5))
    assert books.sizes() == [3]
    assert "missed 2 calls" in caplog.text


def test_a_batch_that_can_never_be_written_does_not_hold_up_the_next(books, caplog):
    books.write(record("a", at=float("nan")))
    books.write(record("b"))
    assert books.total()["requests"] == 1
    assert "could not write 1 calls" in caplog.text


def test_held_calls_outlive_their_worker(open_books, tmp_path):
    open_books(tmp_path / "store.sqlite").write(record("a b c"))
    assert open_books(tmp_path / "store.sqlite").sizes() == [1]


@pytest.mark.parametrize("days", [3, 10**30])
def test_what_is_past_its_keep_is_deleted(open_books, store_location, monkeypatch, days):
    monkeypatch.setattr(ledger, "ROWS_AT_ONCE", 2)
    monkeypatch.setattr(ledger, "KEY_RANGES", 4)
    books = open_books(store_location, days)
    books.write(record("new"))
    fresh = rows_in(books)
    books.write(*[record(f"old{n}", at=time.time() - (5 + n) * DAY, user="gone") for n in range(7)])
    asyncio.run(books.ledger.expire())
    assert (rows_in(books) == fresh, books.total()["requests"]) == ((True, 1) if days == 3 else (False, 8))


def test_zero_days_record_nothing(open_books, tmp_path):
    books = open_books(tmp_path / "store.sqlite", 0)
    books.write(record())
    assert not any(rows_in(books).values())
