"""An upstream that misbehaves: the client can always tell, and the model is never asked twice."""

import threading
import time

import httpx
import pytest

from tests.faults.wire import ANSWER, DONE, EVENT, STREAM_HEAD, WHOLE, answer, chunk, hang_up, reset, stall
from tests.harness import PATIENCE, user

HI = [user("Hi")]


def garbage(connection):
    connection.sendall(b"\x00\xff not HTTP at all\r\n\r\n")
    stall(connection)


FAULTS = [reset, hang_up, garbage, stall]


def model_for(fault):
    return "hasty" if fault is stall else "m"


@pytest.mark.parametrize("sent", [b"", WHOLE[:30], WHOLE[:-40]], ids=["at once", "in the headers", "in the body"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_before_the_reply_is_whole_gives_an_error_in_the_apis_shape(proxy, wire, fault, sent):
    proxy.chat(HI)  # libraries like to try again on a connection that was kept alive
    wire.script = lambda connection: (connection.sendall(sent), fault(connection))
    falls_silent = fault is stall or (fault is garbage and b"\r\n\r\n" in sent)
    reply = proxy.chat(HI, "hasty" if falls_silent else "m")
    expected = (504, "upstream_timeout") if falls_silent else (502, "upstream_error")
    assert (reply.status_code, reply.json()["error"]["code"]) == expected
    assert len(wire.calls) == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_stream_that_breaks_off_never_looks_complete(proxy, wire, fault):
    has_arrived = threading.Event()

    def script(connection):
        connection.sendall(STREAM_HEAD + chunk(EVENT))
        has_arrived.wait(PATIENCE)
        fault(connection)

    wire.script = script
    body = {"model": model_for(fault), "messages": HI, "stream": True}
    with proxy.http.stream("POST", "/v1/chat/completions", json=body) as reply:
        pieces = reply.iter_raw()
        assert next(pieces) == EVENT
        has_arrived.set()
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            next(pieces)
    assert len(wire.calls) == 1


def test_a_stream_may_outlast_the_timeout_if_no_silence_does(proxy, wire):
    def script(connection):
        connection.sendall(STREAM_HEAD)
        for _ in range(30):
            connection.sendall(chunk(EVENT))
            time.sleep(0.05)
        connection.sendall(chunk(b""))

    wire.script = script
    assert proxy.chat(HI, "hasty", stream=True).content == EVENT * 30


def test_garbage_in_well_framed_events_is_the_clients_to_judge(proxy, wire):
    events = [EVENT, b'data: {"usage": \xff\x00[[[\n\n', b'data: {"usage":{"prompt_tokens":"x"}}\n\n', DONE]
    wire.script = lambda connection: connection.sendall(STREAM_HEAD + b"".join(map(chunk, [*events, b""])))
    assert proxy.chat(HI, stream=True).content == b"".join(events)


@pytest.mark.parametrize("status", [b"000", b"099", b"101", b"600", b"999"])
def test_a_status_that_http_lacks_gives_502(proxy, wire, status):
    # The reply says that it is the last, or the next call could race with the hanging up.
    reply = WHOLE.replace(b"200 OK", status + b" OK\r\nconnection: close", 1)
    wire.script = lambda connection: (connection.sendall(reply), hang_up(connection))
    assert proxy.chat(HI).status_code == 502


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_upstreams_error_is_not_tried_again(proxy, wire, status):
    wire.script = lambda connection: connection.sendall(WHOLE.replace(b"200", b"%d" % status, 1))
    assert proxy.chat(HI).status_code == status
    assert len(wire.calls) == 1


def test_a_relayed_request_is_not_sent_twice_either(proxy, wire):
    proxy.chat(HI)
    wire.script = hang_up
    assert proxy.http.post("/v1/embeddings", json={"model": "m"}).status_code == 502
    assert len(wire.calls) == 2


@pytest.mark.parametrize("going_stale", [hang_up, reset])
def test_a_kept_alive_connection_that_has_gone_stale_is_replaced(proxy, wire, going_stale):
    has_answered, is_stale = threading.Event(), threading.Event()

    def script(connection):
        answer(connection)
        has_answered.wait(PATIENCE)
        going_stale(connection)
        is_stale.set()

    wire.script = script
    proxy.chat(HI)
    wire.script = answer
    has_answered.set()
    assert is_stale.wait(PATIENCE)
    proxy.http.get("/healthz")  # by its end the proxy has seen the close
    assert [proxy.chat(HI).content for _ in range(2)] == [ANSWER, ANSWER]
    stale, fresh, reused = (connection for _, connection in wire.calls)
    assert stale is not fresh is reused
