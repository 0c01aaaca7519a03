"""A request on any other path of an API: it goes on as it is, to the upstream of the model that it names."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from trimproxy.compression import unpack
from trimproxy.content import Usage
from trimproxy.dialects import COUNT_SUFFIX, MODELS_PATH, Dialect, raw
from trimproxy.json_values import as_string, encode, parse
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection
from trimproxy.server.logs import log_relayed
from trimproxy.server.services import Services
from trimproxy.spending.relayed import MeteredReply, prompt_estimate
from trimproxy.upstream.call import check_model, renamed_target
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import ABOUT_THE_BODY, client_headers, upstream_headers
from trimproxy.upstream.sender import Reply
from trimproxy.upstream.target import Target

FREE_PATH_ENDINGS = (COUNT_SUFFIX, "/input_tokens", "/moderations")  # Providers bill nothing for these.
SHOW_PATH = "/api/show"  # With this POST, Ollama only describes a model, which older clients give as `name`.
_FORM_MODEL = re.compile(rb'form-data; ?name="?model"?\r\n(?:[^\r\n]{1,200}\r\n){0,4}\r\n([^\r\n]{1,1024})\r\n--')


class _Body(NamedTuple):
    """A request's body, unpacked, and whom and what it names."""

    data: bytes
    model: str = ""
    user: str = ""
    is_json: bool = False
    fields: tuple[str, ...] = ()

    def naming(self, model: str) -> bytes:
        if self.is_json:
            return raw.with_members(self.data, {"model": encode(model)})
        named = _FORM_MODEL.search(self.data)
        return self.data[: named.start(1)] + model.encode() + self.data[named.end(1) :] if named else self.data


class _Relayed(NamedTuple):
    route: Route
    target: Target
    headers: Headers
    body: bytes


async def relay(
    services: Services, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    received, method = await connection.body(), connection.method
    if received.startswith(codecs.BOM_UTF8 + b"{"):  # PowerShell saves JSON with this mark, which upstreams refuse.
        received = received.removeprefix(codecs.BOM_UTF8)
    with connection.watched():
        is_long = len(received) > LARGE_TO_SCAN or bool(connection.encoding)
        body = await offload(is_long, _read, received, connection, target)
        route = _route(policy, dialect, target, method, body.model)
        runs_model = method == "POST" and (bool(route.model) or target.is_stateless(method))
        if policy.limits_models(caller.client) and (runs_model or route.model):
            check_model(policy, caller, target, route.name, body.fields)
        if route.held_key is not None and not target.is_stateless(method):
            message = "The key that the proxy holds is not spent on stored data. Call the provider with your own."
            raise Refusal(403, message, "permission_denied")
        relayed = _Relayed(route, target, upstream_headers(caller.headers, route, dialect), received)
        if route.alias:
            relayed = await offload(is_long, _renamed, relayed, body)
        if runs_model and target.path != SHOW_PATH and (caps := policy.spending_caps(caller.tenant)):
            await _relay_within(caps, services, connection, caller, relayed, body)
        else:
            await _pass_on(connection, relayed, await _send(services, method, relayed))


async def _relay_within(
    caps: SpendingCaps, services: Services, connection: Connection, caller: Caller, relayed: _Relayed, body: _Body
) -> None:
    """Relays a call unless a spending cap has been reached, and counts what it used."""
    gate, route, user = services.gate, relayed.route, caller.user or body.user
    await gate.load_prices()
    if relayed.target.path.endswith(FREE_PATH_ENDINGS):
        gate.check(caps, caller.tenant, user)
        await _pass_on(connection, relayed, await _send(services, connection.method, relayed))
        return
    # The usage is read from the reply as it passes, so it must come uncompressed.
    headers = [header for header in relayed.headers if header[0] != b"accept-encoding"]
    relayed = relayed._replace(headers=[*headers, (b"accept-encoding", b"identity")])
    prompt_tokens = prompt_estimate(body.data, is_upload=not body.is_json)
    usage = Usage(prompt_tokens)  # This stands if the client leaves before the reply begins.
    with gate.admit(caps, caller.tenant, user, [route], prompt_tokens):
        reply = None
        try:
            reply = MeteredReply(await _send(services, connection.method, relayed))
            await _pass_on(connection, relayed, reply)
        except Refusal:
            usage = Usage()
            raise
        finally:
            gate.charge(caller.tenant, user, route, reply.usage(prompt_tokens) if reply else usage)


async def _send(services: Services, method: str, relayed: _Relayed) -> Reply:
    route = relayed.route
    return await services.sender.send(route, method, relayed.target.url(route), relayed.headers, relayed.body)


async def _pass_on(connection: Connection, relayed: _Relayed, reply: Reply) -> None:
    try:
        await connection.pass_on(reply, client_headers(reply.headers))
    finally:
        reply.close()
        log_relayed(connection, relayed.target.path, reply.status)


def _read(received: bytes, connection: Connection, target: Target) -> _Body:
    data = unpack(received, connection.encoding, connection.limit) if received else received
    if data.lstrip().startswith(b"{"):  # Some servers read JSON whatever the content type says.
        members = raw.members(data.lstrip())
        model, user = raw.value(members.get("model", b"null")), parse(members.get("user", b"null"))
        if not model and target.path == SHOW_PATH:
            model = raw.value(members.get("name", b"null"))
        return _Body(data, as_string(model), as_string(user), is_json=True, fields=tuple(members))
    if connection.header(b"content-type", b"").lower().startswith(b"multipart/"):
        named = set(_FORM_MODEL.findall(data))
        if len(named) > 1:
            raise Refusal(400, "The form names several models. Name one.")
        return _Body(data, named.pop().decode(errors="replace") if named else "")
    return _Body(data)


def _route(policy: Policy, dialect: Dialect, target: Target, method: str, model: str) -> Route:
    if model := model or unquote(target.deployment):
        return policy.route(model)
    if target.path.startswith(MODELS_PATH + "/"):
        with suppress(Refusal):
            return policy.route(unquote(target.path.removeprefix(MODELS_PATH + "/")))
    return policy.route_without_model(dialect.name, may_guess=not target.needs_model(method))


def _renamed(relayed: _Relayed, body: _Body) -> _Relayed:
    """Puts the upstream's name for the model wherever the request has its alias."""
    route = relayed.route
    target = renamed_target(relayed.target, route)
    if target.path.startswith(MODELS_PATH + "/"):
        target = target._replace(path=f"{MODELS_PATH}/{quote(route.model, safe='/:')}")
    headers = [header for header in relayed.headers if header[0] not in ABOUT_THE_BODY]
    return _Relayed(route, target, headers, body.naming(route.model))
