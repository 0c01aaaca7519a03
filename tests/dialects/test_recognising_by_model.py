"""A saved request that several APIs would take goes by what is usual in one, by its model, and by its upstream."""

import json

import pytest

from trimproxy import saved
from trimproxy.policy.loading import load

HI = {"role": "user", "content": "Hi"}
CLAUDE = {"model": "claude-sonnet-5-5", "messages": [HI]}
POLICY = """
upstreams:
  anthropic: {url: "https://api.anthropic.com/v1"}
  ollama: {url: "http://127.0.0.1:11434", api: ollama}
models:
  smart: {upstream: anthropic, model: claude-sonnet-5-5}
  "qwen*": {upstream: ollama}
"""


@pytest.mark.parametrize(
    ("api", "body", "model"),
    [
        ("messages", CLAUDE, None),
        ("messages", [HI], "claude-sonnet-5-5"),
        ("messages", {"messages": [HI], "stop_sequences": ["."]}, None),
        ("messages", {"messages": [HI], "output_config": {}}, None),
        ("messages", {"messages": [HI], "tools": [{"type": "bash_20250124", "name": "bash"}]}, None),
        ("messages", CLAUDE | {"model": "smart"}, None),
        ("messages", [HI], "smart"),
        ("ollama", CLAUDE | {"model": "qwen3"}, None),
        ("responses", {"model": "smart", "input": "Hi"}, None),
        ("chat", CLAUDE, "gpt-5.5"),
        ("chat", CLAUDE | {"model": "anthropic/claude-sonnet-5-5", "thinking": {}}, None),
        ("chat", CLAUDE | {"stream_options": {}}, None),
        ("chat", CLAUDE | {"tools": [{"type": "function", "function": {"name": "f"}}]}, None),
        ("chat", [{"role": "system", "content": "Be brief."}, HI], "smart"),
        ("chat", [{"role": "user", "content": [{"type": "image_url"}]}], "claude-sonnet-5-5"),
    ],
)
def test_the_api_of_a_saved_request(tmp_path, api, body, model):
    (tmp_path / "policies.yaml").write_text(POLICY)
    [conversation] = saved.read(json.dumps(body), "saved").conversations
    assert conversation.as_request(None, model, load(tmp_path / "policies.yaml"))[0].name == api
