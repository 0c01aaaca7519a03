"""The window that each request to Ollama gets, against a server that loads models as Ollama does."""

import asyncio

from aiohttp import web

from tests.budgets.rig import budgets_over_http
from trimproxy.budgets import windows
from trimproxy.budgets.budgets import UNLOADED, BudgetQuery, room_for_prompt
from trimproxy.budgets.overflow import Measured, Overflow
from trimproxy.dialects.dialect import Needs
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Upstream
from trimproxy.upstream.caller import Caller

TRAINED = 40_960


def room(window):
    return room_for_prompt(window, False, None)


class Ollama:
    """`overtaking` lists the sizes with which other clients load the model straight after each load of the proxy's."""

    def __init__(self, upstream, api="chat"):
        self.usual, self.loaded, self.overtaking, self.loads, self.now = 4096, None, [], [], 0
        self.shown = {"model_info": {"general.architecture": "qwen3", "qwen3.context_length": TRAINED}}
        self.can_load, self.load_seconds = True, 0
        self.route = Route("m", "*", ModelPolicy(budget="auto"), Upstream(upstream.url, api=api))
        upstream.answers_look_ups, upstream.handler = True, self._answer

    async def _answer(self, call):
        if call.path == "/api/generate":
            self.loads.append(call.json)
            if not self.can_load:
                return web.json_response({"error": "out of memory"}, status=500)
            await asyncio.sleep(self.load_seconds)
            self.loaded = self.overtaking.pop(0) if self.overtaking else self.usual
            return web.json_response({"done": True, "done_reason": "load"})
        if call.path == "/api/ps":
            models = [{"name": "m:latest", "context_length": self.loaded}] if self.loaded else []
            return web.json_response({"models": models})
        return web.json_response(self.shown) if call.path == "/api/show" and self.shown else web.Response(status=404)

    def query(self, **needs):
        return BudgetQuery(self.route, Caller("tenant", []), Needs(**{"loads_with": {}} | needs))

    async def budget(self, **needs):
        return await self.budgets.budget(self.query(**needs))

    async def tokens(self, **needs):
        return (await self.budget(**needs)).tokens

    def run(self, scenario):
        async def run():
            async with budgets_over_http(lambda: self.now) as self.budgets:
                return await scenario()

        return asyncio.run(run())


def test_requests_wait_for_one_load_however_slow(upstream, monkeypatch):
    ollama = Ollama(upstream)

    async def scenario():
        assert (await ollama.budget(loads_with=None))[:2] == (None, UNLOADED) and not ollama.loads
        monkeypatch.setattr(windows, "WAIT_SECONDS", 0.001)
        ollama.load_seconds = 0.05
        asked = [ollama.tokens(loads_with={"num_gpu": 3}) for _ in range(10)]
        assert set(await asyncio.gather(*asked)) == {room(4096)}
        assert ollama.loads == [{"model": "m", "options": {"num_gpu": 3}, "stream": False}] * 2

    ollama.run(scenario)


def test_a_request_with_its_own_window_loads_nothing_and_is_held_to_the_trained_length(upstream):
    ollama = Ollama(upstream)

    async def scenario():
        assert await ollama.tokens(window=12_000) == room(12_000)
        assert await ollama.tokens(window=10**6) == room(TRAINED)
        assert not ollama.loads

    ollama.run(scenario)


def test_another_clients_load_is_never_taken_for_the_window(upstream):
    ollama = Ollama(upstream)
    ollama.loaded, ollama.overtaking = 32_000, [32_000]

    async def scenario():
        assert await ollama.tokens() == room(4096)
        ollama.loaded, ollama.now = 512, windows.REFRESH_SECONDS
        assert await ollama.tokens() == room(4096)

    ollama.run(scenario)


def test_a_restart_with_another_size_is_followed_and_an_unchanged_load_is_left_alone(upstream):
    ollama = Ollama(upstream)

    async def scenario():
        await ollama.tokens()
        ollama.now += windows.REFRESH_SECONDS
        ollama.loads.clear()
        assert await ollama.tokens() == room(4096) and not ollama.loads
        ollama.now += windows.REFRESH_SECONDS
        ollama.usual, ollama.loaded = 2048, None
        assert await ollama.tokens() == room(2048)

    ollama.run(scenario)


def test_a_load_that_fails_is_tried_again_later(upstream):
    ollama = Ollama(upstream)
    ollama.can_load = False

    async def scenario():
        assert await ollama.tokens() is None
        assert await ollama.tokens() is None and len(ollama.loads) == 1
        ollama.can_load, ollama.now = True, windows.FIRST_RETRY_SECONDS
        assert await ollama.tokens() == room(4096)

    ollama.run(scenario)


def test_a_model_that_is_pulled_late_fits_at_once(upstream):
    ollama = Ollama(upstream, api="ollama")
    shown, ollama.shown = ollama.shown, None

    async def scenario():
        for _ in range(5):
            assert await ollama.tokens() is None
            ollama.now += windows.FIRST_RETRY_SECONDS
        ollama.shown = shown
        assert await ollama.tokens() == room(4096)

    ollama.run(scenario)


def test_a_cloud_model_has_its_whole_window(upstream):
    ollama = Ollama(upstream)
    ollama.shown["remote_host"] = "https://cloud.example"
    assert ollama.run(ollama.tokens) == room(TRAINED) and not ollama.loads


def test_an_overflow_in_one_window_teaches_nothing_of_another(upstream):
    ollama = Ollama(upstream)

    async def scenario():
        await ollama.tokens()
        ollama.budgets.learn(ollama.query(window=8192), Overflow(Measured.WINDOW), 7000)
        assert await ollama.tokens(window=8192) < 7000
        assert await ollama.tokens(window=32_000) == room(32_000)

    ollama.run(scenario)
