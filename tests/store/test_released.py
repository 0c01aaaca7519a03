"""A store that version 0.1 wrote opens whole. released/write.py made the dumps.

A summary's key is a hash of `Message`'s fields by position, so a new or moved field would orphan every stored one.
"""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import run
from tests.store.released import traffic
from tests.store.released.traffic import KEY

FOLDER = Path(traffic.__file__).parent
DIFFER_BETWEEN_DUMPS = {"at", "seconds", "first_at", "last_at"}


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
    lines = (FOLDER / "schema-1-reports.jsonl").read_text("utf-8").splitlines()
    return [row for kind, row in map(json.loads, lines) if kind == by]


def test_summaries_facts_and_learnt_counts_are_still_used(serve, old_store):
    proxy = serve({**traffic.POLICY, "store": old_store})
    states = {path: traffic.summarised(proxy, path).headers["x-trim-summary"] for path in traffic.SUMMARISED}
    assert states == dict.fromkeys(traffic.SUMMARISED, "cached")

    assert proxy.http.get("/trim/api/facts/asha", headers=KEY).json() == traffic.FACTS

    learnt, unlearnt = (
        int(proxy.chat(traffic.MISCOUNTED, "miscounted", key).headers["x-trim-tokens-before"])
        for key in (KEY, {"authorization": "Bearer another-key"})
    )
    assert learnt > 1.5 * unlearnt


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
