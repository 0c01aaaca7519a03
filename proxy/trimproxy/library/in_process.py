"""What the server does with a request on a trimmed route, done for a request of httpx."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import lru_cache
from typing import Any

from trimproxy.compression import unpack
from trimproxy.dialects import Dialect, dialect_at, dialect_of_client
from trimproxy.exchange import Exchange
from trimproxy.library.policies import PolicySource, check_needs_no_store, policy_of
from trimproxy.library.sending import Origin, TransportFailed, WrappedSender, current_origin
from trimproxy.offload import offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.names import tenant_of_key
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import STUB, Upstream
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import ID_HEADER, Caller, Headers, new_id
from trimproxy.upstream.headers import KEY_HEADERS
from trimproxy.upstream.target import Target

_AZURE_DEPLOYMENT = re.compile("(/openai)/deployments/([^/]+)")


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
