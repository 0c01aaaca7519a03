"""The proxy as a transport of httpx or httpx2, wrapped around the transport that does the sending."""

import asyncio
import threading
from types import ModuleType
from typing import TYPE_CHECKING, Any

import httpx2

from trimproxy import threads
from trimproxy.library.in_process import InProcessProxy, Origin, library_of, trimmed_dialect
from trimproxy.library.policies import PolicySource

if TYPE_CHECKING:  # Either library's client takes these transports, and a type checker should agree.
    import httpx

    class _Base(httpx2.BaseTransport, httpx.BaseTransport): ...  # type: ignore[misc]

    class _AsyncBase(httpx2.AsyncBaseTransport, httpx.AsyncBaseTransport): ...  # type: ignore[misc]
else:
    _Base, _AsyncBase = httpx2.BaseTransport, httpx2.AsyncBaseTransport

# The SDKs set the same on their own pools. httpx's 100 would hold up a program with more calls under way.
MOST_CONNECTIONS, MOST_IDLE_CONNECTIONS = 1000, 100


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
        return threads.run(self._proxy.answer(Origin(request, transport, is_async=False), dialect))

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
        return await self._proxy.answer(Origin(request, transport, is_async=True), dialect)

    async def aclose(self) -> None:
        await self._proxy.aclose()
        for wrapped in self._wrapped.to_close():
            await wrapped.aclose()


class Wrapped:
    """The caller's transport or, without one, whichever a client would have used by itself."""

    def __init__(self, given: Any, *, is_async: bool) -> None:
        if given is not None and not hasattr(given, "handle_async_request" if is_async else "handle_request"):
            example = "httpx2.AsyncHTTPTransport()" if is_async else "httpx2.HTTPTransport()"
            raise TypeError(f"`transport` must be one like {example}, not {type(given).__name__}.")
        self._given, self._is_async = given, is_async
        self._clients: dict[ModuleType, Any] = {}
        self._lock = threading.Lock()

    def is_ready_for(self, request: object) -> bool:
        """Says whether `transport_for` returns at once. Otherwise it first loads the certificates."""
        return self._given is not None or library_of(request) in self._clients

    def transport_for(self, request: Any) -> Any:
        library = library_of(request)
        if self._given is None:
            # A client reads HTTPS_PROXY and NO_PROXY, and keeps a transport for each case. Its public `send` would
            # log every request a second time.
            return self._client(library)._transport_for_url(request.url)
        maker = type(self._given).__module__.partition(".")[0]
        if maker in ("httpx", "httpx2") and maker != library.__name__:
            raise TypeError(f"`transport` is from {maker}, and the client from {library.__name__}. Use one for both.")
        return self._given

    def to_close(self) -> list[Any]:
        if self._given is not None:
            return [self._given]
        clients, self._clients = self._clients, {}
        return list(clients.values())

    def _client(self, library: ModuleType) -> Any:
        with self._lock:
            if library not in self._clients:
                limits = library.Limits(
                    max_connections=MOST_CONNECTIONS, max_keepalive_connections=MOST_IDLE_CONNECTIONS
                )
                self._clients[library] = (library.AsyncClient if self._is_async else library.Client)(limits=limits)
            return self._clients[library]
