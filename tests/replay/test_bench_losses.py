"""What `python -m bench.keeping` says of edits, of the user's words and of rules."""

import gzip
import json
from argparse import Namespace

import pytest

from bench import keeping
from tests.harness import turns
from tests.replay.test_losses import session
from trimproxy.refusal import SetupError

CHAT = {"model": "gpt-5.5", "messages": turns(60, words=40)}
RULES = [keeping.Rule("Never use tables.", "bans"), keeping.Rule("I  like tea.", "likes")] * 2


def test_blind_edits_and_the_users_words_are_scored():
    run = session("chat", 5, 15) | {"model": "gpt-5.5"}
    whole, last_step = (keeping.score([run], lambda asked, at=at: asked["messages"][at:], 500) for at in (0, -2))
    assert (sum(whole.blind), sum(last_step.blind), len(last_step.blind)) == (0, 5, 20)
    assert (set(whole.words), set(last_step.words)) == ({1}, {0})


def test_a_rule_is_planted_in_mid_chat_alone_or_ahead_of_other_words():
    for number in range(20):
        messages = keeping.planted(CHAT, "Be brief.", number)["messages"]
        [at] = [at for at, message in enumerate(messages) if message["content"].startswith("Be brief.")]
        assert 12 <= at <= 60 and messages[at]["role"] == messages[-1]["role"] == "user"
        assert (messages[at]["content"] == "Be brief.") == (number % 2 == 0)


def test_each_kind_of_rule_has_the_share_that_is_still_sent():
    trims = {
        "All": lambda request: request["messages"],
        "Bans": lambda request: [message for message in request["messages"] if "tables" in message["content"]],
    }
    heading, _, everything, bans = keeping.rules_table([CHAT], RULES, trims, 2000)
    assert heading.startswith("| | bans (2) | likes (2) |")
    assert everything.startswith("| All | 100.0% | 100.0% |") and everything.endswith("| 100.0% |")
    assert bans.startswith("| Bans | 100.0% | 0.0% |") and bans.endswith("| 0.0% |")


def report(folder, rules, budget=2100):
    (folder / "chats.jsonl").write_text(json.dumps({"name": "one", "messages": CHAT["messages"], "questions": []}))
    (folder / "rules.gz").write_bytes(gzip.compress(rules.encode()))
    files = {"path": folder / "chats.jsonl", "rules": folder / "rules.gz"}
    return list(keeping.report_on_rules(Namespace(**files, budget=budget, model="gpt-5.5", cliffcompaction=False)))


def test_rules_read_the_same_as_text_and_as_json(tmp_path):
    lines = report(tmp_path, "\ufeffBe brief.\r\n\r\nNo salt.\r\n")
    assert lines == report(tmp_path, '{"text": "Be brief."}\n{"text": "No salt.", "source": "ours"}')
    assert "Rules (2)" in lines[1] and any(line.startswith("| Plain dropping | 0.0% |") for line in lines)


@pytest.mark.parametrize(
    ("rules", "budget", "cause"),
    [
        ("\n", 2100, "is empty"),
        ('{"rule": "Be brief."}', 2100, "line 1 has no rule"),
        ("Hush.", 9000, "Lower --budget"),
    ],
)
def test_a_file_of_no_use_names_the_fix(tmp_path, rules, budget, cause):
    with pytest.raises(SetupError, match=cause):
        report(tmp_path, rules, budget)
