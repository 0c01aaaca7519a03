"""The model list, aliases, a client's models and spending caps on Ollama's own routes."""

import pytest
from aiohttp import web

from tests.team.rig import AGENT, BOT, HI, spending

QWEN = {"name": "qwen3:latest", "model": "qwen3:latest", "digest": "a" * 64, "size": 5, "details": {"family": "qwen3"}}
QWEN["modified_at"] = "2026-05-01T10:00:00Z"


async def ollama(call):
    if call.path == "/api/tags":
        return web.json_response({"models": [QWEN, {**QWEN, "name": "unrouted:1b"}]})
    if call.path == "/v1/models":
        return web.json_response({"object": "list", "data": [{"id": "qwen3:latest"}]})
    lines = b'{"response":"Hi","done":false}\n{"done":true,"prompt_eval_count":70,"eval_count":30}\n'
    return web.Response(body=lines, content_type="application/x-ndjson")


@pytest.fixture
def proxy(team):
    team.upstream.handler, team.upstream.answers_look_ups = ollama, True
    local = {"url": team.upstream.url.removesuffix("/v1"), "api": "ollama"}
    return team.set(
        upstreams={"hosted": team.upstream.url.replace("http:", "https:"), "local": local},
        defaults={"budget": "none"},
        models={
            "short": {"upstream": "local", "model": "qwen3"},
            "qwen*": {"upstream": "local"},
            "gpt-5.5": {"upstream": "hosted"},
        },
        clients={
            "bot": {"key_env": "BOT_KEY", "models": ["short"], "cap": {"tokens": 200}},
            "agent": {"key_env": "AGENT_KEY"},
        },
    )


def test_the_tags_follow_the_policy(proxy):
    def tags(key):
        return proxy.http.get("/api/tags", headers=key).json()["models"]

    alias = {**QWEN, "name": "short", "model": "short"}
    assert (tags(AGENT), tags(BOT)) == ([alias, QWEN], [alias])
    listed = proxy.http.get("/v1/models", headers=AGENT).json()["data"]
    assert [model["id"] for model in listed] == ["short", "gpt-5.5", "qwen3:latest"]


def test_aliases_models_and_caps_hold(proxy, team):
    def post(route, **fields):
        return proxy.http.post(f"/api/{route}", json=fields, headers=BOT)

    for route, field in (("generate", "model"), ("embed", "model"), ("show", "name"), ("chat", "model")):
        assert post(route, **{field: "qwen3"}, messages=HI).status_code == 403
    assert post("generate", model="short", prompt="Hi").status_code == 200
    assert post("chat", model="short", messages=HI).status_code == 200
    assert spending(proxy)[0]["tokens"] == 200
    refused = post("embed", model="short", input="Hi")
    assert refused.status_code == 429 and "spending cap" in refused.json()["error"]
    assert post("show", name="short").status_code == 200
    assert [call.json["model"] for call in team.upstream.calls] == ["qwen3"] * 3
