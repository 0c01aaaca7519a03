"""The client's side of one request, on bare ASGI: a framework's objects would cost as much as the trimming."""

import asyncio

from starlette.types import Message, Receive, Scope, Send

from trimproxy.compression import too_large
from trimproxy.policy.schema import Settings
from trimproxy.refusal import Refusal
from trimproxy.server.peer import STATE_KEY, ClientLeft, Peer, Watch
from trimproxy.upstream import ids
from trimproxy.upstream.caller import Headers
from trimproxy.upstream.sender import Reply

BODY_SILENCE_SECONDS = 60


class Load:
    """What all the requests under way hold."""

    requests = 0
    bytes = 0


def _busy(setting: str) -> Refusal:
    refusal = Refusal(503, f"The proxy is at its `{setting}`. Try again shortly.", "overloaded")
    refusal.headers = [(b"retry-after", b"1")]
    return refusal


class Connection:
    """A context manager, within which the request counts towards the load."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings, load: Load) -> None:
        self._receive, self.send, self._settings, self._load = receive, send, settings, load
        self._peer: Peer = scope["state"][STATE_KEY]
        self.method: str = scope["method"]
        self.headers: Headers = scope["headers"]
        self.header = dict[bytes, bytes](self.headers).get
        self.id = ids.new_id()
        self.has_started = False
        self.tenant: str | None = None  # for the log, once the caller is known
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
        """A request that is alone is always let in."""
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
        """Once the body is read, whatever is awaited within this ends in ClientLeft if the client leaves."""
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
        headers = [*headers, (ids.HEADER, self.id.encode())]
        return {"type": "http.response.start", "status": status, "headers": headers}
