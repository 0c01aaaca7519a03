"""Reads plain items: those that hold only text, calls, results and reasoning, in a shape that a schema describes.

Most items are plain, and a schema reads them several times faster than a draft does. Both must give the same message.
A plain item has no trait.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec import Struct, convert
from msgspec.json import Decoder

from trimproxy.content import Message, ToolCall
from trimproxy.dialects.decoding import ROLES
from trimproxy.json_values import Json, as_text, shown

T = TypeVar("T")


class Shape(Struct, gc=False, forbid_unknown_fields=True):
    """An unknown field may reach the model, so an object that has one is not plain."""


class TextPart(Shape):
    type: Literal["text"]
    text: str
    cache_control: Any = None


class _HasText(Protocol):
    text: str


def words_of(content: str | Sequence[_HasText] | None) -> tuple[str, ...]:
    """Returns a string, or the `text` of each part, leaving out what is empty."""
    if isinstance(content, str):
        return (content,) if content else ()
    return tuple([part.text for part in content if part.text]) if content else ()


def result_of(content: str | Sequence[_HasText] | None) -> str:
    """Returns a tool's result as one text."""
    return content if isinstance(content, str) else "\n".join(words_of(content))


class PlainReader(Generic[T]):
    """`to_message` raises a ValueError for an item that has the shape and is still not plain."""

    def __init__(self, shape: type[T], to_message: Callable[[T], Message]) -> None:
        self._shape, self._to_message = shape, to_message
        self._decode = Decoder(list[shape], float_hook=float).decode  # type: ignore[valid-type]

    def messages(self, array: bytes) -> list[Message] | None:
        """Reads a JSON array, or returns None unless it is well formed and all its items are plain."""
        try:
            return list(map(self._to_message, self._decode(array)))
        except (ValueError, RecursionError):
            return None

    def message(self, item: Json) -> Message | None:
        try:
            return self._to_message(convert(item, self._shape))
        except ValueError:
            return None


class _Function(Shape):
    name: str
    arguments: Any  # Ollama sends an object.


class _FunctionCall(Shape):
    function: _Function
    id: Any = None
    type: Literal["function"] = "function"
    index: Any = None


class _ChatItem(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] | None = None
    tool_calls: list[_FunctionCall] | None = None
    tool_call_id: Any = None
    name: str | None = None
    reasoning_content: str | None = None
    # OpenAI's SDKs send these back with an answer.
    refusal: None = None
    annotations: Any = None
    audio: None = None
    function_call: None = None


def _from_chat(item: _ChatItem) -> Message:
    role = item.role
    if role == "tool":
        message = Message(role, (), (), (result_of(item.content),))
    else:
        message = Message(ROLES.get(role, "user"), words_of(item.content), (), (), item.name or "")
    if item.tool_calls:
        message.calls = tuple(map(_call, item.tool_calls))
    if item.reasoning_content:
        message.reasoning = (item.reasoning_content,)
    return message


def _call(call: _FunctionCall) -> ToolCall:
    return ToolCall(call.function.name, as_text(call.function.arguments))


CHAT = PlainReader(_ChatItem, _from_chat)


class _ContentBlock(Shape, tag_field="type", kw_only=True):
    cache_control: Any = None


class _Text(_ContentBlock, tag="text"):
    text: str
    citations: Any = None


class _DirectCaller(Shape):
    type: Literal["direct"]


class _ToolUse(_ContentBlock, tag="tool_use"):
    name: str
    input: Any
    id: Any = None
    caller: _DirectCaller | None = None


class _ToolResult(_ContentBlock, tag="tool_result"):
    content: str | list[TextPart] | None = None
    tool_use_id: Any = None
    is_error: Any = None


class _Thinking(_ContentBlock, tag="thinking"):
    thinking: str
    signature: str = ""


class _MessagesItem(Shape):
    role: Literal["system", "user", "assistant"]
    content: str | list[_Text | _ToolUse | _ToolResult | _Thinking]


def _from_messages(item: _MessagesItem) -> Message:
    if isinstance(item.content, str):
        return Message(item.role, words_of(item.content))
    texts: list[str] = []
    reasoning: list[str] = []
    calls, results, sealed = [], [], 0
    for block in item.content:
        if isinstance(block, _ToolResult):
            results.append(result_of(block.content))
        elif isinstance(block, _ToolUse):
            calls.append(ToolCall(block.name, shown(block.input, spaced=True)))
        elif isinstance(block, _Text):
            texts += words_of(block.text)
        else:
            reasoning += words_of(block.thinking)
            sealed += len(block.signature)
    return Message(item.role, tuple(texts), tuple(calls), tuple(results), reasoning=tuple(reasoning), sealed=sealed)


MESSAGES = PlainReader(_MessagesItem, _from_messages)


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


def _from_responses(item: _ResponsesItem) -> Message:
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


RESPONSES = PlainReader(_ResponsesItem, _from_responses)
