"""All knowledge of wire formats. A dialect is one API: how to read it, edit it, read its replies, and play it."""

from dataclasses import dataclass

from trimproxy.content import Api
from trimproxy.dialects.chat import reading as chat_reading
from trimproxy.dialects.chat import replies as chat_replies
from trimproxy.dialects.chat import serving as chat_serving
from trimproxy.dialects.chat.writing import ChatWriting
from trimproxy.dialects.messages import reading as messages_reading
from trimproxy.dialects.messages import replies as messages_replies
from trimproxy.dialects.messages import serving as messages_serving
from trimproxy.dialects.messages.writing import MessagesWriting
from trimproxy.dialects.names import Names
from trimproxy.dialects.parts import kind_of, objects
from trimproxy.dialects.protocols import Reading, Replies, Serving
from trimproxy.dialects.provider import COUNT_SUFFIX
from trimproxy.dialects.request import Request
from trimproxy.dialects.responses import reading as responses_reading
from trimproxy.dialects.responses import replies as responses_replies
from trimproxy.dialects.responses import serving as responses_serving
from trimproxy.dialects.responses.writing import ResponsesWriting
from trimproxy.dialects.writing import HeaderList, Writing
from trimproxy.json_values import Json

__all__ = [
    "CHAT",
    "DIALECTS",
    "Dialect",
    "Request",
    "dialect_at",
    "dialect_of_body",
    "dialect_of_client",
    "dialect_of_items",
]


@dataclass(frozen=True, slots=True, eq=False)
class Dialect:
    name: Api
    path: str
    reading: Reading
    writing: Writing
    replies: Replies
    serving: Serving
    key_header: tuple[bytes, bytes] = (b"authorization", b"Bearer %b")
    required_headers: HeaderList = ()

    @property
    def names(self) -> Names:
        return self.writing.names

    def read(self, body: bytes) -> Request:
        return Request(self.reading, self.names, body)


CHAT = Dialect("chat", "/chat/completions", chat_reading, ChatWriting(), chat_replies, chat_serving)
MESSAGES = Dialect(
    "messages",
    "/messages",
    messages_reading,
    MessagesWriting(),
    messages_replies,
    messages_serving,
    key_header=(b"x-api-key", b"%b"),
    required_headers=[(b"anthropic-version", b"2023-06-01")],
)
RESPONSES = Dialect(
    "responses", "/responses", responses_reading, ResponsesWriting(), responses_replies, responses_serving
)
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (CHAT, MESSAGES, RESPONSES)}

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document")


def dialect_at(path: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS.values() if path.endswith(dialect.path)), None)


def dialect_of_client(path: str, headers: HeaderList) -> Dialect:
    """For any path, those that are only relayed included."""
    is_anthropic = any(name == b"anthropic-version" for name, _ in headers)
    known = None if "/threads/" in path else dialect_at(path.rstrip("/").removesuffix(COUNT_SUFFIX))
    return known or (MESSAGES if is_anthropic else CHAT)


def dialect_of_body(body: Json) -> Dialect:
    """For a saved request, which has no path."""
    if "input" in body and "messages" not in body:
        return RESPONSES
    messages = objects(body.get("messages"))
    if any("tool_calls" in message or message.get("role") == "tool" for message in messages):
        return CHAT
    blocks = (block for message in messages for block in objects(message.get("content")))
    is_anthropic = (
        "system" in body
        or any("input_schema" in tool for tool in objects(body.get("tools")))
        or any(kind_of(block) in _ANTHROPIC_BLOCKS or "signature" in block for block in blocks)
    )
    return MESSAGES if is_anthropic else CHAT


def dialect_of_items(items: object) -> Dialect:
    """For a saved list of messages, with no request around it."""
    parts = (part for item in objects(items) for part in objects(item.get("content")))
    is_responses = any(kind_of(item) and "role" not in item for item in objects(items)) or any(
        kind_of(part) in ("input_text", "output_text", "input_image", "input_file") for part in parts
    )
    return RESPONSES if is_responses else dialect_of_body({"messages": items})
