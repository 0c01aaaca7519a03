"""The plain items of Chat Completions."""

from typing import Any, Literal

from trimproxy.content import Message, ToolCall
from trimproxy.dialects.draft import ROLES
from trimproxy.dialects.plain import PlainReader, Shape, TextPart, result_of, words_of
from trimproxy.json_values import as_text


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


def _message(item: _ChatItem) -> Message:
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


PLAIN = PlainReader(_ChatItem, _message)
