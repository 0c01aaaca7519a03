"""The transport that ours wraps. It may be httpx's or httpx2's, which have the same names but their own classes."""

import threading
from importlib import import_module
from types import ModuleType
from typing import Any

import httpx2

# The SDKs set the same on their own pools. httpx's 100 would hold up a program with more calls under way.
MOST_CONNECTIONS, MOST_IDLE_CONNECTIONS = 1000, 100


def library_of(request: object) -> ModuleType:
    return httpx2 if isinstance(request, httpx2.Request) else import_module("httpx")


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
