import asyncio
import gzip
import http.client
import json
import threading
import zlib

import pytest
from aiohttp import web

from tests.harness import turns, user, wait_for
from trimproxy.compression import zstd

CHAT = "/v1/chat/completions"
SHORT = b'{ "model" : "m", "messages":[{"role":"user","content":"a secret wish"}], "bias": 1e999 }'
LONG = json.dumps({"model": "m", "messages": turns(30)}).encode()
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


def test_a_request_that_fits_goes_byte_for_byte_with_the_callers_headers_alone(pair):
    proxy, upstream = pair
    given = {"authorization": "Bearer sk-own", "x-custom": "1", "cookie": "sso=1", "x-trim-user": "asha"}
    reply = proxy.http.post(CHAT, content=SHORT, headers=given)
    [call] = upstream.calls
    assert call.body == SHORT
    assert (call.headers["authorization"], call.headers["x-custom"]) == ("Bearer sk-own", "1")
    assert not {"cookie", "x-trim-user", "content-type"} & set(map(str.lower, call.headers))
    assert [reply.headers[f"x-trim-{name}"] for name in ("tokens-before", "tokens-after", "dropped")] == ["8", "8", "0"]
    wait_for(lambda: "8 -> 8 tokens" in proxy.log)
    assert "secret" not in proxy.log and "sk-own" not in proxy.log


def test_each_event_arrives_before_the_next_is_sent(pair):
    proxy, upstream = pair
    events = ["data: a\u2028b\n\n".encode(), b"data: \xf0\x9f", b"\x98\x80\n\n"]  # an emoji, split
    received = threading.Semaphore(0)

    async def lockstep(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        for event in events:
            await stream.write(event)
            assert await asyncio.to_thread(received.acquire, timeout=30)
        return stream

    upstream.handler, chunks = lockstep, []
    with proxy.http.stream("POST", CHAT, content=SHORT) as reply:
        for chunk in reply.iter_raw():
            chunks.append(chunk)
            received.release()
    assert chunks == events


@pytest.mark.parametrize("status", [200, 307, 429, 500])
def test_statuses_headers_and_packed_bodies_pass_through(pair, status):
    proxy, upstream = pair
    headers = {"content-encoding": "gzip", "retry-after": "7", "set-cookie": "a=1", "location": upstream.url + "/moved"}
    packed = gzip.compress(b'{"error": {"message": "slow down"}}')

    async def answer(call):
        return web.Response(status=status, body=packed, headers=headers)

    upstream.handler = answer
    for _ in range(2):
        with proxy.http.stream("POST", CHAT, content=SHORT) as reply:
            assert (reply.status_code, b"".join(reply.iter_raw())) == (status, packed)
            assert headers.items() <= reply.headers.items()
    assert ["cookie" in call.headers for call in upstream.calls] == [False, False]


@pytest.mark.parametrize("encoding", PACKERS)
def test_packed_requests_are_read(pair, encoding):
    proxy, upstream = pair
    for body in (SHORT, LONG):
        assert proxy.http.post(CHAT, content=PACKERS[encoding](body), headers={"content-encoding": encoding}).is_success
    untouched, trimmed = upstream.calls
    assert (untouched.body, untouched.headers["content-encoding"]) == (PACKERS[encoding](SHORT), encoding)
    assert "content-encoding" not in trimmed.headers and len(trimmed.json["messages"]) < 10


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (b" " * (3 << 20), "identity", 413),
        (gzip.compress(b" " * (30 << 20)), "gzip", 413),
        (b"not packed", "gzip", 400),
        (b"{}", "br", 415),
        (b"{", "identity", 400),
    ],
    ids=range(5),
)
def test_a_body_that_cannot_be_read_never_goes_upstream(pair, body, encoding, status):
    proxy, upstream = pair
    reply = proxy.http.post(CHAT, content=body, headers={"content-encoding": encoding})
    assert (reply.status_code, upstream.calls) == (status, [])
    assert reply.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/chat/completions", "/v1/v1/chat/completions/", "/openai/v1/chat/completions"])
def test_path_variants_are_trimmed(pair, path):
    proxy, upstream = pair
    assert int(proxy.http.post(f"{path}?a=%2F&b", content=LONG).headers["x-trim-dropped"])
    assert upstream.calls[0].path == f"{CHAT}?a=%2F&b"


def test_azures_deployment_stands_in_for_the_model(pair):
    proxy, upstream = pair
    path = "/openai/deployments/deployed/chat/completions?api-version=1"
    assert int(proxy.http.post(path, json={"model": None, "messages": turns(30)}).headers["x-trim-dropped"])
    assert upstream.calls[0].path == path


def test_other_paths_go_to_the_upstream_of_the_model_that_they_name(pair):
    proxy, upstream = pair
    proxy.http.post("/v1/embeddings", json={"model": "deployed", "input": "x"})
    proxy.http.post("/v1/audio/transcriptions", data={"model": "deployed"}, files={"file": b"RIFF"})
    proxy.http.delete("/v1/files/f?force=1")
    assert [call.path for call in upstream.calls] == [
        "/openai/embeddings",
        "/openai/audio/transcriptions",
        "/v1/files/f?force=1",
    ]


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/v1/../admin", {}, 400),
        ("/v1/files/%2e%2E/%252e%252e/admin", {}, 400),
        ("/favicon.ico", {}, 404),
        ("/v1/responses", {"connection": "Upgrade", "upgrade": "websocket"}, 426),
    ],
)
def test_what_is_not_relayed(pair, path, headers, status):
    proxy, upstream = pair
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port)  # httpx would tidy the path
    try:
        connection.request("GET", path, headers=headers)
        assert (connection.getresponse().status, upstream.calls) == (status, [])
    finally:
        connection.close()


def test_over_budget_is_flagged_or_refused(pair):
    proxy, upstream = pair
    refused = proxy.chat([user("x" * 1000)], model="strict")
    assert (refused.status_code, refused.json()["error"]["code"], upstream.calls) == (
        400,
        "context_length_exceeded",
        [],
    )
    assert refused.headers["x-trim-over-budget"] == proxy.chat([user("x" * 1000)]).headers["x-trim-over-budget"] == "54"
    wait_for(lambda: "WARNING m is 54 tokens over" in proxy.log)


def test_the_proxys_own_errors_have_the_shape_of_the_api(pair):
    reply = pair[0].http.post("/v1/messages", content=b"{")
    assert (reply.json()["type"], reply.json()["error"]["type"]) == ("error", "invalid_request_error")


def test_only_listed_origins_may_call(pair):
    proxy, upstream = pair
    assert proxy.http.post(CHAT, content=SHORT, headers={"origin": "https://other.example"}).status_code == 403
    assert proxy.http.post(CHAT, content=SHORT, headers={"origin": proxy.origin}).status_code == 403
    listed = {"origin": "https://chat.example.org"}
    asked = proxy.http.options(CHAT, headers=listed | {"access-control-request-headers": "authorization"})
    assert (asked.headers["access-control-allow-headers"], upstream.calls) == ("authorization", [])
    reply = proxy.http.post(CHAT, content=SHORT, headers=listed)
    assert reply.headers["access-control-allow-origin"] == listed["origin"]
    assert reply.headers["access-control-expose-headers"] == "*"
