import csv
import io
import json
import time
import webbrowser

import pytest
from typer.testing import CliRunner

from tests.ledger.records import record, route, turns
from trimproxy.cli import app
from trimproxy.content import Usage
from trimproxy.refusal import SetupError


@pytest.fixture
def command(books, tmp_path):
    policy = tmp_path / "policies.yaml"
    unused_key = "upstreams: {paid: {url: 'http://127.0.0.1:9', api_key_env: NEVER_SET, open: true}}\n"
    policy.write_text(f"store: {books.store.name}\nadmin_key_env: KEY\ndefaults: {{upstream: stub}}\n{unused_key}")

    def run(*arguments):
        result = CliRunner().invoke(
            app, [*arguments, "--config", policy], env={"KEY": "a+b &#%"}, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.mark.parametrize(("by", "rows"), [("conversation", 2), ("user", 2), ("model", 1), ("day", 2), ("call", 4)])
def test_every_grouping_in_every_format(books, command, by, rows):
    books.write(*turns("a", 3, user="asha", at=time.time()), record("old", at=time.time() - 5 * 86_400))
    as_json = json.loads(command("report", "--by", by, "--format", "json"))
    as_csv = list(csv.DictReader(io.StringIO(command("report", "--by", by, "--format", "CSV"))))
    assert len(as_json) == rows and sum(row["input_tokens"] for row in as_json) == 700
    assert [float(row["cost_usd"]) for row in as_csv] == [row["cost_usd"] for row in as_json]
    assert "Cost: $0.0086." in command("report", "--by", by)
    assert "Requests: 3," in command("report", "--by", by, "--last", "24h")
    assert ("more rows" in command("report", "--by", by, "--limit", "1")) == (rows > 1)


def test_a_table_names_a_client_as_the_dashboard_does_and_exports_keep_the_tenant(books, command):
    tenants = ["client-bot", "key-" + "0123456789abcdef" * 2]
    books.write(*[record(tenant=tenant, user="asha") for tenant in tenants])
    table = command("report", "--by", "user")
    assert [line.split()[1] for line in table.splitlines() if line.startswith("asha")] == ["bot", "key-0123456789ab"]
    assert [row["tenant"] for row in json.loads(command("report", "--by", "user", "--format", "json"))] == tenants
    as_csv = csv.DictReader(io.StringIO(command("report", "--by", "user", "--format", "csv")))
    assert [row["tenant"] for row in as_csv] == tenants


def test_csv_holds_no_formula_and_keeps_negative_numbers(books, command):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", 'a;"=1', 'plain, "quoted"', "名前"]
    books.write(*[record(user=name, summariser=True) for name in names])
    rows = list(csv.DictReader(io.StringIO(command("report", "--by", "user", "--format", "csv"))))
    safe = {"'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "\\t=1", "a;'\"=1", 'plain, "quoted"', "名前"}
    assert {row["user"] for row in rows} == safe
    assert {row["saved_usd"] for row in rows} == {"-0.0014"}


def test_a_table_prints_names_as_text_and_explains_its_marks(books, command):
    books.write(record("a", user="[/red]\x1b[2J:smile:", estimated=True), record("b", route=route("local", None)))
    printed = command("report")
    for expected in ("[/red]\\x1b[2J:smile:", "~$0.0014+", "unknown", "estimated usage", "no known price"):
        assert expected in printed


def test_a_call_is_exported_with_its_requests_id(books, command):
    books.write(record("a"), record("b", id="7f3a9c"))
    assert [row["id"] for row in json.loads(command("report", "--by", "call", "--format", "json"))] == ["7f3a9c", None]
    for format in ("table", "csv"):
        assert "7f3a9c" in command("report", "--by", "call", "--format", format)


def test_each_shadow_model_has_its_own_line(books, command):
    for name, cached in (("gains", 0), ("loses", 1000)):
        books.write(record(name, 1000, 400, dropped=2, shadow=True, route=route(name), usage=Usage(1000, 0, cached)))
    printed = command("report", "--by", "model")
    assert "gains would have trimmed 1 of 1 requests. That would save ~$0.0060." in printed
    assert "loses would have trimmed 1 of 1 requests. That would save ~-$0.0030." in printed
    assert "of which 0 trimmed" in printed


def test_a_conversation_that_began_earlier_is_marked(books, command):
    books.write(record("a", 9000, session="s", at=time.time() - 9000), record("b", 100, session="s"))
    printed = command("report", "--last", "1h")
    assert "1*" in printed and "It began earlier" in printed and "9,100" not in printed


def test_a_ledger_that_is_off_says_so(command, tmp_path):
    with (tmp_path / "policies.yaml").open("a") as policy:
        policy.write("ledger_days: 0\n")
    assert "The ledger is off" in command("report")


def test_an_empty_ledger_says_so(command):
    assert "has no requests" in command("report")
    assert json.loads(command("report", "--format", "json")) == []


def test_a_bad_period_names_the_forms(command):
    with pytest.raises(SetupError, match="such as 30m"):
        command("report", "--last", "7")


@pytest.mark.parametrize("url", ["http://localhost:9", "localhost:9/", "http://localhost:9/v1", "localhost:9/trim/"])
def test_the_dashboards_link_signs_in(command, monkeypatch, url):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    link = "http://localhost:9/trim/#key=a%2Bb%20%26%23%25"
    assert command("dashboard", "--url", url) == command("dashboard", "--url", url, "--no-open") == f"{link}\n"
    assert opened == [link]


@pytest.mark.parametrize("url", ["4000", "ftp://localhost", "http://", "localhost:port", "http://[::1"])
def test_a_bad_address_is_refused(command, url):
    with pytest.raises(SetupError, match="not the proxy's address"):
        command("dashboard", "--url", url, "--no-open")
