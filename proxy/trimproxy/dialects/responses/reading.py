"""Reads Responses requests for counting."""

from collections.abc import Mapping
from typing import Any

from trimproxy.content import Feature, Ids, Message, Preamble, Tool, ToolCall, Trait
from trimproxy.counting.typescript import declaration
from trimproxy.dialects import attachments
from trimproxy.dialects.draft import Draft, role_of
from trimproxy.dialects.openai_parts import calls_serially, read_choice, read_content, read_format, read_function
from trimproxy.dialects.responses.plain import PLAIN as PLAIN
from trimproxy.dialects.responses.plain import STORED_ITEM, sealed_reasoning
from trimproxy.json_values import Json, as_list, as_object, as_objects, as_text, kind_of, value_at

PREAMBLE_FIELDS = (
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "reasoning",
    "previous_response_id",
    "conversation",
    "prompt",
)

_SYSTEM_ITEMS = ("additional_tools", "configuration_update", "compaction")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_CALL_FIELDS = frozenset({"name", *_ARGUMENTS})
_CLIENT_RUN_TOOLS = ("computer", "local_shell", "apply_patch")
_HELD_BY_SERVER = ("previous_response_id", "conversation", "prompt")


def message(item: Json) -> Message:
    draft, kind = Draft(), kind_of(item)
    if kind == "message" or (not kind and ("role" in item or "content" in item)):
        draft.texts = read_content(item.get("content"), draft)
        draft.unknown_fields(item, ("role", "content", "phase"))
        return draft.message(role_of(item))
    if kind == "agent_message":  # This is how a sub-agent gets its task.
        draft.texts = read_content(item.get("content"), draft)
        draft.unknown_fields(item, ("content", "author"))
        return draft.message("user", as_text(item.get("author")))
    if kind.endswith(("_output", "_response")):
        draft.results.append("\n".join(read_content(item.get("output"), draft)))
        _read_tool_list(item, draft)
        draft.unknown_fields(item, ("output", "tools"))
        return draft.message("tool")
    if kind == "reasoning":
        in_full = read_content(item.get("content"), draft)
        draft.reasoning = in_full or read_content(item.get("summary"), draft)
        draft.sealed = sealed_reasoning(as_text(item.get("encrypted_content")), in_full)
        draft.unknown_fields(item, ("content", "summary", "encrypted_content"))
    elif kind == "item_reference":
        draft.opaque = STORED_ITEM
    elif kind.endswith(("_call", "_request")):
        _read_call(item, kind, draft)
    else:
        _read_tool_list(item, draft)
        draft.unknown_fields(item, ("role", "tools"))
    return draft.message("system" if kind in _SYSTEM_ITEMS else "assistant")


def _read_call(item: Json, kind: str, draft: Draft) -> None:
    arguments = "".join(as_text(item.get(field)) for field in _ARGUMENTS)
    draft.calls.append(ToolCall(as_text(item.get("name")) or kind.removesuffix("_call"), arguments))
    draft.continues = bool(item.get("id"))
    if kind == "image_generation_call":
        draft.media.append(attachments.image(item.get("result")))
        item = {**item, "result": None}
    draft.unknown_fields(item, _CALL_FIELDS)


def _read_tool_list(item: Json, draft: Draft) -> None:
    """Adds the tools that an item brings into the conversation."""
    functions, rest = _sorted_tools(item.get("tools"))
    draft.other.extend(map(declaration, functions))
    draft.other.extend(map(as_text, rest))


def _sorted_tools(value: Any) -> tuple[list[Tool], list[Json]]:
    """Separates the caller's own tools from all others."""
    functions: list[Tool] = []
    rest = []
    for tool in as_objects(as_list(value)):
        if kind_of(tool) in ("function", "custom", "namespace"):
            functions += map(read_function, [tool, *as_objects(as_list(tool.get("tools")))])
        else:
            rest.append(tool)
    return functions, rest


def trait(item: Json) -> Trait:
    return Trait.LINKS if item.get("async") is True or item.get("type") == "program" else Trait.NONE


def ids(item: Json) -> Ids:
    own = [as_text(item["call_id"])] if "call_id" in item else []
    callers = [as_text(program)] if (program := value_at(item, "caller", "caller_id")) else []
    if kind_of(item).endswith("_output"):
        return Ids(results=own, callers=callers)
    return Ids(calls=own, pending=own if trait(item) else [], callers=callers)


def preamble(fields: Mapping[str, Any]) -> Preamble:
    functions, rest = _sorted_tools(fields.get("tools"))
    built_in = list(map(kind_of, rest))
    features: dict[Feature, bool] = {
        "serial_calls": calls_serially(fields),
        "pro_reasoning": as_object(fields.get("reasoning")).get("mode") == "pro",
    }
    result = Preamble(
        functions=functions,
        built_in=built_in,
        format=read_format(as_object(fields.get("text")).get("format")),
        features=[feature for feature, used in features.items() if used],
        open_ended=any(map(fields.get, _HELD_BY_SERVER))
        or features["pro_reasoning"]
        or not all(kind.startswith(_CLIENT_RUN_TOOLS) for kind in built_in),
    )
    read_choice(fields.get("tool_choice"), result)
    return result
