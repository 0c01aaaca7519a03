import json
import os
import time

import pytest
from aiohttp import web

from tests.harness import ADMIN_KEY, assistant, run, system, turns, user, wait_for
from tests.team.rig import BOT, HI, KEYS, new_key, using
from trimproxy.captures import folder
from trimproxy.captures.redacting import without_keys, without_secret_fields
from trimproxy.policy.schema import CaptureSettings
from trimproxy.upstream.ids import new_id

MODELS = {
    "short": {"model": "unknown-to-us", "budget": 1500, "tokenizer": None},
    "strict": {"budget": 5, "over_budget": "reject"},
    "watched": {"budget": 100, "shadow": True},
}


def captured(proxy, reply):
    return proxy.http.get(f"/trim/api/captures/{reply.headers['x-trim-id']}", headers=proxy.admin)


def test_nothing_is_captured_by_default(team):
    proxy = team.set()
    assert "Set `capture`" in captured(proxy, proxy.chat(HI)).json()["error"]["message"]
    assert not list(proxy.folder.glob("*.capture.json"))


def test_a_capture_has_what_was_sent_with_the_servers_learnt_counts(team, tmp_path):
    proxy, key = team.set(models=MODELS, capture=str(tmp_path / "captured")), new_key()
    team.upstream.handler = using(2200)
    for count in range(40, 46):
        reply = proxy.chat([system("Be brief."), *turns(count)], "short", key, user="asha")
    id, shown = reply.headers["x-trim-id"], captured(proxy, reply).json()
    assert shown["body"].encode() == team.upstream.calls[-1].body
    assert shown["request"].encode() == reply.request.content
    assert (shown["id"], shown["user"], shown["model"], shown["status"]) == (id, "asha", "short", 200)
    assert shown["messages"][0] | {"role": "system", "fate": "kept", "preview": "Be brief."} == shown["messages"][0]

    printed = json.loads(run(proxy.folder, "explain", "--id", id, "--json").stdout)
    assert printed == shown | {"body": team.upstream.calls[-1].json, "request": json.loads(reply.request.content)}
    unlearnt = json.loads(run(proxy.folder, "explain", tmp_path / "captured" / f"{id}.capture.json", "--json").stdout)
    assert unlearnt["dropped"] != printed["dropped"] == int(reply.headers["x-trim-dropped"])
    assert f"{printed['dropped']} dropped" in run(proxy.folder, "explain", "--id", id).stdout

    held_upstream = {"model": "short", "previous_response_id": "r", "input": [{"type": "function_call_output"}]}
    captured(proxy, proxy.http.post("/v1/responses", json=held_upstream))
    (tmp_path / "captured" / f"{new_id()}.capture.json").write_text('{"capture": ')
    replayed = run(proxy.folder, "replay", tmp_path / "captured", "--json")
    assert json.loads(replayed.stdout)["conversations"] == 1 and json.loads(replayed.stdout)["merged"] == 5
    assert "is damaged" in replayed.stderr and "Left out 1 request" in replayed.stderr


def test_a_capture_says_when_the_trimmed_request_was_not_sent(team, tmp_path):
    proxy = team.set(models=MODELS, capture=str(tmp_path))
    refused, watched = (captured(proxy, proxy.chat(turns(9), model)).json() for model in ("strict", "watched"))
    assert (refused["status"], refused["was_sent"]) == (400, False) and "too long" in refused["refusal"]
    assert watched["shadow"] and watched["dropped"] and watched["body"] == watched["request"]


def test_a_retry_that_was_sent_over_its_budget_is_not_shown_as_refused(team, tmp_path):
    async def overflowing(call):
        message = "This model's maximum context length is 1000 tokens. However, your messages resulted in 3000 tokens."
        return web.json_response({"error": {"message": message}}, status=400)

    proxy = team.set(models={"strict": {"budget": 5000, "over_budget": "reject"}}, capture=str(tmp_path))
    team.upstream.handler = overflowing
    shown = captured(
        proxy, proxy.chat([*turns(40), assistant("So?"), user("word " * 1000)], "strict", new_key())
    ).json()
    assert shown["over_budget"] and shown["body"].encode() == team.upstream.calls[-1].body
    assert (shown["was_sent"], shown["refusal"]) == (True, None)


def test_a_capture_is_private_and_has_no_key(team, tmp_path):
    upstreams = {"up": {"url": team.upstream.url, "api_key_env": "HELD_KEY"}}
    clients = {"bot": {"key_env": "BOT_KEY"}, "agent": {"key_env": "AGENT_KEY"}}
    proxy = team.set(upstreams=upstreams, clients=clients, models=MODELS, capture=str(tmp_path / "captured"))
    messages = [
        user(f"env says {ADMIN_KEY} and {KEYS}"),
        assistant("Oh."),
        *turns(60),
        assistant("So"),
    ]
    servers = [{"type": "url", "url": "https://mcp.example.org/s/hush?k=hush", "authorization_token": "hush"}]
    body = {"model": "short", "max_tokens": 9, "messages": [*messages, user("\ud83d")], "mcp_servers": servers}
    reply = proxy.http.post("/v1/messages", content=json.dumps(body), headers=BOT)
    assert captured(proxy, reply).json()["dropped"] and b"hush" in team.upstream.calls[0].body
    (file,) = (tmp_path / "captured").iterdir()
    assert not any(secret.encode() in file.read_bytes() for secret in ("hush", ADMIN_KEY, *KEYS.values()))
    assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
    assert proxy.http.get(f"/trim/api/captures/{reply.headers['x-trim-id']}", headers=BOT).status_code == 401


def test_only_credentials_are_redacted():
    function = {"type": "function", "parameters": {"properties": {"headers": {"type": "object"}}}}
    mcp = {"type": "mcp", "server_url": "https://me:hush@mcp.example.org/hush", "headers": {"x": "hush"}}
    items = [user('{"api_key": "quoted"}'), {"type": "additional_tools", "tools": [{"authorization": "hush"}]}]
    kept = json.loads(without_secret_fields(json.dumps({"tools": [function, mcp], "input": items}).encode()))
    assert "hush" not in str(kept) and kept["tools"][1]["server_url"] == "https://mcp.example.org"
    assert (kept["tools"][0], kept["input"][0]) == (function, items[0])


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [assistant([{"type": "tool_use", "input": {"headers": ["Name"], "tools": {"api_key": 1}}}])]},
        {"messages": [{"role": "assistant", "tool_calls": [{"function": {"arguments": {"headers": ["Name"]}}}]}]},
        {"input": [{"type": "tool_search_call", "arguments": {"server_url": "https://example.org/a"}}]},
        {"tools": [{"name": "table", "input_examples": [{"headers": ["Name"]}]}]},
    ],
)
def test_a_calls_arguments_are_kept_whatever_their_names(body):
    assert without_secret_fields(json.dumps(body).encode()) == json.dumps(body).encode()


def test_a_key_is_hidden_whole_and_however_json_spells_it():
    written = rb'["0123/456+789ab", "0123\/456\u002B789ab", "{\"a\": \"0123\\/456+789ab\"}", "ollama"]'
    hidden = json.loads(without_keys(written, ["0123/456+789", "0123/456+789ab", "ollama"]))
    assert hidden == ["[redacted]", "[redacted]", '{"a": "[redacted]"}', "ollama"]


def test_a_folder_that_takes_no_writes_fails_no_chat(team, tmp_path):
    (tmp_path / "taken").write_text("")
    proxy = team.set(capture=str(tmp_path / "taken" / "captured"))
    replies = [proxy.chat(HI) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200] * 3 and captured(proxy, replies[-1]).status_code == 404
    (tmp_path / "taken").unlink()
    assert captured(proxy, proxy.chat(HI)).status_code == 200
    wait_for(lambda: "3 were missed" in proxy.log)
    assert proxy.log.count("go uncaptured") == 1


def test_a_busy_folder_stays_within_its_size(team, tmp_path):
    proxy = team.set(capture={"folder": str(tmp_path), "max_mb": 1})
    replies = [proxy.chat([user("word " * 20_000)]) for _ in range(15)]
    assert [captured(proxy, replies[at]).status_code for at in (-1, 0)] == [200, 404]
    assert 1 << 19 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1 << 20


def test_expiry_deletes_only_old_captures(tmp_path):
    old, new = new_id(), new_id()
    for id in (old, new):
        folder.write(tmp_path, id, b"{}")
    others = [tmp_path / name for name in ("notes.json", "mine.capture.json", f"{old}.json")]
    for file in (*others, folder.file_of(tmp_path, old)):
        file.touch()
        os.utime(file, (0, time.time() - 8 * 86_400))
    folder.expire(CaptureSettings(str(tmp_path)))
    assert set(tmp_path.iterdir()) == {*others, folder.file_of(tmp_path, new)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a file"),
        (["--id", "0" * 20], "sets no `capture`"),
        ([".", "--id", "0" * 20], "has no request"),
        ([".", "--id", "../policies"], "is not a request's id"),
    ],
)
def test_explain_says_why_it_has_no_capture(tmp_path, arguments, message):
    assert message in run(tmp_path, "explain", *arguments).stderr
