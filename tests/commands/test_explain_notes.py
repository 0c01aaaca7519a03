"""`trimproxy explain` says what the playground says."""

import json

import pytest

from tests.harness import run, turns

POLICY = """
upstreams:
  local: {url: "http://127.0.0.1:1"}
models:
  strict: {upstream: stub, budget: 5, over_budget: reject}
  watched: {upstream: stub, budget: 100, shadow: true}
  roomy: {upstream: stub, budget: 8k, recall: true}
  qwen3: {upstream: local}
  "claude-*": {upstream: stub}
"""


@pytest.mark.parametrize(
    ("model", "sentences"),
    [
        ("unknown", ["refuses this request with 404"]),
        ("strict", ["refuses this request with 400. The prompt is too long"]),
        ("watched", ["In shadow mode"]),
        ("roomy", ["Recall added nothing: nothing was dropped"]),
        ("qwen3", ["window is not known", "asks this upstream for no window"]),
        ("claude-sonnet-5-5", ["the `messages` API", "`budget` is `auto`, which comes to"]),
    ],
)
def test_explain_gives_its_reasons(tmp_path, model, sentences):
    (tmp_path / "policies.yaml").write_text(POLICY)
    printed = run(tmp_path, "explain", "-", "--model", model, input=json.dumps(turns(9))).stdout
    assert [sentence for sentence in sentences if sentence not in printed] == []
    assert ("refuses" in printed) == ("refuses" in sentences[0])


def test_explain_says_why_recall_was_skipped(tmp_path):
    (tmp_path / "policies.yaml").write_text(POLICY)
    marked = {"cache_control": {"type": "ephemeral"}}
    body = {"model": "roomy", "system": [{"type": "text", "text": "Hi.", **marked}] * 3, "messages": turns(300)}
    printed = run(tmp_path, "explain", "-", "--api", "messages", input=json.dumps(body | marked)).stdout
    assert "the request has all four already" in " ".join(printed.split())


@pytest.mark.parametrize(
    ("padding", "fate"), [("", "quoted"), (" It is so." * 150, "excerpted")], ids=["short", "long"]
)
def test_the_best_match_is_recalled_however_long_and_is_not_shown_as_dropped(tmp_path, padding, fate):
    messages = turns(200)
    messages[100]["content"] = f"The spare key is under the flowerpot.{padding}"
    messages[-1]["content"] = "Where is the spare key?"
    printed = run(tmp_path, "explain", "-", "--budget", "4000", "--json", input=json.dumps(messages)).stdout
    assert json.loads(printed)["messages"][100]["fate"] == fate
