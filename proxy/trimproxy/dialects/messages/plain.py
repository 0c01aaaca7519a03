"""The plain items of Anthropic Messages."""

from typing import Any, Literal

from trimproxy.content import Message, ToolCall
from trimproxy.dialects.plain import PlainReader, Shape, TextPart, result_of, words_of
from trimproxy.json_values import shown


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


def _message(item: _MessagesItem) -> Message:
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


PLAIN = PlainReader(_MessagesItem, _message)
