"""Calls that the proxy writes itself on a caller's behalf: to look up a window, or to have a summary written."""

import asyncio

from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.json_values import Json, encode, parse
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.demands import Demand, demands_on
from trimproxy.upstream.headers import own_call_headers
from trimproxy.upstream.sender import Sender, read_up_to

LARGEST_REPLY = 16 << 20


async def ask(
    sender: Sender, route: Route, caller: Caller, dialect: Dialect, url: str, question: Json | None
) -> tuple[int, bytes]:
    """POSTs the question, or with none makes a GET. Returns the status and the body, and never raises a Refusal."""
    headers = own_call_headers(caller.headers, route, dialect)
    method, body = ("GET", b"") if question is None else ("POST", encode(question))
    try:
        reply = await sender.send(route, method, url, headers, body)
        try:
            answer, is_whole = await read_up_to(reply, LARGEST_REPLY)
        finally:
            reply.close()
    except Refusal as refusal:
        return refusal.status, b""
    return (reply.status, answer) if is_whole else (502, b"")


async def fetch(sender: Sender, route: Route, caller: Caller, url: str, question: Json | None) -> object | None:
    """Returns the JSON of a successful reply, which is an empty object if it has none, or None after any failure."""
    status, answer = await ask(sender, route, caller, DIALECTS[route.upstream.api], url, question)
    if status != 200:
        return None
    return await asyncio.to_thread(parse, answer) or {}


async def ask_model(
    sender: Sender, route: Route, caller: Caller, dialect: Dialect, url: str, question: Json
) -> tuple[int, bytes]:
    """Asks a model in the form that its backend demands. Returns the status and a whole reply, never a stream."""
    demands = _demands(route, caller, dialect)
    for demand in demands:
        question = {name: value for name, value in question.items() if name not in demand.refused_fields}
        question.update(demand.fields)
    status, reply = await ask(sender, route, caller, dialect, url, question)
    for demand in demands:
        if demand.whole_reply and status == 200:
            reply = await asyncio.to_thread(demand.whole_reply, reply)
    return status, reply


def why_not_to_ask(route: Route, caller: Caller, dialect: Dialect) -> str | None:
    """Says why the backend would refuse any question of the proxy's, if it would."""
    return next((demand.why_not_to_ask for demand in _demands(route, caller, dialect) if demand.why_not_to_ask), None)


def _demands(route: Route, caller: Caller, dialect: Dialect) -> list[Demand]:
    """Finds the demands by the headers as they will be sent, since a held key replaces the caller's."""
    return demands_on(route, dialect, own_call_headers(caller.headers, route, dialect))
