import json
import re
import socket
import subprocess
import sys

import pytest

from tests.conversations import Round, Said, request
from tests.harness import ROOT, run, system, turns, user

CHAT = {"model": "lab", "messages": [system("Be brief."), *turns(3, words=3)]}


def test_init_writes_a_file_that_checks_and_never_overwrites_one(tmp_path):
    assert run(tmp_path, "init").returncode == 0
    checked = run(tmp_path, "check")
    assert checked.stdout.startswith("policies.yaml is valid.")
    assert ["lab", "stub", "45", "policy", "chars4"] in [line.split() for line in checked.stdout.splitlines()]
    (tmp_path / "policies.yaml").write_text("mine")
    assert "exists already" in run(tmp_path, "init").stderr
    assert (tmp_path / "policies.yaml").read_text() == "mine"


@pytest.mark.parametrize("command", ["serve", "check"])
def test_a_bad_policy_stops_a_command_with_one_line(tmp_path, command):
    (tmp_path / "policies.yaml").write_text("models: {m: {upstream: stub, budgett: 1}}")
    result = run(tmp_path, command)
    assert result.returncode == 1
    assert result.stderr == "trimproxy: policies.yaml: models.m.budgett: unknown key. Did you mean `budget`?\n"


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in run(tmp_path, "serve", "--port", taken.getsockname()[1]).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_explain_shows_each_messages_fate(tmp_path, encoding):
    (tmp_path / "chat.json").write_text(json.dumps(CHAT), encoding=encoding)
    lines = run(tmp_path, "explain", "chat.json").stdout.splitlines()
    assert [line.split()[3] for line in lines[1:7]] == ["kept", "dropped", "dropped", "kept", "kept", "kept"]
    assert lines[-2] == "59 -> 38 tokens, budget 45, 2 dropped"


def test_explain_as_json_from_a_bare_list_for_a_model_that_no_entry_routes(tmp_path):
    messages = [*turns(3), user("\x1b[2J")]
    result = run(tmp_path, "explain", "-", "--json", "--model", "new", "--budget", "70", input=json.dumps(messages))
    explained = json.loads(result.stdout)
    assert explained["body"] == {"model": "new", "messages": messages[explained["dropped"] :]}
    assert 0 < explained["tokens_after"] <= 70 < explained["tokens_before"]
    assert "\x1b" not in run(tmp_path, "explain", "-", input=json.dumps(messages)).stdout


@pytest.mark.parametrize(("text", "cause"), [("{", "not a valid JSON"), ("{}", "has no messages")])
def test_explain_names_what_is_wrong_with_a_file(tmp_path, text, cause):
    (tmp_path / "chat.json").write_text(text)
    result = run(tmp_path, "explain", "chat.json")
    assert result.stderr.startswith("trimproxy: chat.json") and cause in result.stderr


def test_the_references_in_the_docs_match_the_code():
    result = subprocess.run([sys.executable, "scripts/reference.py", "--check"], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_explain_has_a_row_for_each_block_and_both_sizes_of_a_shortened_message(tmp_path):
    events = [Said("user", "Fix the build."), *[Round(("x" * 900,))] * 30, Round(("y" * 40_000,))]
    (tmp_path / "run.json").write_text(json.dumps(request("chat", events, model="lab")))
    command = "explain", "run.json", "--budget", "4000"
    shown = json.loads(run(tmp_path, *command, "--json").stdout)
    [block], last = shown["blocks"], shown["messages"][-1]
    assert block["text"] in shown["body"]["messages"][0]["content"]
    sent = sum(line["tokens_sent"] for line in shown["messages"]) + block["tokens"]
    assert 0 <= shown["tokens_after"] - sent == shown["overhead"] < 5

    table = run(tmp_path, *command).stdout
    assert re.search(rf"extract +{block['tokens']}  added +<history_extract>", table)
    assert f"10,004 -> {last['tokens_sent']:,}  shortened" in table
