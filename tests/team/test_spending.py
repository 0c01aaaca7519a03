"""Spending caps, through a real server."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import anthropic
import pytest
from aiohttp import web

from tests.harness import turns, user, wait_for
from tests.team.rig import AGENT, BOT, HI, KEYS, PRICE, new_key, policy_for, spending, using
from trimproxy.policy import tenants

MODELS = {
    "m": {"price": PRICE},
    "small": {"price": PRICE, "budget": 100},
    "summarised": {"price": PRICE, "budget": 400, "summary": {"model": "m", "prefetch": False}},
    "badly-summarised": {"price": PRICE, "summary": {"model": "unpriced"}},
}
THOUSAND_TOKENS = [user("word" * 996)]


@pytest.fixture(scope="module")
def proxy(shared):
    return shared.set(models=MODELS, caps={"user": {"usd": 2}, "client": {"usd": 5, "tokens": "50k"}})


def tenant_of(key):
    return tenants.of_key(key["authorization"].removeprefix("Bearer "))


def spent(proxy, key):
    tenant = tenant_of(key)
    return next(((row["usd"], row["tokens"]) for row in spending(proxy) if row["tenant"] == tenant), (0, 0))


def test_a_user_stops_at_its_cap_and_new_names_at_the_clients(proxy, team):
    team.upstream.handler, key = using(800, 100), new_key()
    users = ["asha", "asha", "asha", "ben", None, "cy", "di", None]
    statuses = [proxy.chat(HI, headers=key, user=name).status_code for name in users]
    assert statuses == [200, 200, 429, 200, 200, 200, 429, 429] and len(team.upstream.calls) == 5
    assert proxy.chat(HI, headers=new_key(), user="asha").status_code == 200
    asha = next(row for row in spending(proxy, "users") if row["tenant"] == tenant_of(key))
    assert (asha["user"], asha["usd"], asha["tokens"], asha["reached"]) == ("asha", 2, 1800, True)
    assert asha["cap"] == {"usd": 2, "tokens": None}
    assert proxy.http.get("/trim/api/spending", headers=key).status_code == 401


def test_an_sdk_gets_its_own_error_and_does_not_try_again(proxy, team):
    team.upstream.handler, key = using(9000), new_key()
    proxy.chat(HI, headers=key)
    token = key["authorization"].removeprefix("Bearer ")
    client = anthropic.Anthropic(base_url=proxy.origin, api_key=token)
    with client, pytest.raises(anthropic.RateLimitError, match=r"spending cap of \$5 a day") as raised:
        client.messages.create(model="m", max_tokens=9, messages=HI)
    response = raised.value.response
    assert response.request.headers["x-stainless-retry-count"] == "0"
    assert 0 < int(response.headers["retry-after"]) <= 86_400 and response.json()["type"] == "error"


@pytest.mark.parametrize(("model", "admitted"), [("m", 5), ("small", 8)])
def test_requests_under_way_count_at_the_size_that_is_sent(proxy, team, model, admitted):
    key, is_released = new_key(), []
    messages = THOUSAND_TOKENS if model == "m" else turns(40)

    async def slow(call):
        while not is_released:
            await asyncio.sleep(0.02)
        return await using(1)(call)

    team.upstream.handler = slow
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(proxy.chat, messages, model, key) for _ in range(8)]
        wait_for(lambda: len(team.upstream.calls) + sum(reply.done() for reply in replies) == 8)
        is_released.append(True)
    refused = [reply.result() for reply in replies if reply.result().status_code == 429]
    assert len(team.upstream.calls) == admitted == 8 - len(refused)
    assert all(reply.headers["retry-after"] == "5" for reply in refused)
    assert spent(proxy, key)[1] == admitted


def test_a_failed_call_costs_nothing_and_a_summary_counts(proxy, team):
    key = new_key()

    async def failing(call):
        return web.json_response({"error": {"message": "Down."}}, status=500)

    team.upstream.handler = failing
    proxy.chat(THOUSAND_TOKENS, headers=key)
    proxy.http.post("/v1/embeddings", json={"model": "m", "input": "a"}, headers=key)
    assert spent(proxy, key) == (0, 0)
    team.upstream.handler = using(100)
    assert proxy.chat(turns(20), "summarised", key).headers["x-trim-summary"] == "fresh"
    assert spent(proxy, key)[1] == 200


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
@pytest.mark.parametrize("events", [0, 50])
def test_a_call_that_the_client_left_counts(proxy, team, path, events):
    key = new_key()

    async def endless(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        await stream.write(b'data: {"choices": [{"delta": {"content": "word"}}]}\n\n' * events or b": wait\n\n")
        await asyncio.sleep(600)

    team.upstream.handler = endless
    body = {"model": "m", "messages": THOUSAND_TOKENS, "stream": True}
    with proxy.http.stream("POST", path, json=body, headers=key) as reply:
        next(reply.iter_raw())
    wait_for(lambda: reply.headers["x-trim-id"] in proxy.log)
    assert 1000 + events <= spent(proxy, key)[1] <= 1030 + events


@pytest.mark.parametrize(("stated", "counted"), [(1, 100), (80, 80)])
def test_the_answer_of_a_stream_that_was_left_is_estimated_unless_it_was_stated(proxy, team, stated, counted):
    key = new_key()
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 500, "output_tokens": stated}}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "word" * 100}},
    ]

    async def endless(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        await stream.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
        await asyncio.sleep(600)

    team.upstream.handler = endless
    with proxy.http.stream("POST", "/v1/messages", json={"model": "m", "messages": HI}, headers=key) as reply:
        next(reply.iter_raw())
    wait_for(lambda: reply.headers["x-trim-id"] in proxy.log)
    assert spent(proxy, key)[1] == 500 + counted


@pytest.mark.parametrize("is_usage_first", [True, False])
def test_a_relayed_call_counts_and_is_refused_at_the_cap(proxy, team, is_usage_first):
    key = new_key()
    parts = [("usage", {"prompt_tokens": 2500, "total_tokens": 2500}), ("data", [{"embedding": [0.25] * 50_000}])]
    answer = json.dumps(dict(parts if is_usage_first else reversed(parts))).encode()

    async def embed(call):
        reply = web.Response(body=answer, content_type="application/json")
        reply.enable_compression()
        return reply

    def post(path):
        return proxy.http.post(path, json={"model": "m", "input": "a", "user": "asha"}, headers=key)

    team.upstream.handler = embed
    assert post("/v1/messages/count_tokens").status_code == 200 and spent(proxy, key) == (0, 0)
    assert post("/v1/embeddings").content == answer and spent(proxy, key) == (2.5, 2500)
    assert post("/v1/embeddings").status_code == post("/v1/messages/count_tokens").status_code == 429
    assert proxy.http.get("/v1/models", headers=key).status_code == 200


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/v1/chat/completions", "unpriced"),
        ("/v1/chat/completions", "badly-summarised"),
        ("/v1/embeddings", "unpriced"),
    ],
)
def test_a_model_with_no_price_is_no_free_pass(proxy, team, path, model):
    reply = proxy.http.post(path, json={"model": model, "messages": HI}, headers=new_key())
    assert (reply.status_code, team.upstream.calls) == (403, [])
    assert "the model 'unpriced' is not known" in reply.json()["error"]["message"]


def test_replicas_share_their_counts_with_no_ledger_and_a_restart_keeps_them(serve, upstream, store_location):
    clients = {"bot": {"key_env": "BOT_KEY", "cap": {"tokens": 2000}}, "agent": {"key_env": "AGENT_KEY"}}
    policy = policy_for(upstream, clients=clients, store=store_location, ledger_days=0)
    upstream.handler = using(1000)
    first, second = serve(policy, env=KEYS), serve(policy, env=KEYS)
    name = "\0" + sha256().hexdigest() * 100  # No text column takes this as it is.
    assert [each.chat(HI, headers=BOT, user=name).status_code for each in (first, second)] == [200, 200]
    wait_for(lambda: [row["tokens"] for row in spending(second)] == [2000])
    assert second.chat(HI, headers=BOT).status_code == 429
    first.stop()
    second.stop()
    again = serve(policy, env=KEYS)
    assert [again.chat(HI, headers=key).status_code for key in (BOT, AGENT)] == [429, 200]
    assert [(row["client"], row["tokens"]) for row in spending(again)] == [("bot", 2000)]
