import json
import os
import time

import pytest
from aiohttp import web

from tests.harness import ADMIN_KEY, assistant, run, system, turns, user, wait_for
from tests.team.rig import BOT, HI, KEYS, new_key, using
from trimproxy.captures import folder
from trimproxy.captures.redacting import without_keys, without_secret_fields
from trimproxy.dialects import DIALECTS, raw
from trimproxy.policy.schema import CaptureSettings
from trimproxy.upstream.caller import new_id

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
    assert printed["dropped"] == int(reply.headers["x-trim-dropped"])
    assert f"{printed['dropped']} dropped" in run(proxy.folder, "explain", "--id", id).stdout

    held_upstream = {"model": "short", "previous_response_id": "r", "input": [{"type": "function_call_output"}]}
    captured(proxy, proxy.http.post("/v1/responses", json=held_upstream))
    (tmp_path / "captured" / f"{new_id()}.capture.json").write_text('{"capture": ')
    replayed = run(proxy.folder, "replay", tmp_path / "captured", "--json")
    assert json.loads(replayed.stdout)["conversations"] == 1 and json.loads(replayed.stdout)["merged"] == 5
    assert "is damaged" in replayed.stderr and "Left out 1 request" in replayed.stderr


def trial_of(proxy, capture, **overrides):
    asked = {"request": capture["request"], "api": capture["api"], "capture": capture["id"], "overrides": overrides}
    return proxy.http.post("/trim/api/explain", json=asked, headers=proxy.admin).json()


def outcome(explanation):
    return [explanation[name] for name in ("budget", "tokens_before", "tokens_after", "dropped", "messages", "body")]


def counting(bytes_a_token):
    async def handler(call):
        return await using(len(call.body) // bytes_a_token)(call)

    return handler


@pytest.mark.parametrize("bytes_a_token", [3, 7])
@pytest.mark.parametrize("asked", [None, 3000])
def test_a_trial_at_the_calls_own_budget_equals_it_at_every_turn(team, tmp_path, bytes_a_token, asked):
    proxy = team.set(models={"short": MODELS["short"] | {"budget": 4000}}, capture=str(tmp_path))
    team.upstream.handler = counting(bytes_a_token)
    headers = new_key() | ({"x-trim-budget": str(asked)} if asked else {})
    replies = [proxy.chat(turns(count), "short", headers) for count in range(10, 160, 8)]
    captures = [captured(proxy, reply).json() for reply in replies]
    for capture in captures:
        assert (
            outcome(trial_of(proxy, capture))
            == outcome(trial_of(proxy, capture, budget=asked or 4000))
            == outcome(capture)
        )
    last = captures[-1]
    assert last["dropped"] and "correction that the proxy has learnt" in str(trial_of(proxy, last)["notes"])

    lower = proxy.chat(turns(154), "short", headers | {"x-trim-budget": "2500"})
    assert outcome(trial_of(proxy, last, budget=2500)) == outcome(captured(proxy, lower).json())
    proxy.http.get("/trim/api/overview", headers=proxy.admin)  # This waits until the ledger has every call.
    pasted = trial_of(proxy, last | {"id": None}, budget=2500)
    assert outcome(pasted) == outcome(captured(proxy, lower).json())
    other_tokenizer = trial_of(proxy, last, tokenizer="chars4")
    assert "correction" not in str(other_tokenizer["notes"])


def test_explain_counts_a_capture_with_its_correction_as_the_playground_does(team, tmp_path):
    proxy, key = team.set(models=MODELS, capture=str(tmp_path / "captured")), new_key()
    team.upstream.handler = counting(2)
    for count in range(40, 46):
        capture = captured(proxy, proxy.chat(turns(count), "short", key)).json()
    file, bare = folder.file_of(tmp_path / "captured", capture["id"]), tmp_path / "bare.json"
    bare.write_text(capture["request"])

    def explained(path, *options):
        printed = run(proxy.folder, "explain", path, "--json", *options).stdout
        return json.loads(printed) | {"body": raw.members(printed.strip().encode())["body"].decode()}

    assert outcome(explained(file)) == outcome(capture)
    for path in (file, file.parent):
        tried = explained(path, "--budget", "1100")
        assert outcome(tried) == outcome(trial_of(proxy, capture, budget=1100))
        assert "correction that the proxy has learnt" in str(tried["notes"])
    uncorrected = explained(bare, "--budget", "1100")
    assert uncorrected["tokens_before"] < tried["tokens_before"] and uncorrected["cuts"] != tried["cuts"]


def test_a_trial_of_a_call_has_its_summary_and_facts_and_stores_no_summary_of_its_own(team, tmp_path):
    rules = {"budget": 2500, "summary": {"prefetch": False}, "facts": True}
    proxy, key = team.set(models={"m": rules}, capture=str(tmp_path)), new_key()
    team.upstream.handler = using(0)
    proxy.http.put("/trim/api/facts/asha", json={"city": "Pokhara"}, headers=key).raise_for_status()
    capture = captured(proxy, proxy.chat(turns(90), headers=key | {"x-trim-user": "asha"})).json()
    assert "Pokhara" in capture["body"] and outcome(trial_of(proxy, capture)) == outcome(capture)
    assert "stub wrote this summary" in str(trial_of(proxy, capture, budget=700)["notes"])
    again = proxy.chat(turns(90), headers=key | {"x-trim-user": "asha", "x-trim-budget": "700"})
    assert again.headers["x-trim-summary"] == "fresh"


def test_a_trial_of_a_compaction_is_one_though_only_a_header_said_so(team, tmp_path):
    proxy = team.set(models={"m": {"budget": 100, "max_turns": 2}}, capture=str(tmp_path))
    name, key, value = DIALECTS["responses"].custody.compaction_header
    headers = {name.decode(): json.dumps({key: value})}
    reply = proxy.http.post("/v1/responses", json={"model": "m", "input": turns(9)}, headers=headers)
    capture = captured(proxy, reply).json()
    assert not capture["dropped"] and outcome(trial_of(proxy, capture)) == outcome(capture)


def test_a_capture_that_has_no_learnt_counts_is_tried_with_todays(team, tmp_path):
    proxy, key = team.set(models=MODELS, capture=str(tmp_path)), new_key()
    team.upstream.handler = counting(3)
    for count in range(40, 46):
        capture = captured(proxy, proxy.chat(turns(count), "short", key)).json()
    file = folder.file_of(tmp_path, capture["id"])
    written = json.loads(file.read_bytes())
    del written["capture"]["learnt"], written["capture"]["is_compaction"]
    file.write_text(json.dumps(written))
    assert outcome(trial_of(proxy, capture)) == outcome(capture)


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
