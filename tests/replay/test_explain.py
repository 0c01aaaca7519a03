"""`trimproxy explain` on a conversation's earlier requests."""

import json

import pytest
from typer.testing import CliRunner

from tests.harness import assistant, system, turns, user
from tests.replay.samples import histories, request
from trimproxy.cli import app
from trimproxy.dialects import DIALECTS
from trimproxy.refusal import SetupError

POLICY = """
models:
  m: {upstream: stub, tokenizer: chars4, budget: 200, step: 0.5}
  short: {model: m, upstream: stub, budget: 60}
"""


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policies.yaml").write_text(POLICY)

    def run(saved, *options):
        (tmp_path / "saved.json").write_text(json.dumps(saved))
        printed = CliRunner().invoke(app, ["explain", "saved.json", *options], catch_exceptions=False).stdout
        return json.loads(printed) if "--json" in options else printed

    return run


@pytest.mark.parametrize("api", DIALECTS)
def test_an_earlier_request_is_explained_as_if_it_had_been_saved_alone(explain, api):
    requests = [request(api, history) for history in histories(api)]
    whole, dropped = explain(requests[-1], "--json"), [0]
    for number, alone in enumerate(requests, 1):
        shown = explain(requests[-1], "--request", str(number), "--json")
        assert shown == explain(alone, "--json") | {"requests": len(requests), "cuts": whole["cuts"]}
        dropped.append(shown["dropped"])
    assert whole["cuts"] == [at for at in range(1, len(dropped)) if dropped[at] > dropped[at - 1]] != []


def test_an_earlier_request_for_an_alias_keeps_the_aliass_rules(explain):
    shown = explain(turns(9), "--model", "short", "--request", "5", "--json")
    assert (shown["model"], shown["budget"], shown["body"]["model"]) == ("short", 60, "m")


def test_the_cuts_are_listed_up_to_a_limit(explain):
    cuts = explain(turns(20), "--model", "m", "--json")["cuts"]
    assert f"Of 20 requests, a cut falls at {', '.join(map(str, cuts))}." in explain(turns(20), "--model", "m")
    assert "more (see --json)" in explain(turns(300), "--model", "m")
    assert "a cut falls" not in explain(turns(2), "--model", "m")


def test_the_text_is_what_is_sent_and_cannot_drive_a_terminal(explain):
    tools = [
        {"type": "function", "function": {"name": "bake", "description": "Bakes.", "parameters": {"type": "object"}}}
    ]
    messages = [
        system("Be brief."),
        user("Rye " * 300),
        assistant("No."),
        user("Oat?\n\x1b[2J\ud83d") | {"name": "Ife"},
    ]
    assert explain({"model": "m", "messages": messages, "tools": tools}, "--text").split("\n\n") == [
        '=== tools ===\nbake: Bakes.\n{"type":"object"}',
        "=== system ===\nBe brief.",
        "=== user Ife ===\nOat?\n\\x1b[2J\ufffd\n",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--request", "4"], "has only 3 requests"), (["--text", "--json"], "either --json or --text")],
)
def test_a_wrong_option_names_its_fix(explain, options, cause):
    with pytest.raises(SetupError, match=cause):
        explain(turns(3), *options)
