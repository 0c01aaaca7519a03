"""What the server does with a chat request, done for a request of httpx. Its calls go through the wrapped transport."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import httpx2

from trimproxy import threads
from trimproxy.compression import unpack
from trimproxy.dialects import Dialect, dialect_at, dialect_of_client
from trimproxy.exchange import Exchange
from trimproxy.library.policies import PolicySource, check_needs_no_store, policy_of
from trimproxy.offload import offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.names import tenant_of_key
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import STUB, Upstream
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import ID_HEADER, Caller, Headers, new_id
from trimproxy.upstream.headers import KEY_HEADERS
from trimproxy.upstream.target import Target

# A server keeps these to itself, since they are about its own host. Here the client wrote them for the upstream.
_FOR_THE_HOST = (b"host", b"cookie", b"origin")

_AZURE_DEPLOYMENT = re.compile("(/openai)/deployments/([^/]+)")


def library_of(request: object) -> ModuleType:
    """Returns httpx or httpx2, whichever made this request. They have the same names, but their own classes."""
    return httpx2 if isinstance(request, httpx2.Request) else import_module("httpx")


class TransportFailed(Refusal):
    """Carries the wrapped transport's own exception through the pipeline, to be raised again for the caller."""

    def __init__(self, error: Exception) -> None:
        super().__init__(502, f"The transport raised {type(error).__name__}.", "upstream_error")
        self.error = error


@dataclass
class Origin:
    """The client's request. All calls on its behalf use its transport, its timeouts and its host's headers."""

    request: Any
    transport: Any
    is_async: bool
    http_version: bytes | None = None
    held_open: AsyncExitStack = field(default_factory=AsyncExitStack)  # It holds the exchange while its reply is read.
    closing: set[asyncio.Future[None]] = field(default_factory=set)  # These are closing the transport's responses.

    def response(self, status: int, headers: Headers, body: bytes | Exchange) -> Any:
        """Makes the client's response, from a whole body or from an exchange that is still to be read."""
        library = library_of(self.request)
        stream_class = _stream_class(library.AsyncByteStream if self.is_async else library.SyncByteStream)
        stream = library.ByteStream(body) if isinstance(body, bytes) else stream_class(self, body)
        headers = [*headers, (ID_HEADER, new_id().encode())]
        extensions = {"http_version": self.http_version} if self.http_version else {}
        return library.Response(status, headers=headers, stream=stream, extensions=extensions)

    async def aclose(self) -> None:
        await self.held_open.aclose()
        if self.closing:  # Unlike a plain await, this leaves them running if the caller is cancelled.
            await asyncio.wait(self.closing)


# A task inherits this, so a summary that outlives its request still finds it.
current_origin: ContextVar[Origin] = ContextVar("current_origin")


class WrappedReply:
    """One call on the wrapped transport. Each call on a blocking transport is made on a thread of its own."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self._is_open = origin, True
        self._thread = None if origin.is_async else threads.Lane()
        self._response: Any = None

    async def open(self, request: Any) -> None:
        transport = self._origin.transport
        if self._thread:  # The thread itself keeps the response, so that it is closed even if this call is cancelled.
            await self._thread.run(lambda: self._keep(transport.handle_request(request)))
        else:
            self._keep(await transport.handle_async_request(request))
        self._origin.http_version = self._response.extensions.get("http_version")

    async def read(self) -> bytes:
        try:
            if self._thread:
                return await self._thread.run(lambda: next(filter(None, self._chunks), b""))
            async for chunk in self._chunks:
                if chunk:
                    return bytes(chunk)
            return b""
        except Exception as error:
            raise TransportFailed(error) from None

    def close(self) -> None:
        """Starts to close the response, if there is one. The origin waits for that to end."""
        if not self._is_open:
            return
        self._is_open = False
        if self._thread:
            closing = self._thread.run(lambda: self._response and self._response.close())
            self._thread.stop()
        elif self._response:
            closing = asyncio.create_task(self._response.aclose())
        else:
            return
        self._origin.closing.add(closing)
        closing.add_done_callback(self._origin.closing.discard)

    def _keep(self, response: Any) -> None:
        self._response, self.status = response, response.status_code
        self.headers = [(name.lower(), value) for name, value in response.headers.raw]
        self._chunks: Any = iter(response.stream) if self._thread else aiter(response.stream)


class WrappedSender:
    """The pipeline's `Sender`. It sends each call as the client would have sent its own request."""

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> WrappedReply:
        origin = current_origin.get()
        original = origin.request
        for_the_host = [header for header in original.headers.raw if header[0].lower() in _FOR_THE_HOST]
        request = library_of(original).Request(
            method, url, headers=for_the_host + headers, content=body, extensions=original.extensions
        )
        reply = WrappedReply(origin)
        try:
            await reply.open(request)
        except BaseException as error:
            reply.close()
            if isinstance(error, Exception):
                raise TransportFailed(error) from None
            raise
        return reply


def trimmed_dialect(request: Any) -> Dialect | None:
    """Returns the API of a request that is to be trimmed. Any other request passes through."""
    path = request.url.raw_path.decode().partition("?")[0]
    dialect = dialect_at(path)
    # Other APIs have paths that end alike.
    return dialect if request.method == "POST" and dialect is dialect_of_client(path, ()) else None


class _StreamedBody:
    """A reply's body, for a blocking or an async client."""

    def __init__(self, origin: Origin, exchange: Exchange) -> None:
        self._exchange, self.aclose = exchange, origin.aclose

    def __iter__(self) -> Iterator[bytes]:
        return iter(lambda: threads.run(self._read()), b"")

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._read():
            return chunk
        raise StopAsyncIteration

    def close(self) -> None:
        threads.clean_up(self.aclose)

    async def _read(self) -> bytes:
        try:
            return await self._exchange.read()
        except TransportFailed as failure:
            error = failure.error
        raise error  # It is raised outside the handler, so that it keeps its own cause.


@cache
def _stream_class(byte_stream: type) -> type:
    """A client takes only a stream that inherits from its own library's."""
    return type("StreamedBody", (_StreamedBody, byte_stream), {})


class InProcessProxy:
    """Keeps summaries and lessons in memory, for as long as its transport lasts. Use it on one event loop at a time."""

    def __init__(self, source: PolicySource, keys: Mapping[str, Any]) -> None:
        self._policy = policy = policy_of(source, keys)
        for rules in policy.all_rules:
            check_needs_no_store(rules)
        # A caller that gives every budget expects no calls but its own.
        needs_windows = any(rules.budget == "auto" for rules in policy.all_rules)
        self._pipeline = Pipeline(WrappedSender(), looks_up_windows=needs_windows)
        self._policy_at = lru_cache(maxsize=256)(self._with_upstream)

    async def answer(self, origin: Origin, dialect: Dialect) -> Any:
        """Trims and sends a request whose body has been read, and returns the client's response.

        A refusal becomes a response too. What the wrapped transport raises is raised again.
        """
        token = current_origin.set(origin)
        try:
            exchange = await self._send(origin.request, dialect, origin.held_open)
        except TransportFailed as failure:
            error = failure.error
        except Refusal as refusal:
            body = dialect.replies.error(refusal.status, refusal.message, refusal.code)
            return origin.response(refusal.status, [(b"content-type", b"application/json"), *refusal.headers], body)
        else:
            if exchange.whole_body is None:
                return origin.response(exchange.status, exchange.headers, exchange)
            await origin.aclose()
            return origin.response(exchange.status, exchange.headers, exchange.whole_body)
        finally:
            current_origin.reset(token)
        await origin.aclose()
        raise error  # It is raised outside the handler, so that it keeps its own cause.

    async def aclose(self) -> None:
        await self._pipeline.aclose()

    async def _send(self, request: Any, dialect: Dialect, held_open: AsyncExitStack) -> Exchange:
        base_url, target = _split(request.url, dialect)
        policy = self._policy_at(base_url, dialect)
        body, packed = request.content, None
        if encoding := request.headers.get("content-encoding", "").strip().lower():
            packed, body = body, await offload(True, unpack, body, encoding, policy.settings.max_body_mb << 20)
        call, prompt = await self._pipeline.read(policy, dialect, body, target, _caller(request))
        return await held_open.enter_async_context(self._pipeline.send(call, prompt, packed))

    def _with_upstream(self, base_url: str, dialect: Dialect) -> Policy:
        """Returns the policy with this URL in the place of its stand-in upstream."""
        return replace(self._policy, upstreams={STUB: Upstream(base_url, api=dialect.name)}, held_keys={})


def _split(url: Any, dialect: Dialect) -> tuple[str, Target]:
    """Splits a request's URL into the upstream's base URL and what follows it."""
    path, _, query = url.raw_path.decode().partition("?")
    base, deployment = path.removesuffix(dialect.path), ""
    if azure := _AZURE_DEPLOYMENT.fullmatch(base):
        base, deployment = azure.groups()
    return f"{url.scheme}://{url.netloc.decode()}{base}", Target(dialect.path, query, deployment)


def _caller(request: Any) -> Caller:
    """Each key is a tenant, so that clients that share a transport do not share summaries."""
    headers = [(name.lower(), value) for name, value in request.headers.raw]
    keys = b"\n".join([value for name, value in headers if name in KEY_HEADERS])
    return Caller(tenant_of_key(keys.decode("latin-1")), headers)
