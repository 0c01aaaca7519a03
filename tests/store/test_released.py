"""A store that version 0.1 wrote opens whole. released/write.py made the dumps.

A summary's key is a hash of `Message`'s fields by position, so a new or moved field would orphan every stored one.
"""

import asyncio
import json
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import inspect

from tests.harness import run
from tests.ledger.records import record
from tests.store.released import traffic
from tests.store.released.traffic import KEY
from trimproxy.ledger import reading
from trimproxy.ledger.booking import SPANS
from trimproxy.ledger.ledger import Ledger

FOLDER = Path(traffic.__file__).parent
DIFFER_BETWEEN_DUMPS = {"at", "seconds", "first_at", "last_at"}
RESTORED_NAMES = {"गर्\\u200dयो": traffic.JOINED_NAME, "山田\\u3000花子": traffic.SPACED_NAME}


@pytest.fixture
def old_store(store_location):
    """The dump, with its clocks set as if it had been written a moment ago."""
    now = time.time()
    clocks = f"""
        UPDATE summaries SET used = {now};
        UPDATE learnt SET expires = expires - written + {now}, written = {now};
        UPDATE ledger_held SET due = {now};
    """
    if "://" in store_location:
        import psycopg

        with psycopg.connect(store_location) as connection:
            connection.execute((FOLDER / "schema-1-for-postgres.sql").read_text("utf-8") + clocks)
    else:
        Path(store_location).parent.mkdir()
        with closing(sqlite3.connect(store_location)) as connection:
            connection.executescript((FOLDER / "schema-1-for-sqlite.sql").read_text("utf-8") + clocks)
    return store_location


def reported_then(by):
    """The rows that version 0.1 reported, with the changes that the migration is meant to make."""
    lines = (FOLDER / "schema-1-reports.jsonl").read_text("utf-8").splitlines()
    rows = [row for kind, row in map(json.loads, lines) if kind == by]
    for row in rows:
        row.update({name: RESTORED_NAMES[value] for name, value in row.items() if value in RESTORED_NAMES})
        if row["shadowed"]:
            row["shadow_removed_tokens"] = row["tokens_before"] - row["tokens_after"]
            row["shadow_trimmed"], row["shadow_cuts"] = row["trimmed"], row["cuts"]
            row["trimmed"], row["cuts"], row["tokens_after"] = 0, 0, row["tokens_before"]
    return rows


def columns_of(connection):
    inspector = inspect(connection)
    return {
        (table, column["name"], str(column["type"].python_type), column["nullable"])
        for table in inspector.get_table_names()
        for column in inspector.get_columns(table)
    }


def test_the_migrated_tables_are_those_of_a_new_store(connect, old_store, tmp_path):
    assert connect(old_store).run_sync(columns_of) == connect(tmp_path / "new.sqlite").run_sync(columns_of)


def test_minutes_hours_and_days_are_migrated_alike(connect, old_store):
    store = connect(old_store)
    minutes, hours, days = (store.run_sync(partial(reading.total, since=0, span=span)) for span in SPANS)
    assert minutes == pytest.approx(hours) == days
    assert days["shadow_trimmed"] == 1


def test_only_a_ledger_with_calls_of_schema_1_needs_its_hashes(connect, old_store, tmp_path):
    new_store = connect(tmp_path / "new.sqlite")

    async def answers():
        old, new = Ledger(connect(old_store), days=90), Ledger(new_store, days=90)
        while_empty = await new.may_hold_schema_1()
        new.record(record(id="an id"))
        await new.flush()
        return await old.may_hold_schema_1(), while_empty, await new.may_hold_schema_1()

    assert asyncio.run(answers()) == (True, False, False)


def test_summaries_and_facts_are_still_used(serve, old_store):
    proxy = serve({**traffic.POLICY, "store": old_store})
    states = {path: traffic.summarised(proxy, path).headers["x-trim-summary"] for path in traffic.SUMMARISED}
    assert states == dict.fromkeys(traffic.SUMMARISED, "cached")

    assert proxy.http.get("/trim/api/facts/asha", headers=KEY).json() == traffic.FACTS


def test_the_ledger_reports_what_it_did_and_goes_on(serve, old_store):
    proxy = serve({**traffic.POLICY, "store": old_store})

    def report(by):
        return json.loads(run(proxy.folder, "report", "--by", by, "--format", "json").stdout)

    for by in ("call", "conversation", "user", "model"):
        for then, now in zip(reported_then(by), report(by), strict=True):
            names = then.keys() - DIFFER_BETWEEN_DUMPS
            assert {name: now[name] for name in names} == pytest.approx({name: then[name] for name in names})

    proxy.chat(traffic.garden_chat(5), "plain", KEY, user="ines").raise_for_status()
    conversations = proxy.http.get("/trim/api/conversations", headers=proxy.admin).json()["data"]
    assert [row["requests"] for row in conversations if row["user"] == "ines"] == [2]
