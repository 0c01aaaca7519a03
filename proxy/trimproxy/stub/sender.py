"""The stub as a transport, so that the pipeline reaches it with no socket."""

import asyncio
from urllib.parse import urlsplit

from trimproxy.compression import unpack
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import STUB_URL
from trimproxy.stub import Stub, StubAnswer
from trimproxy.upstream.caller import Headers
from trimproxy.upstream.sender import Reply, Sender

LARGEST_BODY = 1 << 30


class StubSender:
    """Answers for the built-in upstream. It answers for every other upstream too, unless given `others`."""

    def __init__(self, others: Sender | None = None, stub: Stub | None = None) -> None:
        self._others, self._stub = others, stub or Stub()

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> Reply:
        if self._others and route.upstream.url != STUB_URL:
            return await self._others.send(route, method, url, headers, body)
        encoding = dict(headers).get(b"content-encoding", b"").decode("latin-1").lower()

        def answer() -> StubAnswer:
            return self._stub.answer(method, urlsplit(url).path, unpack(body, encoding, LARGEST_BODY))

        return _StubReply(await asyncio.to_thread(answer))


class _StubReply:
    def __init__(self, answer: StubAnswer) -> None:
        self.status = answer.status
        self.headers = [(b"content-type", answer.content_type.encode())]
        if len(answer.chunks) == 1:
            self.headers.append((b"content-length", b"%d" % len(answer.chunks[0])))
        self._chunks = iter(answer.chunks)

    async def read(self) -> bytes:
        return next(self._chunks, b"")

    def close(self) -> None:
        pass
