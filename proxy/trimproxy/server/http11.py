"""The server's HTTP/1.1: uvicorn's protocol, with two changes.

It tells each request whether its client is still sending, and when the client has left. Through ASGI, that would cost
a timer and a task for every request.

It also serves a client that offers to switch protocols. Java's HttpClient and `curl --http2` send `Upgrade: h2c` with
an ordinary POST. A server may ignore the offer, but httptools takes all that follows the head for the new protocol, so
uvicorn alone would serve an empty body.
"""

import asyncio
from collections.abc import Callable

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STATE_KEY = "peer"  # Each request finds its peer under this key in `scope["state"]`.


class ClientLeft(Exception):
    """The client closed its socket before it had the whole reply."""


class Peer:
    """What the protocol knows of one client's socket."""

    is_sending = False  # More of a request has yet to arrive.
    on_close: Callable[[], None] | None = None


class Watch:
    """A `with` block that is cancelled if the peer closes its socket, and then ends in ClientLeft."""

    def __init__(self, peer: Peer) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._peer, self._task, self._has_left = peer, task, False

    def __enter__(self) -> None:
        self._peer.on_close = self._cancel

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._peer.on_close == self._cancel:  # The next request on this socket may have begun.
            self._peer.on_close = None
        if kind is asyncio.CancelledError and self._has_left and not self._task.uncancel():
            raise ClientLeft from None

    def _cancel(self) -> None:
        self._has_left = self._task.cancel()


class Http11(HttpToolsProtocol):
    """uvicorn's protocol, which here parses a request again without its offer, and keeps a `Peer` up to date."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._peer = Peer()
        self.app_state = {**self.app_state, STATE_KEY: self._peer}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._peer.on_close:
            self._peer.on_close()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._peer.is_sending = True

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._peer.is_sending = False
        if not self.pipeline:  # A large body pauses the socket, and a paused socket never says that it has closed.
            self.flow.resume_reading()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            while data:
                try:
                    self.parser.feed_data(data)
                    return
                except HttpParserUpgrade as upgrade:
                    end_of_head = upgrade.args[0]
                self._start_without_upgrade()
                data = memoryview(data)[end_of_head:]
        except (HttpParserError, HttpParserUpgrade):  # CONNECT is an upgrade even with no header to take away.
            message = "A request was not valid HTTP/1.1. Use an http:// base URL, with no TLS, HTTP/2 or CONNECT."
            self.logger.warning(message)
            self.send_400_response(message)

    def _should_upgrade(self) -> bool:
        """uvicorn calls this only for a request that offers an upgrade. True stops it from starting that request."""
        return True

    def _start_without_upgrade(self) -> None:
        """Feeds the head that was just read to a new parser, which then expects the body."""
        offers = [header for header in self.headers if header[0] == b"upgrade"]
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        # uvicorn sets up its own parser in the same way.
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.parser.feed_data(b"\r\n".join(lines) + b"\r\n\r\n")
        self.headers += offers  # The app has not run yet, and needs these to refuse a WebSocket.
