"""A request on any other path of an API: it goes on as it is, to the upstream of the model that it names."""

import asyncio
import codecs
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from trimproxy.compression import unpack
from trimproxy.content import Usage
from trimproxy.dialects import COUNT_SUFFIX, MODELS_PATH, Dialect, raw
from trimproxy.json_values import as_string, encode, parse
from trimproxy.ledger import prices
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.policy.rules import Policy, Route
from trimproxy.policy.schema import SpendingCaps
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection
from trimproxy.server.logs import log_untrimmed
from trimproxy.server.models import asks_for_catalogue, only_allowed
from trimproxy.server.services import Services
from trimproxy.spending.metering import MeteredReply, UsageAsker, WithoutUsage, expected_of_relayed, options_with_usage
from trimproxy.upstream.call import check_model, renamed_target
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import ABOUT_THE_BODY, client_headers, uncompressed, upstream_headers
from trimproxy.upstream.own_calls import LARGEST_REPLY
from trimproxy.upstream.sender import Reply, Sender, read_up_to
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
    fields: Mapping[str, raw.Span] = {}

    def field(self, name: str) -> Any:
        return parse(self.data[slice(*self.fields[name])]) if name in self.fields else None

    def naming(self, model: str) -> bytes:
        if self.is_json:
            return raw.with_members(self.data, {"model": encode(model)})
        named = _FORM_MODEL.search(self.data)
        return self.data[: named.start(1)] + model.encode() + self.data[named.end(1) :] if named else self.data


@dataclass
class _Relayed:
    """The request as it will go upstream."""

    connection: Connection
    route: Route
    target: Target
    headers: Headers
    body: bytes

    def rename(self, unpacked: _Body) -> None:
        """Puts the upstream's name for the model wherever the request has its alias."""
        self.target, self.body = renamed_target(self.target, self.route), unpacked.naming(self.route.model)
        if self.target.path.startswith(MODELS_PATH + "/"):
            self.target = self.target._replace(path=f"{MODELS_PATH}/{quote(self.route.model, safe='/:')}")
        self.headers = [header for header in self.headers if header[0] not in ABOUT_THE_BODY]

    async def send(self, sender: Sender) -> Reply:
        url = self.target.url(self.route)
        return await sender.send(self.route, self.connection.method, url, self.headers, self.body)

    async def pass_on(self, reply: Reply) -> None:
        try:
            await self.connection.pass_on(reply, client_headers(reply.headers))
        finally:
            reply.close()
            log_untrimmed(self.connection, self.target.path, reply.status)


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
            check_model(policy, caller, target, route.name, body.fields, body.field)
        if route.held_key is not None and not target.is_stateless(method):
            message = "The key that the proxy holds is not spent on stored data. Call the provider with your own."
            raise Refusal(403, message, "permission_denied")
        relayed = _Relayed(connection, route, target, upstream_headers(caller.headers, route, dialect), received)
        if route.alias:
            await offload(is_long, relayed.rename, body)
        caps = policy.spending_caps(caller.tenant) if runs_model and target.path != SHOW_PATH else None
        if caps and not target.path.endswith(FREE_PATH_ENDINGS):
            await _relay_within(caps, services, caller, relayed, body)
        elif policy.limits_models(caller.client) and asks_for_catalogue(method, target):
            await _relay_catalogue(services.sender, relayed, partial(policy.allows, caller.client))
        else:
            if caps:  # A free call is not counted, but is refused like any other once a cap has been reached.
                services.gate.check(caps, caller.tenant, caller.user or body.user)
            await relayed.pass_on(await relayed.send(services.sender))


async def _relay_catalogue(sender: Sender, relayed: _Relayed, allows: Callable[[str], bool]) -> None:
    """Relays an upstream's own list of models, less those that the client may not use."""
    relayed.headers = uncompressed(relayed.headers)
    reply = await relayed.send(sender)
    try:
        body, is_whole = await read_up_to(reply, LARGEST_REPLY)
    finally:
        reply.close()
    if not is_whole:
        raise Refusal(502, f"The upstream's list of models is over {LARGEST_REPLY >> 20} MiB.", "upstream_error")
    if reply.status == 200:
        body = await offload(True, only_allowed, body.strip(), allows)
    headers = [header for header in client_headers(reply.headers) if header[0] != b"content-length"]
    await relayed.connection.answer(reply.status, headers, body)
    log_untrimmed(relayed.connection, relayed.target.path, reply.status)


async def _relay_within(caps: SpendingCaps, services: Services, caller: Caller, relayed: _Relayed, body: _Body) -> None:
    """Relays a call unless a spending cap has been reached, and counts what it used."""
    gate, route, path, user = services.gate, relayed.route, relayed.target.path, caller.user or body.user
    await prices.load_in_thread()
    sender, relayed.headers = services.sender, uncompressed(relayed.headers)
    if options := options_with_usage(path, body.field):
        sender = UsageAsker(sender, services.learnt, caller.tenant, options)
        relayed.body = relayed.body if route.alias else body.data  # The options are added to the unpacked body.
    expected = expected_of_relayed(path, body.data, body.field, is_upload=not body.is_json)
    with gate.admit(caps, caller.tenant, user, [route], expected) as deposit:
        reply = None
        try:
            reply = MeteredReply(await relayed.send(sender))
            await relayed.pass_on(WithoutUsage(reply) if options else reply)
        except asyncio.CancelledError:
            if not (reply and (reply.states_answer or reply.status >= 400)):
                deposit.forfeit(reply.usage(expected.input) if reply else Usage())
            raise
        finally:
            if reply:
                gate.charge(caller.tenant, user, route, reply.usage(expected.input))


def _read(received: bytes, connection: Connection, target: Target) -> _Body:
    data = unpack(received, connection.encoding, connection.limit) if received else received
    if data.lstrip().startswith(b"{"):  # Some servers read JSON whatever the content type says.
        body = _Body(data, is_json=True, fields=raw.member_spans(data))
        model = body.field("model") or (body.field("name") if target.path == SHOW_PATH else None)
        return body._replace(model=as_string(model), user=as_string(body.field("user")))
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
