"""What the server does with a chat request, done for a request of httpx. Its calls go through the wrapped transport."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import httpx2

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
from trimproxy.threads import Lane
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
    """The pipeline's `Sender`. It sends each call as the client would have sent its own request."""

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


def trimmed_dialect(request: Any) -> Dialect | None:
    """Returns the API of a request that is to be trimmed. Any other request passes through."""
    path = request.url.raw_path.decode().partition("?")[0]
    dialect = dialect_at(path)
    # Other APIs have paths that end alike.
    return dialect if request.method == "POST" and dialect is dialect_of_client(path, ()) else None


class ClientReply:
    """The reply for the client: the upstream's, or a refusal. Unless its body is whole, read it and close it."""

    status: int
    headers: Headers
    whole_body: bytes | None
    exchange: Exchange

    def __init__(self, origin: Origin) -> None:
        self.origin, self.held_open = origin, AsyncExitStack()

    async def read(self) -> bytes:
        """Returns the next bytes, or none at the end."""
        try:
            return await self.exchange.read()
        except TransportFailed as failure:
            error = failure.error
        raise error  # Outside the handler, it keeps its own cause.

    async def aclose(self) -> None:
        await self.held_open.aclose()
        if self.origin.closing:  # Unlike a plain await, this leaves them running if the caller is cancelled.
            await asyncio.wait(self.origin.closing)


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

    async def answer(self, origin: Origin, dialect: Dialect) -> ClientReply:
        """Trims and sends a request whose body has been read. Raises what the wrapped transport raises."""
        answer, token = ClientReply(origin), current_origin.set(origin)
        id_header = ID_HEADER, new_id().encode()
        try:
            exchange = answer.exchange = await self._send(origin.request, dialect, answer.held_open)
            answer.status, answer.whole_body = exchange.status, exchange.whole_body
            answer.headers = [*exchange.headers, id_header]
        except TransportFailed as failure:
            error = failure.error
        except Refusal as refusal:
            answer.status = refusal.status
            answer.headers = [(b"content-type", b"application/json"), *refusal.headers, id_header]
            answer.whole_body = dialect.replies.error(refusal.status, refusal.message, refusal.code)
            return answer
        else:
            if answer.whole_body is not None:
                await answer.aclose()
            return answer
        finally:
            current_origin.reset(token)
        await answer.aclose()
        raise error  # Outside the handler, it keeps its own cause.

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
