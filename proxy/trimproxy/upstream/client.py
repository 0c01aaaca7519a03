"""The way to every upstream, the built-in stub included."""

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from trimproxy.compression import unpack
from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.json_values import encode, parse
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import STUB_URL
from trimproxy.refusal import Refusal
from trimproxy.stub import Answer, Stub
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import own_call_headers
from trimproxy.upstream.reply import Reply, read_up_to

if TYPE_CHECKING:
    from trimproxy.upstream.http import Http

LARGEST_OWN_REPLY = 16 << 20
LARGEST_STUB_BODY = 1 << 30


class StubReply:
    def __init__(self, answer: Answer) -> None:
        self.status = answer.status
        self.headers = [(b"content-type", answer.content_type.encode())]
        if len(answer.chunks) == 1:
            self.headers.append((b"content-length", b"%d" % len(answer.chunks[0])))
        self._chunks = iter(answer.chunks)

    async def read(self) -> bytes:
        return next(self._chunks, b"")

    def close(self) -> None:
        pass


class Client:
    """With no `http`, the stub stands in for every upstream."""

    def __init__(self, http: "Http | None", stub: Stub | None = None) -> None:
        self._http, self._stub = http, stub or Stub()

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> Reply:
        """Raises a Refusal if no reply comes."""
        if self._http and route.upstream.url != STUB_URL:
            return await self._http.send(method, url, headers, body, route.upstream.timeout)
        encoding = dict(headers).get(b"content-encoding", b"").decode("latin-1").lower()
        path = urlsplit(url).path
        answer = await asyncio.to_thread(
            lambda: self._stub.answer(method, path, unpack(body, encoding, LARGEST_STUB_BODY))
        )
        return StubReply(answer)

    async def ask(
        self, route: Route, caller: Caller, dialect: Dialect, url: str, question: dict[str, Any] | None
    ) -> tuple[int, bytes]:
        """A call of the proxy's own, on a caller's behalf: a POST, or with no question a GET."""
        headers = own_call_headers(caller.headers, route, dialect)
        method, body = ("GET", b"") if question is None else ("POST", encode(question))
        try:
            reply = await self.send(route, method, url, headers, body)
            try:
                answer, is_whole = await read_up_to(reply, LARGEST_OWN_REPLY)
            finally:
                reply.close()
        except Refusal as refusal:
            return refusal.status, b""
        return (reply.status, answer) if is_whole else (502, b"")

    async def fetch(self, route: Route, caller: Caller, url: str, question: dict[str, Any] | None) -> object | None:
        status, answer = await self.ask(route, caller, DIALECTS[route.upstream.api], url, question)
        return await asyncio.to_thread(parse, answer) if status == 200 else None
