"""A request on any other path of an API: it goes on as it is, to the upstream of the model that it names."""

import codecs
import re
from contextlib import suppress
from urllib.parse import unquote

from trimproxy.compression import unpack
from trimproxy.dialects import MODELS_PATH, Dialect, raw
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.policy.rules import Policy, Route
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection
from trimproxy.server.logs import log_relayed
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.headers import client_headers, upstream_headers
from trimproxy.upstream.sender import Sender
from trimproxy.upstream.target import Target

_FORM_MODEL = re.compile(rb'form-data; ?name="?model"?\r\n(?:[^\r\n]{1,200}\r\n){0,4}\r\n([^\r\n]{1,1024})\r\n--')


async def relay(
    sender: Sender, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    body = await connection.body()
    if body.startswith(codecs.BOM_UTF8 + b"{"):  # PowerShell saves JSON with this mark, which upstreams refuse.
        body = body.removeprefix(codecs.BOM_UTF8)
    with connection.watched():
        model = await offload(len(body) > LARGE_TO_SCAN or bool(connection.encoding), _model_in, body, connection)
        route = _route(policy, dialect, target, connection.method, model)
        if route.held_key is not None and not target.is_stateless(connection.method):
            message = "The key that the proxy holds is not spent on stored data. Call the provider with your own."
            raise Refusal(403, message, "permission_denied")
        headers = upstream_headers(caller.headers, route, dialect)
        reply = await sender.send(route, connection.method, target.url(route), headers, body)
        try:
            await connection.pass_on(reply, client_headers(reply.headers))
        finally:
            reply.close()
            log_relayed(connection.method, target.path, reply.status)


def _model_in(body: bytes, connection: Connection) -> str:
    body = unpack(body, connection.encoding, connection.limit) if body else body
    if connection.header(b"content-type", b"").lower().startswith(b"multipart/"):
        named = _FORM_MODEL.search(body)
        return named[1].decode(errors="replace") if named else ""
    if not body.lstrip().startswith(b"{"):
        return ""
    model = raw.value(raw.members(body.lstrip()).get("model", b"null"))
    return model if isinstance(model, str) else ""


def _route(policy: Policy, dialect: Dialect, target: Target, method: str, model: str) -> Route:
    if model := model or unquote(target.deployment):
        return policy.route(model)
    if target.path.startswith(MODELS_PATH + "/"):
        with suppress(Refusal):
            return policy.route(unquote(target.path.removeprefix(MODELS_PATH + "/")))
    return policy.route_without_model(dialect.name, may_guess=not target.needs_model(method))
