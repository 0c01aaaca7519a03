"""The pipeline's `Sender`, over a wrapped transport."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import httpx2

from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.threads import Lane
from trimproxy.upstream.caller import Headers

# A server keeps these to itself, since they are about its own host. Here the client wrote them for the upstream.
_FOR_THE_HOST = (b"host", b"cookie", b"origin")


def library_of(request: object) -> ModuleType:
    """Returns httpx or httpx2, whichever made this request. They have the same names, but their own classes."""
    return httpx2 if isinstance(request, httpx2.Request) else import_module("httpx")


class TransportFailed(Refusal):
    """Carries the wrapped transport's own exception through the pipeline, to be raised again for the caller."""

    def __init__(self, error: Exception) -> None:
        super().__init__(502, f"The transport raised {type(error).__name__}.", "upstream_error")
        self.error = error


class AsyncCall:
    """One call on an async transport."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._response: Any = None

    async def open(self, request: Any) -> Any:
        """Returns the response, with its body still to be read."""
        self._response = await self._transport.handle_async_request(request)
        self._chunks: AsyncIterator[bytes] = aiter(self._response.stream)
        return self._response

    async def read(self) -> bytes:
        """Returns the next bytes, or none at the end."""
        async for chunk in self._chunks:
            if chunk:
                return chunk
        return b""

    def close(self) -> asyncio.Future[None]:
        """Starts to close the response, if there is one."""
        return asyncio.create_task(self._close())

    async def _close(self) -> None:
        if self._response is not None:
            await self._response.aclose()


class BlockingCall:
    """One call on a blocking transport, made on a thread of its own. It has the methods of `AsyncCall`."""

    def __init__(self, transport: Any) -> None:
        self._transport, self._thread = transport, Lane()
        self._response: Any = None

    async def open(self, request: Any) -> Any:
        def step() -> Any:
            self._response = self._transport.handle_request(request)
            self._chunks: Iterator[bytes] = filter(None, self._response.stream)
            return self._response

        return await self._thread.run(step)

    async def read(self) -> bytes:
        return await self._thread.run(lambda: next(self._chunks, b""))

    def close(self) -> asyncio.Future[None]:
        closing = self._thread.run(self._close)
        self._thread.stop()
        return closing

    def _close(self) -> None:
        if self._response is not None:
            self._response.close()


WrappedCall = AsyncCall | BlockingCall


@dataclass
class Origin:
    """The client's request. All calls on its behalf use its transport, its timeouts and its host's headers."""

    request: Any
    transport: Any
    call_class: type[WrappedCall]
    http_version: bytes | None = None
    closing: set[asyncio.Future[None]] = field(default_factory=set)

    def close(self, wrapped: WrappedCall) -> None:
        closing = wrapped.close()
        self.closing.add(closing)
        closing.add_done_callback(self.closing.discard)


# A task inherits this, so a summary that outlives its request still finds it.
current_origin: ContextVar[Origin] = ContextVar("current_origin")


class WrappedReply:
    def __init__(self, origin: Origin, wrapped: WrappedCall, response: Any) -> None:
        self._origin, self._wrapped, self._is_open = origin, wrapped, True
        self.status: int = response.status_code
        self.headers = [(name.lower(), value) for name, value in response.headers.raw]

    async def read(self) -> bytes:
        try:
            return await self._wrapped.read()
        except Exception as error:
            raise TransportFailed(error) from None

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._origin.close(self._wrapped)


class WrappedSender:
    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> WrappedReply:
        origin = current_origin.get()
        original = origin.request
        for_the_host = [header for header in original.headers.raw if header[0].lower() in _FOR_THE_HOST]
        request = library_of(original).Request(
            method, url, headers=for_the_host + headers, content=body, extensions=original.extensions
        )
        wrapped = origin.call_class(origin.transport)
        try:
            response = await wrapped.open(request)
        except BaseException as error:
            origin.close(wrapped)
            if isinstance(error, Exception):
                raise TransportFailed(error) from None
            raise
        origin.http_version = response.extensions.get("http_version")
        return WrappedReply(origin, wrapped, response)
