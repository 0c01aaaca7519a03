"""Requests that offer to switch protocols, and bodies that start with a byte-order mark."""

import json
import select
import socket
from codecs import BOM_UTF8
from http.client import HTTPResponse

import pytest

from tests.faults.wire import chunk, send
from tests.harness import turns, user, wait_for

CHAT, RELAYED = "/v1/chat/completions", "/v1/embeddings"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAoAAAAAIAAAAA\r\n"


def body_of(text="Hi", **fields):
    return json.dumps({"model": "m", "messages": [user(text)], "input": text, **fields}).encode()


def head(path, lines):
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % (path.encode(), lines)


def sized(path, body, offer=H2C):
    return head(path, offer + b"Content-Length: %d\r\n" % len(body)) + body


def chunked(path, body):
    return head(path, H2C + b"Transfer-Encoding: chunked\r\n") + chunk(body[:9]) + chunk(body[9:]) + chunk(b"")


def status_from(client):
    with HTTPResponse(client) as reply:
        reply.begin()
        reply.read()
        return reply.status


@pytest.mark.parametrize("path", [CHAT, RELAYED])
@pytest.mark.parametrize("framed", [sized, chunked])
def test_an_offer_of_http2_keeps_its_body_and_its_connection(pair, path, framed):
    proxy, upstream = pair
    bodies = [body_of("One"), body_of("Two", padding="x" * 1_000_000), body_of("Three"), body_of("Four")]
    requests = [framed(path, bodies[0]), framed(path, bodies[1]), sized(path, bodies[2], b""), framed(path, bodies[3])]
    statuses = set()
    with send(proxy, b"") as client:
        for request in requests:
            client.sendall(request)
            statuses.add(status_from(client))
    assert [call.body for call in upstream.calls] == bodies
    assert statuses == {proxy.http.post(path, content=bodies[0]).status_code}
    assert not any(name in call.headers for call in upstream.calls for name in ("upgrade", "http2-settings"))


@pytest.mark.parametrize("framed", [sized, chunked])
def test_a_request_may_be_split_at_any_byte(pair, framed):
    proxy, upstream = pair
    request = framed(CHAT, body_of())
    with send(proxy, b"") as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for split in range(1, len(request)):
            client.sendall(request[:split])
            proxy.http.get("/healthz")  # by its end the proxy has read the first part
            client.sendall(request[split:])
            assert status_from(client) == 200
    assert {call.body for call in upstream.calls} == {body_of()}


def test_pipelined_offers_are_served_in_order(pair):
    proxy, upstream = pair
    bodies = [body_of(str(number)) for number in range(3)]
    last = sized(CHAT, bodies[2], b"Connection: close, Upgrade\r\nUpgrade: h2c\r\n")
    with send(proxy, sized(CHAT, bodies[0]) + chunked(CHAT, bodies[1]) + last) as client, client.makefile("rb") as got:
        assert got.read().count(b"HTTP/1.1 200 OK") == 3
    assert [call.body for call in upstream.calls] == bodies


def test_a_client_that_waits_to_send_its_body_is_told_to_go_on(pair):
    proxy, upstream = pair
    request = sized(CHAT, body_of(), H2C + b"Expect: 100-continue\r\n")
    with send(proxy, request.removesuffix(body_of())) as client:
        wait_for(lambda: select.select([client], [], [], 0)[0])
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body_of())
        assert status_from(client) == 200
    assert upstream.calls[0].body == body_of()


def test_a_websocket_gets_426_and_may_go_on_in_http(pair):
    proxy, upstream = pair
    asking = b"GET /v1/responses HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    with send(proxy, asking) as client:
        assert (status_from(client), upstream.calls) == (426, [])
        client.sendall(sized(CHAT, body_of(), b""))
        assert status_from(client) == 200
    assert "WebSocket library" not in proxy.log


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x16\x03\x01\x02\x00\x01",  # the start of TLS
        b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"CONNECT / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        head(CHAT, H2C + b"Transfer-Encoding: chunked\r\n") + b"no size\r\n",
    ],
)
def test_what_is_not_http_gets_400_and_a_warning(pair, request_bytes):
    proxy, upstream = pair
    start = len(proxy.log)
    with send(proxy, request_bytes) as client:
        assert (status_from(client), upstream.calls) == (400, [])
    wait_for(lambda: "WARNING A request was not valid HTTP/1.1" in proxy.log[start:])


@pytest.mark.parametrize("turn_count", [1, 30])
def test_a_byte_order_mark_changes_nothing_on_a_trimmed_route(pair, turn_count):
    proxy, upstream = pair
    body = json.dumps({"model": "m", "messages": turns(turn_count)}).encode()
    assert [proxy.http.post(CHAT, content=start + body).status_code for start in (b"", BOM_UTF8)] == [200, 200]
    assert upstream.calls[1].body == upstream.calls[0].body


def test_a_byte_order_mark_changes_nothing_on_a_relayed_route(pair):
    proxy, upstream = pair
    proxy.http.post(RELAYED, content=BOM_UTF8 + body_of(model="deployed"))
    assert [(call.path, call.body) for call in upstream.calls] == [("/openai/embeddings", body_of(model="deployed"))]


def test_a_byte_order_mark_changes_nothing_on_the_proxys_own_routes(serve):
    proxy = serve({"defaults": {"upstream": "stub", "tokenizer": "chars4", "facts": True}})
    assert proxy.http.put("/trim/api/facts/asha", content=BOM_UTF8 + b'{"city": "Pokhara"}').is_success
    assert proxy.http.get("/trim/api/facts/asha").json() == {"city": "Pokhara"}

    def explained(start):
        trial = json.dumps({"request": (start + body_of()).decode()}).encode()
        return proxy.http.post("/trim/api/explain", content=start + trial, headers=proxy.admin).raise_for_status()

    assert explained(BOM_UTF8).json() == explained(b"").json()
