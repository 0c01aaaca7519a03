"""The ASGI app: sends each request down its route, and turns every refusal into the caller's error shape."""

import logging
from functools import lru_cache

from starlette.types import Message, Receive, Scope, Send

from trimproxy.dialects import dialect_of_client
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.server import logs
from trimproxy.server.access import caller_of, check_host, cors_headers
from trimproxy.server.connection import Connection, Load
from trimproxy.server.http11 import ClientLeft
from trimproxy.server.models import answer_with_list, asks_for_list
from trimproxy.server.own_routes import OwnRoutes, is_open_to_pages, is_own
from trimproxy.server.relay import relay
from trimproxy.server.services import Options, Services
from trimproxy.server.serving import stop_with_parent
from trimproxy.server.trimming import trim
from trimproxy.upstream.target import Target, target_of

log = logging.getLogger("trimproxy")

_target_of = lru_cache(maxsize=64)(target_of)


class App:
    def __init__(self, options: Options) -> None:
        logs.set_up(as_json=options.json_logs)
        stop_with_parent()
        self._is_on_loopback = options.is_on_loopback
        self._services = Services(options)
        self._own_routes = OwnRoutes(self._services)
        self._load = Load()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._services.live_through(receive, send, self._load)
            return
        policy, path = self._services.live.policy, scope["path"]
        connection = Connection(scope, receive, send, policy.settings, self._load)
        try:
            check_host(policy, connection.header(b"host"), self._is_on_loopback)
            if (origin := connection.header(b"origin")) is not None and not is_open_to_pages(path):
                connection.send = _with_cors(policy, connection, origin)
                if connection.method == "OPTIONS":
                    await connection.answer(204, [], b"")
                    return
            if is_own(path):
                await self._own_routes(scope, receive, connection.send)
            else:
                with connection:
                    await self._proxy(policy, connection, _target_of(scope["raw_path"], scope["query_string"]))
        except ClientLeft:
            pass
        except Refusal as refusal:
            await self._refuse(connection, path, refusal)
        except Exception:
            log.exception("A request failed, id %s.", connection.id)
            await self._refuse(connection, path, Refusal(500, "The proxy failed. Its log has the cause."))

    async def _proxy(self, policy: Policy, connection: Connection, target: Target) -> None:
        services, dialect = self._services, target.dialect
        if connection.method == "HEAD" and target.path == "/":  # Ollama's command line goes no further without it.
            await connection.answer(200, [(b"content-length", b"0")], b"")
            return
        if not (dialect or target.has_base or target.is_stateless(connection.method)) or target.path == "/":
            raise Refusal(404, "This is trimproxy. Give a client the base URL that ends in /v1, or open /trim/.")
        if connection.header(b"upgrade", b"").lower() == b"websocket":
            raise Refusal(426, "The proxy cannot trim a WebSocket. Use HTTP.")
        caller = caller_of(policy, connection.headers, connection.id)
        connection.tenant = caller.tenant
        if dialect and connection.method == "POST":
            await trim(services, policy, connection, dialect, target, caller)
            return
        dialect = dialect_of_client(target.path, connection.headers)
        if asks_for_list(connection.method, target):
            await answer_with_list(services.model_lists, policy, connection, dialect, target, caller)
        else:
            await relay(services, policy, connection, dialect, target, caller)

    async def _refuse(self, connection: Connection, path: str, refusal: Refusal) -> None:
        # The reply is left unfinished, which drops the connection. So a broken reply never looks complete.
        if connection.has_started:
            log.warning("A reply broke off, id %s. %s", connection.id, refusal.message)
            return
        dialect = dialect_of_client(path, connection.headers)
        if not refusal.is_accounted:
            self._services.metrics.refused(dialect.name, refusal.status)
            outcome = f"refused ({refusal.code})" if refusal.code else "refused"
            logs.log_untrimmed(connection, path, refusal.status, outcome)
        body = dialect.replies.error(refusal.status, refusal.message, refusal.code)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *refusal.headers]
        await connection.answer(refusal.status, headers, body)


def _with_cors(policy: Policy, connection: Connection, origin: bytes) -> Send:
    asked = connection.header(b"access-control-request-headers", b"") if connection.method == "OPTIONS" else None
    headers, send_on = cors_headers(policy, origin, asked), connection.send

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *headers]
        await send_on(message)

    return send
