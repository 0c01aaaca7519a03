"""Calls that the proxy writes itself on a caller's behalf: to look up a window, or to have a summary written.

Some backends make demands of a request. A client meets them itself, but the proxy's own questions must meet them too.
"""

import asyncio
import re

from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.dialects.responses import RESPONSES, whole_reply
from trimproxy.json_values import Json, encode, parse
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import own_call_headers
from trimproxy.upstream.sender import Sender, read_up_to

LARGEST_REPLY = 16 << 20


# These match the start of a header's line, "name: value". Each shows a plan that is not billed by the token.
SUBSCRIPTION_HEADERS = {
    "responses": rb"chatgpt-account-id:",
    "messages": rb"(?:authorization: bearer +|x-api-key: )sk-ant-oat",
}
CODEX_LITE_HEADER = b"x-openai-internal-codex-responses-lite"
_is_chatgpt_url = re.compile(r"/backend-api/codex\b").search


def is_on_subscription(api: str, headers: Headers) -> bool:
    pattern = SUBSCRIPTION_HEADERS.get(api)
    return pattern is not None and any(re.match(pattern, b"%b: %b" % header, re.IGNORECASE) for header in headers)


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
    headers = own_call_headers(caller.headers, route, dialect)
    if dialect is RESPONSES and CODEX_LITE_HEADER in dict(headers):
        # Codex sends this header for some models, and a request with it is refused without these two fields.
        question = question | {"reasoning": {"context": "all_turns"}, "parallel_tool_calls": False}
    if dialect is RESPONSES and (is_on_subscription(dialect.name, headers) or _is_chatgpt_url(route.upstream.url)):
        # Codex with a ChatGPT login calls this backend, which only streams and takes no token cap.
        question = {name: value for name, value in question.items() if name != "max_output_tokens"} | {"stream": True}
        status, stream = await ask(sender, route, caller, dialect, url, question)
        return status, await asyncio.to_thread(whole_reply, stream) if status == 200 else stream
    return await ask(sender, route, caller, dialect, url, question)


def why_not_to_ask(route: Route, caller: Caller, dialect: Dialect) -> str | None:
    """Says why the backend would refuse any question of the proxy's, if it would.

    Except on Haiku, a Claude subscription's token works only under Claude Code's own system prompt, and the proxy does
    not pose as Claude Code. See https://github.com/anthropics/claude-code/issues/40515.
    """
    headers = own_call_headers(caller.headers, route, dialect)  # A key that the proxy holds replaces the caller's.
    if dialect.name == "messages" and is_on_subscription(dialect.name, headers) and "haiku" not in route.model:
        return (
            "a Claude subscription's token only serves Claude Code's own requests, so none was sent. "
            "Set `summary.model` to a model on an upstream with its own `api_key_env`"
        )
    return None
