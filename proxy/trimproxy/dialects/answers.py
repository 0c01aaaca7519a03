"""What the replies of all APIs have in common."""

import re

from trimproxy.content import Usage
from trimproxy.json_values import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_string,
    encode,
    first_object,
    parse,
    value_at,
)

LONGEST_ERROR_MESSAGE = 500
THINKING_SLACK = 8192  # reasoning is billed against the same cap as the answer
OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Thinking opens a reply, and runs from <think> to </think> or to the end.
# Some chat templates write the opening tag themselves, so the reply has only the closing one, on a line of its own.
THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)|(?:.*?\n)??</think>\n", re.DOTALL)


class SummedUsage(Usage):
    """The usage of a reply for which the model ran more than once. It tells the cost, but not the prompt's size."""


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> bytes:
    kind = "server_error" if status >= 500 else OPENAI_ERROR_TYPES.get(status, "invalid_request_error")
    return encode({"error": {"message": message, "type": kind, "param": param, "code": code}})


def hour_write(writes: object) -> int:
    """Reads Anthropic's division of the tokens that were written to the cache."""
    return as_count(value_at(writes, "ephemeral_1h_input_tokens")) if writes else 0


def is_error(event: Json) -> bool:
    """Says whether a body or an event has one of the envelopes that servers put errors in."""
    return bool(event.get("error")) or event.get("type") == "error" or event.get("object") == "error"


def text_of(content: object, kind: str = "text") -> str:
    """Returns content that is a string, or else the text of its parts of one type."""
    return as_string(content) or "".join(
        as_string(part.get("text")) for part in as_objects(content) if part.get("type") == kind
    )


def without_thinking(text: str) -> str | None:
    """Removes the thinking that local models put ahead of an answer, and makes the rest safe to store as UTF-8."""
    if thinking := THINKING.match(text):
        text = text[thinking.end() :]
    return text.strip().encode(errors="replace").decode() or None


def error_message(error: bytes) -> str:
    """Returns the message in an error body or event, on one line. If it has none, returns the start of the error."""
    found = parse(error)
    outer = as_object(found) or first_object(found)
    inner = outer.get("error") or value_at(outer, "response", "error") or outer
    text = as_string(inner) or as_string(value_at(inner, "message")) or error.decode(errors="replace")
    return " ".join(text.split())[:LONGEST_ERROR_MESSAGE]
