"""Mocks of each server's own routes, asked over HTTP."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.budgets.rig import budgets_over_http
from tests.harness import run
from trimproxy.budgets import windows
from trimproxy.budgets.budgets import BudgetQuery, room_for_prompt
from trimproxy.budgets.discovery import lists_windows
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy
from trimproxy.policy.schema import Upstream as Settings
from trimproxy.upstream.caller import Caller

ROOM = room_for_prompt(4096, False, None)
PAGE = "<html>Welcome</html>"


def listing(*entries):
    return {"/v1/models": {"object": "list", "data": list(entries)}}


PLAIN = listing({"id": "m"})
OLLAMA_CEILING = {"general.architecture": "qwen3", "qwen3.context_length": 40960}
SERVERS = {
    "vllm": listing({"id": "other", "max_model_len": 99}, {"id": "m", "max_model_len": 4096}),
    "a vllm adapter": listing(
        {"id": "base", "max_model_len": 4096}, {"id": "m", "max_model_len": None, "parent": "base"}
    ),
    "llama.cpp under any name": listing({"id": "file.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 131072}}),
    "older llama.cpp": listing({"id": "file.gguf", "meta": {"n_ctx_train": 131072}})
    | {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
    "llama.cpp router": listing({"id": "other", "status": {}, "meta": {"n_ctx": 99}})
    | {
        "/props": {"default_generation_settings": {"n_ctx": 0}},
        "/props?model=m&autoload=false": {"default_generation_settings": {"n_ctx": 4096}},
    },
    "ollama, loaded": PLAIN
    | {
        "/api/ps": {"models": [{"name": "m:8b", "context_length": 99}, {"name": "m:latest", "context_length": 4096}]},
        "/api/show": {"parameters": "num_ctx 32768", "model_info": OLLAMA_CEILING},
    },
    "ollama, set in a Modelfile": PLAIN
    | {
        "/api/ps": {"models": []},
        "/api/show": {"parameters": "top_k 20\nnum_ctx    4096", "model_info": OLLAMA_CEILING},
    },
    "lm studio": PLAIN
    | {
        "/props": PAGE,
        "/api/v1/models": {
            "models": [
                {
                    "key": "m",
                    "max_context_length": 262144,
                    "loaded_instances": [{"id": "m:2", "config": {"context_length": 4096}}],
                }
            ]
        },
    },
    "older lm studio": PLAIN
    | {"/api/v0/models": {"data": [{"id": "m", "max_context_length": 262144, "loaded_context_length": 4096}]}},
    "openrouter": listing({"id": "m", "context_length": 200_000, "top_provider": {"context_length": 4096}}),
    "openrouter, no provider": listing({"id": "m", "context_length": 4096, "top_provider": {"context_length": None}}),
    "groq": listing({"id": "m", "context_window": 4096, "max_completion_tokens": 1024}),
    "together": {"/v1/models": [{"id": "M", "context_length": 4096}]},
    "mistral": listing({"id": "m", "max_context_length": 4096}),
    "tgi": PLAIN | {"/info": {"max_input_tokens": 4095, "max_total_tokens": 4096}},
}
SILENT_SERVERS = {
    "no routes": {},
    "a page on every route": dict.fromkeys(["/v1/models", "/props", "/api/ps", "/api/show"], PAGE),
    "zero": listing({"id": "m", "max_model_len": 0}),
    "wrong types": listing({"id": "m", "max_model_len": "4096", "context_length": True, "meta": []}, 7),
    "another model": listing({"id": "other", "max_model_len": 4096}),
    "llama.cpp's ceiling": listing({"id": "m", "meta": {"n_ctx_train": 131072}}),
    "lm studio's ceiling": listing({"id": "m", "state": "not-loaded", "max_context_length": 262144})
    | {"/api/v1/models": {"models": [{"key": "m", "max_context_length": 262144, "loaded_instances": []}]}},
}


class Server:
    """Its `routes` and the time, `now`, may be changed."""

    def __init__(self, upstream, routes):
        self.upstream, self.routes, self.now = upstream, routes, 0
        upstream.answers_look_ups, upstream.handler = True, self._answer

    async def _answer(self, call):
        found = self.routes.get(call.path, self.routes.get(call.request.path))
        if found is None or isinstance(found, str):
            return web.Response(status=200 if found else 404, text=found)
        return web.json_response(found)

    @asynccontextmanager
    async def asked(self):
        async def budget(model="m", wanted="auto", headers=(), api="chat"):
            route = Route(model, "*", ModelPolicy(budget=wanted), Settings(self.upstream.url, api=api))
            return await budgets.budget(BudgetQuery(route, Caller("tenant", list(headers))))

        async with budgets_over_http(lambda: self.now) as budgets:
            yield budget

    def budget(self, *args, **kwargs):
        async def ask():
            async with self.asked() as budget:
                return await budget(*args, **kwargs)

        return asyncio.run(ask())


@pytest.mark.parametrize("name", SERVERS)
def test_the_loaded_window_is_found(upstream, name):
    assert Server(upstream, SERVERS[name]).budget().tokens == ROOM


@pytest.mark.parametrize("name", SILENT_SERVERS)
def test_a_window_is_never_guessed(upstream, name):
    assert Server(upstream, SILENT_SERVERS[name]).budget()[:2] == (None, "no window known")


def test_a_routing_suffix_has_its_models_window_and_a_variant_has_its_own(upstream):
    server = Server(upstream, listing({"id": "a/m", "context_length": 4096}, {"id": "a/m:free", "context_length": 800}))
    found = [server.budget(f"a/m:{suffix}").tokens for suffix in ("nitro", "online:floor", "free", "70b")]
    assert found == [ROOM, ROOM, room_for_prompt(800, False, None), None]


@pytest.mark.parametrize("field", ["max_input_tokens", "max_input_length"])
def test_tgis_cap_on_the_input_binds_where_it_is_the_lower(upstream, field):
    assert Server(upstream, PLAIN | {"/info": {field: 4096, "max_total_tokens": 16_384}}).budget().tokens == 4096


def test_anthropic_is_asked_with_the_callers_key_and_wins_over_the_table(upstream):
    server = Server(upstream, {"/v1/models/claude-opus-5": {"max_input_tokens": 4096, "max_tokens": 64}})
    assert server.budget("claude-opus-5", headers=[(b"x-api-key", b"mine")], api="messages").tokens == ROOM
    [call] = upstream.calls
    assert call.headers["x-api-key"] == "mine" and call.headers["anthropic-version"]


def test_the_table_stands_in_for_a_null(upstream):
    server = Server(upstream, {"/v1/models/claude-haiku-4-5": {"max_input_tokens": None}})
    assert server.budget("claude-haiku-4-5")[:2] == (183_615, "built-in table")


def test_a_beta_header_that_may_widen_the_window_leaves_it_unknown(upstream):
    headers = [(b"anthropic-beta", b"context-1m-2025-08-07")]
    assert Server(upstream, {}).budget("claude-sonnet-4-5", headers=headers).tokens is None


def test_a_window_caps_a_number_and_none_asks_nothing(upstream):
    server = Server(upstream, SERVERS["vllm"])
    assert server.budget(wanted="none")[:2] == (None, "policy") and not upstream.calls
    assert server.budget(wanted=1000)[:2] == (1000, "policy")
    assert server.budget(wanted=9000)[:2] == (ROOM, "the upstream's model list")


def test_a_models_name_stays_inside_its_path(upstream):
    Server(upstream, {}).budget("claude/../../x?y#z")
    assert upstream.calls[0].path == "/v1/models/claude%2F..%2F..%2Fx%3Fy%23z"


def test_providers_that_list_no_window_are_not_asked():
    assert not lists_windows("https://api.openai.com/v1") and not lists_windows("https://me.openai.azure.com/openai")
    assert lists_windows("https://api.groq.com/openai/v1")


def test_requests_share_one_look_up_and_a_reload_is_followed(upstream):
    server = Server(upstream, SERVERS["vllm"])

    async def scenario():
        async with server.asked() as budget:
            assert {found.tokens for found in await asyncio.gather(*[budget() for _ in range(20)])} == {ROOM}
            assert len(upstream.calls) == 1
            server.routes, server.now = listing({"id": "m", "max_model_len": 8192}), windows.REFRESH_SECONDS
            assert (await budget()).tokens == ROOM  # it does not wait
            async with asyncio.timeout(30):
                while (await budget()).tokens == ROOM:
                    await asyncio.sleep(0.01)
            assert (await budget()).tokens == room_for_prompt(8192, False, None)

    asyncio.run(scenario())


def test_a_model_that_its_first_request_loads_has_a_budget_on_the_second(upstream):
    server = Server(upstream, SILENT_SERVERS["lm studio's ceiling"])

    async def scenario():
        async with server.asked() as budget:
            assert (await budget()).tokens is None
            server.routes, server.now = SERVERS["lm studio"], 5
            assert (await budget())[:2] == (ROOM, "LM Studio's /api/v1/models")

    asyncio.run(scenario())


def test_a_server_that_hangs_does_not_hold_the_request(upstream, monkeypatch):
    monkeypatch.setattr(windows, "WAIT_SECONDS", 0.05)
    server = Server(upstream, {})
    upstream.handler = lambda call: asyncio.Event().wait()
    assert server.budget(wanted=1000)[:2] == (1000, "policy")


def test_check_shows_each_budget_and_its_source(upstream, tmp_path):
    Server(upstream, {"/api/ps": SERVERS["ollama, loaded"]["/api/ps"]})
    (tmp_path / "policies.yaml").write_text(
        f"upstreams: {{up: {{url: '{upstream.url}'}}}}\ndefaults: {{upstream: up}}\n"
        "models: {m: {}, gpt-5: {}, fixed: {budget: 2k}, unheard-of: {}, 'qwen*': {}}"
    )
    done = run(tmp_path, "check")
    assert done.returncode == 0, done.stderr
    shown = " ".join(done.stdout.split())
    for row in (
        "m up 3,583 Ollama's /api/ps",
        "gpt-5 up 272,000 built-in table",
        "fixed up 2,000 policy",
        "unheard-of up none no window known",
        "qwen* up auto each model's window",
    ):
        assert row in shown
