"""Clients that leave, read slowly, or are too many."""

import asyncio
import select
import socket
import threading
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.faults.wire import EVENT, STREAM_HEAD, WHOLE, answer, chunk, request, reset, send, stall
from tests.harness import PATIENCE, turns, user, wait_for
from trimproxy.policy.schema import Settings
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection, Load
from trimproxy.server.http11 import STATE_KEY, Peer

LEAVING = pytest.mark.parametrize("leave", [socket.socket.close, reset])


def stalls_after(wire, sent):
    """The event is set once the proxy has closed the call."""
    is_cancelled = threading.Event()
    wire.script = lambda connection: (connection.sendall(sent), stall(connection), is_cancelled.set())
    return is_cancelled


@LEAVING
def test_a_client_that_leaves_while_sending_causes_no_call(proxy, wire, leave):
    leave(send(proxy, request()[:-1]))
    proxy.chat([user("The next")])
    assert [b"The next" in body for body, _ in wire.calls] == [True]


@LEAVING
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/embeddings"])
@pytest.mark.parametrize(
    "sent", [b"", WHOLE[:-9], STREAM_HEAD, STREAM_HEAD + chunk(EVENT)], ids=["nothing", "a part", "headers", "an event"]
)
def test_a_client_that_leaves_cancels_the_call(proxy, wire, leave, path, sent):
    is_cancelled = stalls_after(wire, sent)
    with send(proxy, request(path=path)) as client:
        wait_for(lambda: wire.calls)
        if sent.startswith(STREAM_HEAD):
            assert client.recv(12) == b"HTTP/1.1 200"
        assert not is_cancelled.is_set()
        leave(client)
    assert is_cancelled.wait(PATIENCE)
    assert len(wire.calls) == 1


@LEAVING
@pytest.mark.parametrize("characters", [70_000, 2_000_000])
def test_a_client_that_leaves_after_a_large_body_cancels_the_call(proxy, wire, leave, characters):
    is_cancelled = stalls_after(wire, b"")
    with send(proxy, request([user("word " * (characters // 5))])) as client:
        wait_for(lambda: wire.calls)
        leave(client)
    assert is_cancelled.wait(PATIENCE)


def test_a_client_that_leaves_its_second_request_cancels_that_call(proxy, wire):
    with send(proxy, request()) as client:
        with HTTPResponse(client) as reply:
            reply.begin()
            assert reply.status == 200 and reply.read()
        is_cancelled = stalls_after(wire, b"")
        client.sendall(request())
        wait_for(lambda: len(wire.calls) == 2)
    assert is_cancelled.wait(PATIENCE)


def test_a_body_that_stops_coming_gets_408(monkeypatch):
    monkeypatch.setattr("trimproxy.server.connection.BODY_SILENCE_SECONDS", 0.01)
    peer = Peer()
    peer.is_sending = True
    scope = {"method": "POST", "headers": [], "state": {STATE_KEY: peer}}
    silent = Connection(scope, asyncio.Future, None, Settings(), Load())
    with pytest.raises(Refusal) as refused:
        asyncio.run(silent.body())
    assert refused.value.status == 408


def test_a_summary_is_cancelled_when_the_last_client_that_wants_it_leaves(proxy, wire):
    is_cancelled = stalls_after(wire, b"")
    asking = request(turns(30), "summarised")
    with send(proxy, asking) as first, send(proxy, asking):
        wait_for(lambda: wire.calls)
        assert not is_cancelled.wait(0.3)
        first.close()
        assert not is_cancelled.wait(0.3)
    assert is_cancelled.wait(PATIENCE)
    assert [b"<transcript>" in body for body, _ in wire.calls] == [True]


def test_a_slow_reader_holds_up_the_upstream_and_loses_nothing(proxy, wire):
    piece, most = b"data: " + b"x" * (1 << 16) + b"\n\n", 2000
    sent, is_blocked = [], threading.Event()

    def script(connection):
        connection.sendall(STREAM_HEAD)
        while len(sent) < most and not is_blocked.is_set():
            # For longer than the upstream's timeout, which must not count a wait that the client causes.
            if not select.select([], [connection], [], 1.5)[1]:
                is_blocked.set()
            connection.sendall(chunk(piece))
            sent.append(piece)
        connection.sendall(chunk(b""))

    wire.script = script
    with send(proxy, request(model="hasty")) as client, HTTPResponse(client) as reply:
        wait_for(lambda: is_blocked.is_set() or len(sent) == most)
        assert len(sent) < most / 2  # what the sockets' own buffers hold
        reply.begin()
        assert reply.read() == b"".join(sent)


@pytest.mark.parametrize(
    ("setting", "limit", "size", "admitted"), [("max_requests", 3, 1, 3), ("max_buffered_mb", 1, 400_000, 2)]
)
def test_past_a_limit_comes_503_until_there_is_room(serve, wire, setting, limit, size, admitted):
    proxy = serve({"upstreams": {"up": wire.url}, "defaults": {"upstream": "up", "budget": "none"}, setting: limit})
    messages = [user("word " * (size // 5 + 1))]
    for _ in range(2):  # the second time shows that no place was lost
        may_answer, wire.calls = threading.Event(), []
        wire.script = lambda connection, gate=may_answer: (gate.wait(PATIENCE), answer(connection))
        with ExitStack() as stack:
            waiting = [stack.enter_context(send(proxy, request(messages))) for _ in range(admitted)]
            wait_for(lambda: len(wire.calls) == admitted)
            refused = proxy.chat(messages)
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert setting in refused.json()["error"]["message"]
            assert proxy.http.get("/healthz").status_code == 200
            may_answer.set()
            assert [client.recv(12) for client in waiting] == [b"HTTP/1.1 200"] * admitted
        assert proxy.chat(messages).status_code == 200
        assert len(wire.calls) == admitted + 1
