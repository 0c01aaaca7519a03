"""Aliases, lower budgets, and which models a client may use."""

import gzip
import json

import httpx
import pytest

import trimproxy
from tests.harness import turns, wait_for
from tests.team.rig import AGENT, BOT, HI
from trimproxy.dialects import DIALECTS

MODELS = {
    "short": {"model": "gpt-5.5", "budget": 100},
    "roomy": {"budget": 400},
    "whole": {},
    "open": {"budget": "auto"},
}
CLIENTS = {
    "bot": {"key_env": "BOT_KEY", "budget": 200, "models": ["short", "ROOM?"]},
    "agent": {"key_env": "AGENT_KEY"},
}


@pytest.fixture(scope="module")
def proxy(shared):
    azure = shared.upstream.url.replace("/v1", "/openai")
    models = {**MODELS, "nickname": {"upstream": "azure", "model": "deployed"}}
    return shared.set(models=models, clients=CLIENTS, upstreams={"up": shared.upstream.url, "azure": azure})


@pytest.mark.parametrize("encoding", ["", "gzip"])
def test_an_alias_changes_only_the_models_name(proxy, team, encoding):
    body = b'{ "seed": 1.10, "model" : "short", "messages": [{"role": "user", "content": "\\u0048i"}] }'
    headers = {**AGENT, "content-encoding": encoding} if encoding else AGENT
    proxy.http.post("/v1/chat/completions", content=gzip.compress(body) if encoding else body, headers=headers)
    (call,) = team.upstream.calls
    assert call.body == body.replace(b"short", b"gpt-5.5")
    assert "content-encoding" not in call.headers


def test_the_ledger_goes_by_the_alias_and_the_price_by_the_model(proxy, team):
    reply = proxy.chat(turns(20), "short", AGENT)
    assert team.upstream.calls[0].json["model"] == "gpt-5.5"
    assert int(reply.headers["x-trim-tokens-after"]) <= 100
    rows = {row["model"]: row for row in proxy.http.get("/trim/api/overview", headers=proxy.admin).json()["models"]}
    assert "gpt-5.5" not in rows and rows["short"]["cost_usd"] > 0


def test_an_alias_holds_on_relayed_routes_and_in_azures_path(proxy, team):
    proxy.http.post("/v1/embeddings", json={"model": "short", "input": "a"}, headers=BOT)
    proxy.http.post("/v1/audio/transcriptions", data={"model": "short"}, files={"file": b"short"}, headers=BOT)
    proxy.http.post("/openai/deployments/nickname/chat/completions", json={"messages": HI}, headers=AGENT)
    team.upstream.answers_look_ups = True
    proxy.http.get("/v1/models/short", headers=BOT)
    embedding, form, azure, described = team.upstream.calls
    assert embedding.json == {"model": "gpt-5.5", "input": "a"}
    assert b"\r\ngpt-5.5\r\n" in form.body and form.body.count(b"short") == 1
    assert azure.path == "/openai/deployments/deployed/chat/completions"
    assert described.path == "/v1/models/gpt-5.5"


@pytest.mark.parametrize(
    ("model", "key", "asked", "budget"),
    [
        ("roomy", AGENT, None, 400),
        ("roomy", BOT, None, 200),
        ("short", BOT, None, 100),
        ("roomy", AGENT, "0.3K", 300),
        ("roomy", BOT, "1,000", 200),
        ("roomy", AGENT, "none", 400),
        ("whole", AGENT, "150", 150),
        ("open", AGENT, "150", 150),
    ],
)
def test_the_lowest_budget_holds(proxy, model, key, asked, budget):
    reply = proxy.chat(turns(30), model, {**key, "x-trim-budget": asked} if asked else key)
    assert int(reply.headers["x-trim-tokens-after"]) <= int(reply.headers["x-trim-budget"]) == budget


@pytest.mark.parametrize("asked", ["lots", "0", "-5", "8.000", "9" * 5000])
def test_a_bad_budget_is_refused(proxy, team, asked):
    reply = proxy.chat(HI, "roomy", {**AGENT, "x-trim-budget": asked})
    assert (reply.status_code, team.upstream.calls) == (400, [])
    assert "x-trim-budget" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "fields", "status"),
    [
        ("/v1/chat/completions", {"model": "gpt-5.5"}, 403),
        ("/v1/chat/completions", {}, 403),
        ("/v1/chat/completions", {"model": "short", "Model": "whole"}, 400),
        ("/openai/deployments/whole/chat/completions", {"model": "short"}, 403),
        ("/v1/completions", {"model": "whole"}, 403),
        ("/v1/completions", {}, 403),
        ("/v1/chat/completions", {"model": "short", "models": ["rooms", "whole"]}, 403),
        ("/v1/completions", {"model": "short", "Models": "whole"}, 403),
        ("/v1/messages", {"model": "short", "fallbacks": [{"model": "whole"}]}, 403),
        ("/v1/chat/completions", {"model": "short", "fallbacks": [{"short": ["whole"]}]}, 403),
        ("/v1/messages", {"model": "short", "tools": [{"type": "advisor_20260301", "model": "whole"}]}, 403),
        ("/v1/messages/count_tokens", {"model": "whole"}, 403),
    ],
)
def test_a_client_reaches_only_its_own_models(proxy, team, path, fields, status):
    assert proxy.http.post(path, json={"messages": HI, **fields}, headers=BOT).status_code == status
    assert team.upstream.calls == []


def test_every_reply_has_an_id_that_the_log_has_too(proxy):
    replies = [
        proxy.chat(turns(2), "roomy", BOT),
        proxy.chat(turns(3), "roomy", BOT, stream=True),
        proxy.chat(HI, "whole", BOT),
        proxy.http.post("/v1/embeddings", json={"model": "roomy"}, headers=BOT),
    ]
    ids = [reply.headers["x-trim-id"] for reply in replies]
    wait_for(lambda: all(id in proxy.log for id in ids))
    lines = [next(line for line in proxy.log.splitlines() if id in line) for id in ids]
    assert len(set(ids)) == 4 and all("client bot" in line for line in lines)
    assert lines[0].split("conversation ")[1] == lines[1].split("conversation ")[1]


def test_the_library_has_aliases_and_lower_budgets_and_writes_nothing(upstream, tmp_path):
    policy = {"defaults": {"tokenizer": "chars4"}, "models": MODELS, "capture": str(tmp_path / "captured")}
    for history in (HI, turns(20)):
        assert trimproxy.Trimmer(policy).trim(history, model="short").request["model"] == "gpt-5.5"
    with httpx.Client(transport=trimproxy.Transport(policy), base_url=upstream.url, trust_env=False) as client:
        body = {"model": "short", "messages": turns(20)}
        reply = client.post("/chat/completions", json=body, headers={"x-trim-budget": "60"})
    assert upstream.calls[0].json["model"] == "gpt-5.5"
    assert reply.headers["x-trim-budget"] == "60" and reply.headers["x-trim-id"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("user_id", "named"),
    [
        (json.dumps({"device_id": "d3v", "account_uuid": "", "session_id": "5e-55"}), "d3v"),
        (json.dumps({"device_id": "d3v", "account_uuid": "ac-c", "session_id": "5e-55"}), "ac-c"),
        ("user_d3v_account__session_5e-55", "d3v"),
        ("user_d3v_account_ac-c_session_5e-55", "ac-c"),
        ('{"device_id": "an app of its own"}', '{"device_id": "an app of its own"}'),
        ("user_7", "user_7"),
    ],
)
def test_claude_codes_user_is_the_same_in_every_session(user_id, named):
    body = json.dumps({"messages": HI, "metadata": {"user_id": user_id}}).encode()
    assert DIALECTS["messages"].read(body).user() == named
