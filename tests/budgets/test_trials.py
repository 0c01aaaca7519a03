"""The playground goes by the windows that the server has found."""

import json

from aiohttp import web

from tests.harness import turns


def test_a_trial_has_the_budget_of_a_real_request_and_asks_nothing(serve, upstream):
    async def lists_a_small_window(call):
        if call.body:
            return await upstream.as_stub(call)
        return web.json_response({"data": [{"id": "local", "max_model_len": 4096}]})

    upstream.handler, upstream.answers_look_ups = lists_a_small_window, True
    proxy = serve({"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "tokenizer": "chars4"}})
    messages = turns(400)
    headers = proxy.chat(messages, "local").headers
    calls = len(upstream.calls)
    trial = {"request": json.dumps({"model": "local", "messages": messages})}
    explained = proxy.http.post("/trim/api/explain", json=trial, headers=proxy.admin).json()
    assert explained["budget"] == int(headers["x-trim-budget"]) < 4096
    assert explained["dropped"] == int(headers["x-trim-dropped"]) > 0
    assert len(upstream.calls) == calls
