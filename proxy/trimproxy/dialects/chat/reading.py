"""Reads Chat Completions requests for counting."""

from collections.abc import Mapping
from typing import Any

from trimproxy.content import Feature, Ids, Media, Message, Preamble, ToolCall, Trait
from trimproxy.dialects.chat.plain import PLAIN as PLAIN
from trimproxy.dialects.draft import Draft, role_of
from trimproxy.dialects.openai_parts import (
    calls_serially,
    read_choice,
    read_content,
    read_format,
    read_function,
    unwrapped,
)
from trimproxy.json_values import Json, as_list, as_object, as_objects, as_text, kind_of

PREAMBLE_FIELDS = (
    "tools",
    "tool_choice",
    "functions",
    "function_call",
    "parallel_tool_calls",
    "response_format",
    "web_search_options",
    "chat_template_kwargs",
    "preserve_thinking",
)

_REASONING = ("reasoning_content", "reasoning")
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")  # OpenRouter's and LiteLLM's
_FIELDS = frozenset(
    {"role", "content", "name", "tool_calls", "function_call", "refusal", "annotations", "audio"}
    | {*_REASONING, *_REASONING_BLOCKS}
)
_CALL_FIELDS = frozenset({"function", "custom", "index", "name", "arguments", "input"})


def message(item: Json) -> Message:
    draft, name = Draft(), as_text(item.get("name"))
    words = read_content(item.get("content"), draft) + read_content(item.get("refusal"), draft)
    for call in as_list(item.get("tool_calls")):
        _read_call(call, draft, legacy=False)
    if item.get("function_call"):
        _read_call(item["function_call"], draft, legacy=True)
    if item.get("audio"):
        draft.media.append(Media("audio"))
    _read_reasoning(item, draft)
    draft.unknown_fields(item, _FIELDS)
    if item.get("role") in ("tool", "function"):
        draft.results.append("\n".join(words))
        return draft.message("tool", name if item["role"] == "function" else "")  # else its call names the tool
    draft.texts = words
    return draft.message(role_of(item), name)


def _read_call(call: Any, draft: Draft, *, legacy: bool) -> None:
    if not isinstance(call, dict):
        draft.unknown(call)
        return
    fields = unwrapped(call)
    draft.calls.append(
        ToolCall(as_text(fields.get("name")), as_text(fields.get("arguments", fields.get("input"))), legacy)
    )
    draft.unknown_fields({**call, **fields}, _CALL_FIELDS)


def _read_reasoning(item: Json, draft: Draft) -> None:
    for field in _REASONING:
        draft.think(item.get(field))
    for field in _REASONING_BLOCKS:
        for block in map(as_object, as_list(item.get(field))):
            draft.think(block.get("text") or block.get("thinking") or block.get("summary"))
            draft.sealed += len(as_text(block.get("data") or block.get("signature")))
    draft.reasoning = list(dict.fromkeys(draft.reasoning))  # gateways repeat the same text in several fields


def trait(item: Json) -> Trait:
    return Trait.NONE


def ids(item: Json) -> Ids:
    calls = [as_text(call.get("id")) for call in as_objects(item.get("tool_calls"))]
    return Ids(calls, [as_text(item["tool_call_id"])] if "tool_call_id" in item else [])


def preamble(fields: Mapping[str, Any]) -> Preamble:
    tools, legacy = as_objects(as_list(fields.get("tools"))), as_objects(as_list(fields.get("functions")))
    features: dict[Feature, bool] = {"legacy_functions": bool(legacy), "serial_calls": calls_serially(fields)}
    own = [tool for tool in tools if kind_of(tool) in ("function", "custom", "")]
    built_in = [kind for tool in tools if (kind := kind_of(tool)) not in ("function", "custom", "")]
    template = {**fields, **as_object(fields.get("chat_template_kwargs"))}  # Alibaba takes its settings at the top.
    result = Preamble(
        functions=[read_function(unwrapped(tool)) for tool in own + legacy],
        built_in=built_in,
        format=read_format(fields.get("response_format")),
        features=[feature for feature, used in features.items() if used],
        open_ended=bool(built_in) or fields.get("web_search_options") is not None,
        keeps_reasoning=template.get("preserve_thinking") is True,
    )
    read_choice(fields.get("tool_choice") or fields.get("function_call"), result)
    return result
