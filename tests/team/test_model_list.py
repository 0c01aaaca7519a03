import asyncio

import anthropic
import openai
import pytest
from aiohttp import web

from tests.harness import wait_for
from tests.team.rig import BOT, HI, KEYS, new_key

LISTS = {
    "first": [{"id": "gpt-5.5", "max_model_len": 9000}, {"id": "unrouted"}, {"id": "qwen-of-the-first"}],
    "second": [{"id": "qwen3"}, {"id": "gpt-of-the-second"}, {"id": "models/qwen4"}],
    "held": [{"id": "claude-sonnet-5-5", "display_name": "Sonnet"}],
}
MODELS = {
    "short": {"upstream": "first", "model": "gpt-5.5"},
    "fast": {"upstream": "held", "model": "claude-sonnet-5-5"},
    "lab": {"upstream": "stub"},
    "gpt-*": {"upstream": "first"},
    "qwen*": {"upstream": "second"},
    "claude-*": {"upstream": "held"},
}
ALL = ["short", "fast", "lab", "gpt-5.5", "qwen3", "qwen4", "claude-sonnet-5-5"]


async def listing(call):
    return web.json_response({"data": LISTS[call.path.split("/")[1]]})


@pytest.fixture
def start(team):
    def with_policy(**top):
        urls = {name: {"url": team.upstream.url.replace("/v1", f"/{name}/v1")} for name in LISTS}
        urls["held"] |= {"api": "messages", "api_key_env": "HELD_KEY", "open": True}
        team.upstream.handler = listing
        return team.set(upstreams=urls, defaults={}, models=MODELS, **top)

    return with_policy


def names(reply):
    return [model["id"] for model in reply.json()["data"]]


def test_each_sdk_lists_what_the_policy_routes(start):
    proxy = start()
    with openai.OpenAI(base_url=proxy.url, api_key="for-openai") as client:
        models = list(client.models.list())
    assert [model.id for model in models] == ALL
    assert (models[0].object, models[0].max_model_len) == ("model", 9000)
    with anthropic.Anthropic(base_url=proxy.origin, api_key="for-anthropic") as client:
        shown = {model.id: model.display_name for model in client.models.list(limit=2)}
    assert list(shown) == ALL
    assert (shown["fast"], shown["claude-sonnet-5-5"]) == ("fast", "Sonnet")


def test_a_callers_key_and_query_reach_one_upstream_and_lists_are_cached_for_each_caller(start, team):
    proxy, key = start(), new_key()
    for headers in (key, key):
        proxy.http.get("/v1/models?api-version=1", headers=headers)
    seen = {
        call.path: call.headers.get("authorization") or call.headers.get("x-api-key") for call in team.upstream.calls
    }
    assert len(team.upstream.calls) == 3
    assert seen == {
        "/first/v1/models?api-version=1": key["authorization"],
        "/second/v1/models": None,
        "/held/v1/models?limit=1000": KEYS["HELD_KEY"],
    }
    proxy.http.get("/v1/models?api-version=1", headers=new_key())
    assert len(team.upstream.calls) == 6


def test_a_client_sees_only_its_own_models(start, team):
    proxy = start(clients={"bot": {"key_env": "BOT_KEY", "models": ["short", "qwen*"]}})
    assert names(proxy.http.get("/v1/models", headers=BOT)) == ["short", "qwen3", "qwen4"]
    assert not any(KEYS["BOT_KEY"] in str(call.headers) for call in team.upstream.calls)
    assert proxy.http.get("/v1/models").status_code == 401


def test_a_slow_or_broken_upstream_costs_only_its_own_models(start, team):
    proxy, key, is_released = start(), new_key(), []

    async def troubled(call):
        if call.path.startswith("/held"):
            return web.Response(text="<html>")
        while call.path.startswith("/second") and not is_released:
            await asyncio.sleep(0.02)
        return await listing(call)

    team.upstream.handler = troubled
    reply = proxy.http.get("/v1/models", headers=key)
    assert names(reply) == ["short", "fast", "lab", "gpt-5.5"]
    assert reply.headers["x-trim-missing"] == "second, held"
    is_released.append(True)
    wait_for(lambda: "qwen3" in names(proxy.http.get("/v1/models", headers=key)))
    assert sum(call.path.startswith("/second") for call in team.upstream.calls) == 1


def test_a_clients_own_models_may_be_its_fallbacks(team):
    proxy = team.set(clients={"bot": {"key_env": "BOT_KEY", "models": ["m", "qwen*"]}})
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"model": {}}}}}]
    assert proxy.chat(HI, headers=BOT, models=["qwen3"], fallbacks=[{"model": "m"}], tools=tools).status_code == 200


def test_codex_still_gets_its_backends_catalogue(start):
    assert start().http.get("/v1/models?client_version=1.0").json() == {"data": LISTS["first"]}


@pytest.mark.parametrize(("field", "name"), [("models", "slug"), ("data", "id")])
def test_the_catalogue_keeps_its_shape_and_only_the_clients_models(start, team, field, name):
    proxy = start(clients={"bot": {"key_env": "BOT_KEY", "models": ["gpt-5*"]}})
    own, other = ({name: model, "base_instructions": "Be brief."} for model in ("gpt-5.5", "gpt-6"))

    async def catalogue(call):
        reply = web.json_response({field: [other, own], "more": 1}, headers={"etag": '"7"'})
        reply.enable_compression()
        return reply

    team.upstream.handler = catalogue
    reply = proxy.http.get("/v1/models?client_version=1.0", headers=BOT)
    assert (reply.json(), reply.headers["etag"]) == ({field: [own], "more": 1}, '"7"')
