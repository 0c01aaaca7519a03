import re

from tests.harness import ROOT, turns


def test_the_examples_run_and_each_sends_a_trimmed_request(upstream, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policies.yaml").write_text("models: {gpt-*: {budget: 4k}}")
    for vendor, url in {"OPENAI": upstream.url, "ANTHROPIC": upstream.url.removesuffix("/v1")}.items():
        monkeypatch.setenv(f"{vendor}_BASE_URL", url)
        monkeypatch.setenv(f"{vendor}_API_KEY", "key")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    names = {"history": turns(100, words=100)}

    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)

    assert names["result"].tokens_after <= 4000 < names["result"].tokens_before
    chats = [call for call in upstream.calls if b"<transcript>" not in call.body]
    paths = ["chat/completions", "responses", "messages", "chat/completions", "messages"]
    assert [call.path for call in chats] == [f"/v1/{path}" for path in paths]
    for call in chats:
        assert 1 < len(call.json.get("messages") or call.json["input"]) < 100
    assert b"summary>" in chats[1].body
    assert len(capsys.readouterr().out.splitlines()) >= 5
