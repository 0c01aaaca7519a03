"""Reads plain Chat Completions messages: those that hold only text and function calls.

Most messages are plain, and a schema reads them several times faster than a draft does. Both must give the same.
"""

from typing import Any, Literal

from msgspec import Struct, convert
from msgspec.json import Decoder

from trimproxy.content import Message, ToolCall
from trimproxy.json_values import Json, as_text


class _Exact(Struct, gc=False, forbid_unknown_fields=True):
    """An unknown field may reach the model, so an object that has one is not plain."""


class _TextPart(_Exact):
    type: Literal["text"]
    text: str
    cache_control: Any = None


class _Function(_Exact):
    name: str
    arguments: Any  # Ollama sends an object.


class _Call(_Exact):
    function: _Function
    id: Any = None
    type: Literal["function"] = "function"
    index: Any = None


class _Item(_Exact):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: Any = None
    name: str | None = None
    reasoning_content: str | None = None
    # OpenAI's SDKs send these back with an answer.
    refusal: None = None
    annotations: Any = None
    audio: None = None
    function_call: None = None


_decode = Decoder(list[_Item], float_hook=float).decode


def plain_messages(array: bytes) -> list[Message] | None:
    """Reads a JSON array, or returns None unless it is well formed and all its items are plain."""
    try:
        return list(map(_message, _decode(array)))
    except (ValueError, RecursionError):
        return None


def plain_message(item: Json) -> Message | None:
    try:
        return _message(convert(item, _Item))
    except ValueError:
        return None


def _message(item: _Item) -> Message:
    role, content = item.role, item.content
    words: tuple[str, ...] = ()
    if content:
        words = (content,) if isinstance(content, str) else tuple([part.text for part in content if part.text])
    if role == "tool":
        message = Message(role, (), (), ("\n".join(words),))
    else:
        message = Message("system" if role == "developer" else role, words, (), (), item.name or "")
    if item.tool_calls:
        message.calls = tuple(map(_call, item.tool_calls))
    if item.reasoning_content:
        message.reasoning = (item.reasoning_content,)
    return message


def _call(call: _Call) -> ToolCall:
    return ToolCall(call.function.name, as_text(call.function.arguments))
