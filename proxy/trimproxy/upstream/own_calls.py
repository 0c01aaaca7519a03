"""Calls that the proxy writes itself on a caller's behalf: to look up a window, or to have a summary written."""

import asyncio

from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.json_values import Json, encode, parse
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller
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
    """Returns the JSON of a successful reply, or None after any failure."""
    status, answer = await ask(sender, route, caller, DIALECTS[route.upstream.api], url, question)
    return await asyncio.to_thread(parse, answer) if status == 200 else None
