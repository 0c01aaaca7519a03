"""For tests that stop a proxy while it streams."""

import socket
import threading
from http.client import HTTPResponse

from tests.faults.wire import DONE, EVENT, STREAM_HEAD, chunk, request, send
from tests.harness import PATIENCE

STREAMS = 6


def begin_streams(stack, proxy, wire):
    """Their replies, and an event that lets the upstream finish them."""
    may_finish = threading.Event()
    stack.callback(may_finish.set)

    def script(connection):
        connection.sendall(STREAM_HEAD + chunk(EVENT))
        may_finish.wait(PATIENCE)
        connection.sendall(chunk(DONE) + chunk(b""))

    wire.script = script
    replies = [stack.enter_context(HTTPResponse(stack.enter_context(send(proxy, request())))) for _ in range(STREAMS)]
    for reply in replies:
        reply.begin()
    return replies, may_finish


def refuses_connections(proxy):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", proxy.port)) != 0
