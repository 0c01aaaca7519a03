"""The plain items of Responses. A message may leave out its type, so one shape has the fields of every type."""

from collections.abc import Sequence
from typing import Any, Literal

from trimproxy.content import Message, ToolCall
from trimproxy.dialects.draft import ROLES
from trimproxy.dialects.plain import PlainReader, Shape, result_of, words_of

STORED_ITEM = 2500  # An item that is given by its id is taken to have this many encrypted characters: some 240 tokens.


class _ContentPart(Shape):
    type: Literal["input_text", "output_text", "summary_text", "reasoning_text"]
    text: str
    annotations: Any = None
    logprobs: Any = None


class _ResponsesItem(Shape):
    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    id: Any = None
    call_id: Any = None
    status: Any = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    phase: str | None = None
    content: str | list[_ContentPart] | None = None
    name: str = ""
    arguments: str = ""
    output: str | list[_ContentPart] | None = None
    summary: list[_ContentPart] | None = None
    encrypted_content: str | None = None


def sealed_reasoning(encrypted: str, in_full: Sequence[str]) -> int:
    """Returns a reasoning item's encrypted characters. One that has no form of its text is held by the server."""
    return len(encrypted) or (0 if in_full else STORED_ITEM)


def _message(item: _ResponsesItem) -> Message:
    """A field of another type's is as good as unknown."""
    kind, role, content, output = item.type, item.role, item.content, item.output
    speaks, calls, thinks = role or item.phase, item.name or item.arguments, item.summary or item.encrypted_content
    if kind == "message" and role and not (calls or output or thinks):
        return Message(ROLES.get(role, "user"), words_of(content))
    if kind == "function_call" and item.name and not (speaks or content or output or thinks):
        return Message("assistant", (), (ToolCall(item.name, item.arguments),), continues=bool(item.id))
    if kind == "function_call_output" and not (speaks or content or calls or thinks):
        return Message("tool", (), (), (result_of(output),))
    if kind == "reasoning" and not (speaks or calls or output):
        in_full = words_of(content)
        sealed = sealed_reasoning(item.encrypted_content or "", in_full)
        return Message("assistant", reasoning=in_full or words_of(item.summary), sealed=sealed)
    raise ValueError("The item's fields do not go with its type.")


PLAIN = PlainReader(_ResponsesItem, _message)
