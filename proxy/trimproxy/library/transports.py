"""The proxy as a transport of httpx or httpx2."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import httpx2

from trimproxy.library import threads
from trimproxy.library.in_process import ClientReply, InProcessProxy, trimmed_dialect
from trimproxy.library.policies import PolicySource
from trimproxy.library.sending import AsyncCall, BlockingCall, Origin
from trimproxy.library.wrapped import Wrapped, library_of

if TYPE_CHECKING:  # Either library's client takes these transports, and a type checker should agree.
    import httpx

    class _Base(httpx2.BaseTransport, httpx.BaseTransport): ...  # type: ignore[misc]

    class _AsyncBase(httpx2.AsyncBaseTransport, httpx.AsyncBaseTransport): ...  # type: ignore[misc]
else:
    _Base, _AsyncBase = httpx2.BaseTransport, httpx2.AsyncBaseTransport


class Transport(_Base):
    """Trims the chat requests of a client, and sends each to its own URL. Other requests pass through.

        OpenAI(http_client=httpx2.Client(transport=trimproxy.Transport(budget="8k")))

    The policy is a file, a mapping of the same shape, or a model's keys as keywords. `transport` does the sending.
    Without one, requests go as the client would have sent them, through HTTPS_PROXY if that is set.
    """

    def __init__(
        self,
        policy: PolicySource = None,
        *,
        transport: "httpx2.BaseTransport | httpx.BaseTransport | None" = None,
        **keys: Any,
    ) -> None:
        self._proxy, self._wrapped = InProcessProxy(policy, keys), Wrapped(transport, is_async=False)

    def handle_request(self, request: Any) -> Any:
        transport = self._wrapped.transport_for(request)
        if (dialect := trimmed_dialect(request)) is None:
            return transport.handle_request(request)
        request.read()
        answer = threads.run(self._proxy.answer(Origin(request, transport, BlockingCall), dialect))
        return _response(answer, _SyncBody, library_of(request).SyncByteStream)

    def close(self) -> None:
        threads.clean_up(self._proxy.aclose)
        for wrapped in self._wrapped.to_close():
            wrapped.close()


class AsyncTransport(_AsyncBase):
    """The same as `Transport`, for an async client on asyncio."""

    def __init__(
        self,
        policy: PolicySource = None,
        *,
        transport: "httpx2.AsyncBaseTransport | httpx.AsyncBaseTransport | None" = None,
        **keys: Any,
    ) -> None:
        self._proxy, self._wrapped = InProcessProxy(policy, keys), Wrapped(transport, is_async=True)

    async def handle_async_request(self, request: Any) -> Any:
        if not self._wrapped.is_ready_for(request):
            await asyncio.to_thread(self._wrapped.transport_for, request)
        transport = self._wrapped.transport_for(request)
        if (dialect := trimmed_dialect(request)) is None:
            return await transport.handle_async_request(request)
        await request.aread()
        answer = await self._proxy.answer(Origin(request, transport, AsyncCall), dialect)
        return _response(answer, _AsyncBody, library_of(request).AsyncByteStream)

    async def aclose(self) -> None:
        await self._proxy.aclose()
        for wrapped in self._wrapped.to_close():
            await wrapped.aclose()


class _SyncBody:
    def __init__(self, answer: ClientReply) -> None:
        self._answer = answer

    def __iter__(self) -> Iterator[bytes]:
        while chunk := threads.run(self._answer.read()):
            yield chunk

    def close(self) -> None:
        threads.clean_up(self._answer.aclose)


class _AsyncBody:
    def __init__(self, answer: ClientReply) -> None:
        self._answer = answer

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._answer.read():
            return chunk
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._answer.aclose()


def _response(answer: ClientReply, body: type, byte_stream: type) -> Any:
    origin, whole = answer.origin, answer.whole_body
    library = library_of(origin.request)
    stream = _stream_class(body, byte_stream)(answer) if whole is None else library.ByteStream(whole)
    extensions = {"http_version": origin.http_version} if origin.http_version else {}
    return library.Response(answer.status, headers=answer.headers, stream=stream, extensions=extensions)


@cache
def _stream_class(body: type, byte_stream: type) -> type:
    """A client takes only a stream that inherits from its own library's."""
    return type(body.__name__, (body, byte_stream), {})
