"""A model that answers at once without reading the prompt, on loopback, in the benchmark's own process."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache

from aiohttp import web

from bench.conversations import MODEL
from trimproxy.content import Usage
from trimproxy.dialects import Dialect, dialect_at
from trimproxy.stub.apis import SERVING
from trimproxy.stub.serving import Completion

BYTES_A_TOKEN = 5  # a little over the truth, so that reported usage never teaches the proxy to count higher
Handler = Callable[[web.BaseRequest, bytes], Awaitable[web.StreamResponse]]


def _completion(words: int, prompt: int) -> Completion:
    return Completion("bench", MODEL, " ".join(["word"] * words), {}, Usage(prompt, words))


@cache
def events(dialect: Dialect, words: int) -> list[bytes]:
    return SERVING[dialect.name].events(_completion(words, 100), {"stream_options": {"include_usage": True}})


async def open_stream(request: web.BaseRequest) -> web.StreamResponse:
    stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await stream.prepare(request)
    return stream


def streaming(words: int, pause: float) -> Handler:
    async def handle(request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        stream = await open_stream(request)
        for event in events(_dialect_of(request), words):
            await stream.write(event)
            await asyncio.sleep(pause)
        return stream

    return handle


async def whole(request: web.BaseRequest, body: bytes) -> web.StreamResponse:
    reply = SERVING[_dialect_of(request).name].whole(_completion(40, len(body) // BYTES_A_TOKEN))
    return web.Response(body=json.dumps(reply).encode(), content_type="application/json")


def _dialect_of(request: web.BaseRequest) -> Dialect:
    dialect = dialect_at(request.path)
    assert dialect
    return dialect


class Upstream:
    origin = ""
    calls = 0
    last_body = b""

    def __init__(self) -> None:
        self.handler: Handler = whole

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        if not dialect_at(request.path):
            return web.Response(status=404)
        self.calls += 1
        self.last_body = body
        return await self.handler(request, body)


@asynccontextmanager
async def running_upstream() -> AsyncIterator[Upstream]:
    upstream = Upstream()
    runner = web.ServerRunner(web.Server(upstream.handle, access_log=None, handler_cancellation=True))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        upstream.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield upstream
    finally:
        await runner.cleanup()
