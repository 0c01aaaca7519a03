"""The stub as a server of its own."""

import asyncio
from collections.abc import AsyncIterator

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from trimproxy.compression import unpack
from trimproxy.refusal import Refusal
from trimproxy.server.connection import read_body
from trimproxy.stub.upstream import JSON, Stub, StubAnswer, refuse

MAX_BODY = 64 << 20
TOO_LARGE = f"The request is over {MAX_BODY >> 20} MiB. Send less."


class StubApp:
    """An ASGI app for HTTP only. `delay` is the seconds between a stream's events."""

    def __init__(self, stub: Stub, delay: float = 0) -> None:
        self._stub, self._delay = stub, delay

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._answer(Request(scope, receive))
        except Refusal as refusal:
            answer = refuse(scope["path"], refusal)
        response: Response
        if answer.content_type != JSON:
            response = StreamingResponse(self._paced(answer.chunks), answer.status, media_type=answer.content_type)
        else:
            response = Response(b"".join(answer.chunks), answer.status, media_type=answer.content_type)
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> StubAnswer:
        # On status 426, Codex falls back to HTTP at once.
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise Refusal(426, "The stub has no WebSocket API. Use HTTP.")
        packed = await read_body(request, MAX_BODY, Refusal(413, TOO_LARGE, "request_too_large"))
        encoding = request.headers.get("content-encoding", "").lower()
        body = await run_in_threadpool(unpack, packed, encoding, MAX_BODY)
        return await run_in_threadpool(self._stub.answer, request.method, request.scope["path"], body)

    async def _paced(self, events: list[bytes]) -> AsyncIterator[bytes]:
        for number, event in enumerate(events):
            if number:
                await asyncio.sleep(self._delay)
            yield event
