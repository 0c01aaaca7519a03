"""What past releases stored opens whole: schema 1 is version 0.1's, and 2 is 0.2's. released/write.py made the files.

A summary's key is a hash of `Message`'s fields by position, so a new or moved field would orphan every stored one.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import func, inspect, select

from tests.harness import run
from tests.store.released import traffic
from tests.store.released.traffic import KEY
from trimproxy.ledger import reading
from trimproxy.ledger.booking import SPANS
from trimproxy.store.schema import spending, summaries

FOLDER = Path(traffic.__file__).parent
DIFFER_BETWEEN_DUMPS = {"at", "seconds", "first_at", "last_at"}
RESTORED_NAMES = {"गर्\\u200dयो": traffic.JOINED_NAME, "山田\\u3000花子": traffic.SPACED_NAME}


@pytest.fixture(params=[1, 2])
def schema(request):
    return request.param


@pytest.fixture
def old_store(store_location, schema):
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
            connection.execute((FOLDER / f"schema-{schema}-for-postgres.sql").read_text("utf-8") + clocks)
    else:
        Path(store_location).parent.mkdir()
        with closing(sqlite3.connect(store_location)) as connection:
            connection.executescript((FOLDER / f"schema-{schema}-for-sqlite.sql").read_text("utf-8") + clocks)
    return store_location


def reported_then(by, schema):
    """The rows that the release reported, with the changes that the migration is meant to make."""
    lines = (FOLDER / f"schema-{schema}-reports.jsonl").read_text("utf-8").splitlines()
    rows = [row for kind, row in map(json.loads, lines) if kind == by]
    for row in rows if schema == 1 else ():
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


def test_summaries_and_facts_are_still_used(serve, old_store):
    proxy = serve({**traffic.POLICY, "store": old_store})
    states = {path: traffic.summarised(proxy, path).headers["x-trim-summary"] for path in traffic.SUMMARISED}
    assert states == dict.fromkeys(traffic.SUMMARISED, "cached")

    assert proxy.http.get("/trim/api/facts/asha", headers=KEY).json() == traffic.FACTS


def test_the_ledger_reports_what_it_did_and_goes_on(serve, old_store, schema):
    proxy = serve({**traffic.POLICY, "store": old_store})

    def report(by):
        return json.loads(run(proxy.folder, "report", "--by", by, "--format", "json").stdout)

    for by in ("call", "conversation", "user", "model"):
        for then, now in zip(reported_then(by, schema), report(by), strict=True):
            names = then.keys() - DIFFER_BETWEEN_DUMPS
            if by == "call" and "://" in old_store:
                names.discard("id")  # The reports are of the SQLite file, whose requests had other ids.
            assert {name: now[name] for name in names} == pytest.approx({name: then[name] for name in names})

    proxy.chat(traffic.garden_chat(5), "plain", KEY, user="ines").raise_for_status()
    conversations = proxy.http.get("/trim/api/conversations", headers=proxy.admin).json()["data"]
    # Version 0.1 knew a history by other hashes, so its chat goes on as a second conversation.
    assert [row["requests"] for row in conversations if row["user"] == "ines"] == ([1, 1] if schema == 1 else [2])


@pytest.mark.parametrize("schema", [2])
def test_the_days_spending_is_still_there(connect, old_store):
    by_user = select(spending.c.user, func.sum(spending.c.tokens)).group_by(spending.c.user)
    spent = dict(connect(old_store).run_sync(lambda connection: connection.execute(by_user).all()))
    assert (spent[""], spent["stepped"], spent["stepped-summing"]) == (10_744, 2341, 3043)


@pytest.mark.parametrize("schema", [2])
def test_chats_go_on_as_one_conversation_each_and_extend_their_summary(serve, connect, old_store):
    """The chats go on well past their stored cut, so this holds wherever today's cuts fall."""
    mark = "This sentence is only in the stored summary."
    connect(old_store).run_sync(lambda connection: connection.execute(summaries.update().values(text=mark)), write=True)
    proxy, last_turn = serve({**traffic.POLICY, "store": old_store, "capture": "captures"}), 2 * traffic.STORED_TURNS

    for model in traffic.STEPPED:
        for turn in range(traffic.STORED_TURNS + 1, last_turn + 1):
            reply = traffic.stepped(proxy, model, turn)
    sent = proxy.http.get(f"/trim/api/captures/{reply.headers['x-trim-id']}", headers=proxy.admin).json()["body"]
    assert f"{mark} I moved the hens" in sent

    conversations = proxy.http.get("/trim/api/conversations", headers=proxy.admin).json()["data"]
    found = sorted((row["user"], row["requests"]) for row in conversations if row["user"] in traffic.STEPPED)
    assert found == [(model, last_turn) for model in traffic.STEPPED]


def test_a_capture_shows_what_was_sent_then_and_can_be_replayed(tmp_path):
    file = FOLDER / "schema-2.capture.json"
    stored = json.loads(file.read_bytes())
    id, figures = stored["capture"]["id"], stored["capture"]["figures"]
    (tmp_path / "captures").mkdir()
    shutil.copyfile(file, tmp_path / "captures" / f"{id}.capture.json")
    (tmp_path / "policies.yaml").write_text(json.dumps({**traffic.POLICY, "capture": "captures"}))

    shown = json.loads(run(tmp_path, "explain", "--id", id, "--json").stdout)
    assert (shown["request"], shown["body"]) == (stored["request"], stored["sent"])
    for name in ("model", "budget", "tokens_before", "tokens_after", "dropped", "summary", "blocks"):
        assert shown[name] == figures[name]
    assert [message["fate"] for message in shown["messages"]] == [message["fate"] for message in figures["messages"]]
    assert json.loads(run(tmp_path, "replay", "captures", "--json").stdout)["conversations"] == 1
