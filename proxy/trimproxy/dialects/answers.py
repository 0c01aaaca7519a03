"""What the replies of all three APIs have in common."""

import re

from trimproxy.json_values import Json, as_object, as_objects, as_string, encode

THINKING_SLACK = 8192  # reasoning is billed against the same cap as the answer
OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Some chat templates write the opening tag themselves, so the reply has only the closing one, on a line of its own.
THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)|(?:.*?\n)??</think>\n", re.DOTALL)


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> bytes:
    kind = "server_error" if status >= 500 else OPENAI_ERROR_TYPES.get(status, "invalid_request_error")
    return encode({"error": {"message": message, "type": kind, "param": param, "code": code}})


def is_error(event: Json) -> bool:
    """Whether a body or an event has one of the envelopes that servers put errors in."""
    return bool(event.get("error")) or event.get("type") == "error" or event.get("object") == "error"


def text_of(content: object, kind: str = "text") -> str:
    """A string, or the text of the parts of one type."""
    return as_string(content) or "".join(
        as_string(part.get("text")) for part in as_objects(content) if part.get("type") == kind
    )


def spoken(text: str) -> str | None:
    """An answer less the thinking that local models put ahead of it, and safe to store as UTF-8."""
    if thinking := THINKING.match(text):
        text = text[thinking.end() :]
    return text.strip().encode(errors="replace").decode() or None


def first(value: object) -> Json:
    return as_object(value[0]) if isinstance(value, list) and value else {}
