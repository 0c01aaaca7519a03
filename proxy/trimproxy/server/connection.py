"""The client's side of one request: its body, within the limits, and its reply.

Requests that are proxied use bare ASGI, because a framework's objects would cost as much CPU as the trimming.
"""

import asyncio
from codecs import BOM_UTF8

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from trimproxy.compression import too_large
from trimproxy.policy.schema import Settings
from trimproxy.refusal import Refusal
from trimproxy.server.http11 import STATE_KEY, ClientLeft, Peer, Watch
from trimproxy.upstream.caller import ID_HEADER, Headers, new_id
from trimproxy.upstream.sender import Reply

BODY_SILENCE_SECONDS = 60
RETRY_SOON = b"retry-after", b"1"


class Load:
    """The number of requests under way in this worker, and the bytes of their bodies."""

    requests = 0
    bytes = 0


def _busy(setting: str) -> Refusal:
    return Refusal(503, f"The proxy is at its `{setting}`. Try again shortly.", "overloaded", headers=[RETRY_SOON])


class Connection:
    """One request and its reply. Within a `with` block, it counts towards the worker's load."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings, load: Load) -> None:
        self._receive, self.send, self._settings, self._load = receive, send, settings, load
        self._peer: Peer = scope["state"][STATE_KEY]
        self.method: str = scope["method"]
        self.headers: Headers = scope["headers"]
        self.header = dict[bytes, bytes](self.headers).get
        self.id = new_id()
        self.has_started = False
        self.tenant: str | None = None  # It is set for the log, once the caller is known.
        self.limit = settings.max_body_mb << 20
        self._held = 0

    def __enter__(self) -> None:
        if self._load.requests >= self._settings.max_requests:
            raise _busy("max_requests")
        self._load.requests += 1

    def __exit__(self, *_: object) -> None:
        self._load.requests -= 1
        self._load.bytes -= self._held

    @property
    def encoding(self) -> str:
        return self.header(b"content-encoding", b"").decode("latin-1").strip().lower()

    def hold(self, size: int) -> None:
        """Counts these bytes towards `max_buffered_mb`.

        A request is never refused for that while it is the only one.
        """
        if self._load.bytes + size > self._settings.max_buffered_mb << 20 and self._load.bytes > self._held:
            raise _busy("max_buffered_mb")
        self._held += size
        self._load.bytes += size

    async def body(self) -> bytes:
        if int(self.header(b"content-length", 0)) > self.limit:
            raise too_large(self.limit)
        chunks: list[bytes] = []
        while True:
            message = await (self._receive_in_time() if self._peer.is_sending else self._receive())
            if message["type"] == "http.disconnect":
                raise ClientLeft
            chunks.append(message["body"])
            self.hold(len(chunks[-1]))
            if self._held > self.limit:
                raise too_large(self.limit)
            if not message.get("more_body"):
                return b"".join(chunks)

    def watched(self) -> Watch:
        """Returns a block that ends in ClientLeft if the client leaves. Enter it once the body has been read."""
        return Watch(self._peer)

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        await self.send(self._start(status, headers))
        await self.send({"type": "http.response.body", "body": body})

    async def pass_on(self, reply: Reply, headers: Headers) -> None:
        """Relays a reply as it arrives. A slow client holds up the read, and so the upstream."""
        await self.send(self._start(reply.status, headers))
        while chunk := await reply.read():
            await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self.send({"type": "http.response.body", "body": b""})

    async def _receive_in_time(self) -> Message:
        try:
            async with asyncio.timeout(BODY_SILENCE_SECONDS):
                return await self._receive()
        except TimeoutError:
            raise Refusal(408, f"No more of the body came for {BODY_SILENCE_SECONDS} s. Send it again.") from None

    def _start(self, status: int, headers: Headers) -> Message:
        self.has_started = True
        headers = [*headers, (ID_HEADER, self.id.encode())]
        return {"type": "http.response.start", "status": status, "headers": headers}


async def read_body(request: Request, limit: int, if_too_large: Refusal, code: str | None = None) -> bytes:
    """Reads a Starlette request's body, less any byte-order mark. One that is cut short is refused with `code`."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise if_too_large
    except ClientDisconnect:
        raise Refusal(400, "The body was cut short. Send it again.", code) from None
    return bytes(body).removeprefix(BOM_UTF8)
