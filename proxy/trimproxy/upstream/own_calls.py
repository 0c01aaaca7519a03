"""Calls that the proxy writes itself on a caller's behalf: to look up a window, or to have a summary written.

Some backends make demands of a request. A client meets them itself, but the proxy's own questions must meet them too.
Each row of `DEMANDS` says how a call to such a backend is recognised, and what its body must then be like.
"""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.dialects.responses import whole_reply
from trimproxy.json_values import Json, encode, parse
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import own_call_headers
from trimproxy.upstream.sender import Sender, read_up_to

LARGEST_REPLY = 16 << 20


@dataclass(frozen=True, kw_only=True)
class Demand:
    api: str
    # The demand holds for a call that has a header whose line, "name: value", starts with the `header` pattern, or
    # whose upstream's URL contains the `url` pattern. It never holds for a model whose name contains `exempt_models`.
    header: bytes
    url: str | None = None
    exempt_models: str | None = None

    fields: Mapping[str, object] = field(default_factory=dict)
    refused_fields: tuple[str, ...] = ()
    # For a backend that only streams, this turns the stream into a whole reply.
    whole_reply: Callable[[bytes], bytes] | None = None
    why_not_to_ask: str | None = None  # If set, no question of the proxy's can meet the demand, and this says why.
    is_subscription: bool = False  # The header shows a plan that is not billed by the token.

    def holds_for(self, route: Route, dialect: Dialect, headers: Headers) -> bool:
        if dialect.name != self.api or (self.exempt_models and re.search(self.exempt_models, route.model)):
            return False
        if self.url and re.search(self.url, route.upstream.url):
            return True
        return self.has_header(headers)

    def has_header(self, headers: Headers) -> bool:
        return any(re.match(self.header, b"%b: %b" % header, re.IGNORECASE) for header in headers)


DEMANDS = (
    # Codex sends this header for some models, and a request with it is refused without these two fields.
    Demand(
        api="responses",
        header=rb"x-openai-internal-codex-responses-lite:",
        fields={"reasoning": {"context": "all_turns"}, "parallel_tool_calls": False},
    ),
    # Codex with a ChatGPT login calls this backend, which only streams and takes no token cap.
    Demand(
        api="responses",
        header=rb"chatgpt-account-id:",
        url=r"/backend-api/codex\b",
        fields={"stream": True},
        refused_fields=("max_output_tokens",),
        whole_reply=whole_reply,
        is_subscription=True,
    ),
    # A Claude subscription's token works only under Claude Code's own system prompt, and the proxy does not pose as
    # Claude Code. See https://github.com/anthropics/claude-code/issues/40515.
    Demand(
        api="messages",
        header=rb"(?:authorization: bearer +|x-api-key: )sk-ant-oat",
        exempt_models="haiku",
        is_subscription=True,
        why_not_to_ask=(
            "a Claude subscription's token only serves Claude Code's own requests, so none was sent. "
            "Set `summary.model` to a model on an upstream with its own `api_key_env`"
        ),
    ),
)


def is_on_subscription(api: str, headers: Headers) -> bool:
    return any(demand.is_subscription and demand.api == api and demand.has_header(headers) for demand in DEMANDS)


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
    headers = own_call_headers(caller.headers, route, dialect)
    return [demand for demand in DEMANDS if demand.holds_for(route, dialect, headers)]
