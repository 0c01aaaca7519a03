"""Spending caps, through a real server."""

import asyncio
import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from types import SimpleNamespace

import anthropic
import openai
import pytest
from aiohttp import web

from tests.harness import turns, user, wait_for
from tests.team.rig import AGENT, BOT, HI, KEYS, PRICE, new_key, policy_for, spending, using
from trimproxy.policy.names import tenant_of_key
from trimproxy.spending.metering import WithoutUsage
from trimproxy.upstream.sender import read_up_to

FREE = {"input": 0, "output": 0}  # Only the cap on tokens binds such a model.
MODELS = {
    "m": {"price": PRICE},
    "free": {"price": FREE},
    "free-summarised": {"price": FREE, "budget": 2500, "summary": {"prefetch": False}},
    "small": {"price": PRICE, "budget": 100},
    "summarised": {"price": PRICE, "budget": 400, "summary": {"model": "m", "prefetch": False}},
    "badly-summarised": {"price": PRICE, "summary": {"model": "unpriced"}},
}
THOUSAND_TOKENS = [user("word" * 996)]
OPENING = b'data: {"choices": [], "prompt_filter_results": [], "usage": null}\n\n'  # Azure's streams open so.
ANSWER = b'data: {"choices": [{"index": 0, "delta": {"content": "Yes."}}], "usage": null}\n\n'
USAGE = b'data: {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5000}}\n\n'
DONE = b"data: [DONE]\n\n"


@pytest.fixture(scope="module")
def proxy(shared):
    return shared.set(models=MODELS, caps={"user": {"usd": 2}, "client": {"usd": 5, "tokens": "50k"}})


def tenant_of(key):
    return tenant_of_key(key["authorization"].removeprefix("Bearer "))


def spent(proxy, key):
    tenant = tenant_of(key)
    return next(((row["usd"], row["tokens"]) for row in spending(proxy) if row["tenant"] == tenant), (0, 0))


async def reasoning_in_silence(call):
    usage = USAGE if call.json.get("stream_options", {}).get("include_usage") else b""
    reply = web.Response(body=OPENING + ANSWER + usage + DONE, content_type="text/event-stream")
    reply.enable_compression()
    return reply


def leave_once_sent(proxy, team, path, request, key):
    body = json.dumps(request)
    head = f"POST {path} HTTP/1.1\r\nauthorization: {key['authorization']}\r\ncontent-length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall((head + body).encode())
        wait_for(lambda: team.upstream.calls)


def test_a_user_stops_at_its_cap_and_new_names_at_the_clients(proxy, team):
    team.upstream.handler, key = using(800, 100), new_key()
    users = ["asha", "asha", "asha", "ben", None, "cy", "di", None]
    statuses = [proxy.chat(HI, headers=key, user=name).status_code for name in users]
    assert statuses == [200, 200, 429, 200, 200, 200, 429, 429] and len(team.upstream.calls) == 5
    assert proxy.chat(HI, headers=new_key(), user="asha").status_code == 200
    asha = next(row for row in spending(proxy, "users") if row["tenant"] == tenant_of(key))
    assert (asha["user"], asha["usd"], asha["tokens"], asha["reached"]) == ("asha", 2, 1800, True)
    assert (asha["refused"], asha["client_reached"], asha["share_used"]) == (1, True, 1)
    assert [row["refused"] for row in spending(proxy) if row["tenant"] == tenant_of(key)] == [3]
    assert not any(row["user"] == "di" for row in spending(proxy, "users"))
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


@pytest.mark.parametrize(
    ("model", "messages", "max_tokens", "admitted"),
    [
        ("m", THOUSAND_TOKENS, 1, 5),
        ("small", turns(40), 1, 16),
        ("m", HI, 500, 5),
        ("free", HI, 128_000, 13),
        ("free", HI, None, 13),
    ],
)
def test_requests_under_way_count_with_the_prompt_that_is_sent_and_an_answer(
    proxy, team, model, messages, max_tokens, admitted
):
    key, is_released = new_key(), []

    async def slow(call):
        while not is_released:
            await asyncio.sleep(0.02)
        return await using(1)(call)

    team.upstream.handler = slow
    with ThreadPoolExecutor(16) as pool:
        replies = [pool.submit(proxy.chat, messages, model, key, max_tokens=max_tokens) for _ in range(16)]
        wait_for(lambda: len(team.upstream.calls) + sum(reply.done() for reply in replies) == 16)
        is_released.append(True)
    refused = [reply.result() for reply in replies if reply.result().status_code == 429]
    assert len(team.upstream.calls) == admitted == 16 - len(refused)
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
    assert proxy.chat(turns(20), "summarised", key, max_tokens=9).headers["x-trim-summary"] == "fresh"
    assert spent(proxy, key)[1] == 200


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
@pytest.mark.parametrize(("max_tokens", "counted"), [(700, 700), (5000, 4096)])
def test_a_call_that_the_client_left_before_its_reply_counts_as_it_did_under_way(
    proxy, team, path, max_tokens, counted
):
    async def silent(call):
        await asyncio.sleep(600)

    team.upstream.handler, key = silent, new_key()
    leave_once_sent(proxy, team, path, {"model": "m", "messages": THOUSAND_TOKENS, "max_tokens": max_tokens}, key)
    assert 1000 + counted <= wait_for(lambda: spent(proxy, key)[1]) <= 1030 + counted


def test_a_summary_that_no_one_waits_for_any_more_counts_too(proxy, team):
    async def silent(call):
        await asyncio.sleep(600)

    team.upstream.handler, key = silent, new_key()
    leave_once_sent(proxy, team, "/v1/chat/completions", {"model": "free-summarised", "messages": turns(200)}, key)
    assert wait_for(lambda: spent(proxy, key)[1]) > 1000 and len(team.upstream.calls) == 1


def test_each_of_the_summarisers_calls_is_admitted_and_the_extract_stands_in(proxy, team):
    team.upstream.handler, key = using(20_000), new_key()
    reply = proxy.chat(turns(600), "free-summarised", key)
    assert (reply.status_code, reply.headers["x-trim-summary"]) == (200, "failed")
    assert len(team.upstream.calls) == 3 + 1 and "Question 0" in str(team.upstream.calls[-1].json)
    wait_for(lambda: "The summariser was not called" in proxy.log)
    assert [row["refused"] for row in spending(proxy) if row["tenant"] == tenant_of(key)] == [0]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
def test_a_stream_is_asked_for_its_usage_and_only_a_client_that_asked_gets_it(proxy, team, path):
    team.upstream.handler, key = reasoning_in_silence, new_key()
    body = {"model": "free", "messages": HI, "stream": True, "stream_options": {"include_obfuscation": False}}
    packed = gzip.compress(json.dumps(body).encode())
    reply = proxy.http.post(path, content=packed, headers=key | {"content-encoding": "gzip"})
    assert reply.content == OPENING + ANSWER + DONE and spent(proxy, key)[1] == 5010
    assert team.upstream.calls[0].json["stream_options"] == {"include_obfuscation": False, "include_usage": True}
    reply = proxy.http.post(path, json=body | {"stream_options": {"include_usage": True}}, headers=key)
    assert reply.content == OPENING + ANSWER + USAGE + DONE and team.upstream.calls[1].body == reply.request.content


def test_the_sdks_default_streams_stop_at_the_cap(proxy, team):
    team.upstream.handler = reasoning_in_silence
    client = openai.OpenAI(base_url=proxy.url, api_key=new_key()["authorization"].removeprefix("Bearer "))
    with client, pytest.raises(openai.RateLimitError):
        for _ in range(11):
            chunks = client.chat.completions.create(model="free", messages=HI, stream=True)
            assert [chunk.usage for chunk in chunks] == [None, None]
    assert len(team.upstream.calls) == 10


@pytest.mark.parametrize("status", [400, 422])
def test_an_upstream_that_refuses_the_question_is_not_asked_again(proxy, team, status):
    async def strict(call):
        if "stream_options" in call.json or "seed" in call.json:
            return web.json_response({"error": {"message": "Extra inputs are not permitted"}}, status=status)
        return await reasoning_in_silence(call)

    team.upstream.handler, key = strict, new_key()
    statuses = [proxy.chat(HI, "free", key, stream=True, **more).status_code for more in ({"seed": 1}, {}, {})]
    assert statuses == [status, 200, 200]
    assert ["stream_options" in call.json for call in team.upstream.calls] == [True, False, True, False, False]


def test_with_no_cap_a_stream_is_not_asked(serve, upstream):
    reply = serve(policy_for(upstream)).chat(HI, stream=True)
    assert upstream.calls[0].body == reply.request.content


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_only_the_usage_event_is_withheld_however_the_stream_is_split(newline, size):
    with_choices = b'data: {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1}}\n\n'
    failure = b'data: {"error": {"message": "Cut off."}, "usage": {"prompt_tokens": 1}}\n\n'
    kept = (OPENING + b": ping\n\n" + ANSWER + with_choices + failure).replace(b"\n", newline)
    stream = kept + USAGE.replace(b"\n", newline) + b"data: [DONE]"
    chunks = iter([stream[at : at + size] for at in range(0, len(stream), size)])

    async def read():
        return next(chunks, b"")

    edited = WithoutUsage(SimpleNamespace(status=200, headers=[], read=read, close=None))
    assert asyncio.run(read_up_to(edited, len(stream))) == (kept + b"data: [DONE]", True)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
@pytest.mark.parametrize(("events", "counted"), [(0, 30), (5, 30), (50, 50)])
def test_a_stream_that_the_client_left_counts_as_under_way_or_as_far_as_it_came(proxy, team, path, events, counted):
    key = new_key()

    async def endless(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        await stream.write(b'data: {"choices": [{"delta": {"content": "word"}}]}\n\n' * events or b": wait\n\n")
        await asyncio.sleep(600)

    team.upstream.handler = endless
    body = {"model": "m", "messages": THOUSAND_TOKENS, "stream": True, "max_tokens": 30}
    with proxy.http.stream("POST", path, json=body, headers=key) as reply:
        next(reply.iter_raw())
    wait_for(lambda: reply.headers["x-trim-id"] in proxy.log)
    assert 1000 + counted <= spent(proxy, key)[1] <= 1030 + counted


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
    body = {"model": "m", "messages": HI, "max_tokens": 90}
    with proxy.http.stream("POST", "/v1/messages", json=body, headers=key) as reply:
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
