"""Has a released trimproxy write a store of each kind, and a capture, for test_released.py.

python -m tests.store.released.write PATH/TO/ITS/trimproxy SCHEMA_VERSION
"""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path

from tests import harness, postgres
from tests.store.released import traffic
from tests.store.released.traffic import KEY, garden_chat

FOLDER = Path(__file__).parent


def fill(folder, location, version):
    """Has the release serve the traffic. Returns the file of its last stepped request, if it makes captures."""
    policy, capture = {**traffic.POLICY, "store": location}, None
    if version > 1:
        policy |= {"capture": "captures", "caps": {"user": {"usd": 100}}}
    with harness.Proxy(folder, policy) as proxy:
        proxy.http.put("/trim/api/facts/asha", json=traffic.FACTS, headers=KEY).raise_for_status()
        for turns in (1, 2, 3):
            proxy.chat(garden_chat(turns), "shadowed", KEY, user=traffic.JOINED_NAME).raise_for_status()
        for _ in range(2):
            proxy.chat(traffic.MISCOUNTED, "miscounted", KEY, user="back\\u0041slash\x1b").raise_for_status()
        session = {"x-trim-conversation": traffic.SPACED_NAME.encode()}
        proxy.chat(garden_chat(1), "unpriced", KEY | session, stream=True).raise_for_status()
        for path in traffic.SUMMARISED:
            assert traffic.summarised(proxy, path).headers["x-trim-summary"] == "fresh"
        if version > 1:
            for model, turns in product(traffic.STEPPED, range(1, traffic.STORED_TURNS + 1)):
                reply = traffic.stepped(proxy, model, turns)
            assert int(reply.headers["x-trim-dropped"]) and reply.headers["x-trim-summary"] != "failed"
            capture = folder / "captures" / f"{reply.headers['x-trim-id']}.capture.json"
        proxy.http.get("/trim/api/overview", headers=proxy.admin).raise_for_status()
        # The ledger has no earlier turn of this one, so it is still held at the stop.
        proxy.chat(garden_chat(4), "plain", KEY, user="ines").raise_for_status()
    return capture


def main():
    program, version = sys.argv[1:]
    harness.COMMAND[:] = [program]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if capture := fill(folder, str(folder / "store.sqlite"), int(version)):
            shutil.copyfile(capture, FOLDER / f"schema-{version}.capture.json")
        with closing(sqlite3.connect(folder / "store.sqlite")) as store:
            (FOLDER / f"schema-{version}-for-sqlite.sql").write_text("\n".join(store.iterdump()) + "\n")
        reports = {}
        for by in ("call", "conversation", "user", "model"):
            reports[by] = json.loads(harness.run(folder, "report", "--by", by, "--format", "json").stdout)
        rows = [json.dumps([by, row]) for by, report in reports.items() for row in report]
        (FOLDER / f"schema-{version}-reports.jsonl").write_text("\n".join(rows) + "\n")
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as data:
        server = postgres.Postgres(postgres._binaries(), Path(data))
        server.start()
        try:
            fill(Path(name), server.url("postgres"), int(version))
            command = [shutil.which("pg_dump"), "--inserts", "--no-owner", "--no-privileges", server.url("postgres")]
            dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        finally:
            server.stop()
        # Comments, settings and psql's own commands differ between PostgreSQL's versions.
        statements = re.sub(r"(?m)^(--.*|SET .*|\\.*|SELECT pg_catalog.set_config.*|)\n", "", dump)
        (FOLDER / f"schema-{version}-for-postgres.sql").write_text(statements)


if __name__ == "__main__":
    main()
