"""Reads Anthropic Messages requests for counting."""

from collections.abc import Mapping
from typing import Any, Literal

from trimproxy.content import Feature, Format, Ids, Message, Preamble, Tool, ToolCall, Trait
from trimproxy.dialects import attachments
from trimproxy.dialects.draft import Draft, role_of
from trimproxy.dialects.messages.plain import PLAIN as PLAIN
from trimproxy.json_values import Json, as_list, as_object, as_objects, as_text, kind_of, shown, value_at

PREAMBLE_FIELDS = (
    "tools",
    "tool_choice",
    "thinking",
    "output_config",
    "output_format",
    "mcp_servers",
)

_CHOICES: dict[str, Literal["none", "required", "named"]] = {"none": "none", "any": "required", "tool": "named"}
_CLIENT_RUN_TOOLS = ("bash", "text_editor", "computer", "memory")
_DEEPEST = 8  # blocks within blocks; the API allows three levels


def message(item: Json) -> Message:
    role, content = item.get("role"), item.get("content")
    draft = Draft()
    draft.texts = _read_blocks(content, draft, 0)
    draft.unknown_fields(item, ("role", "content", "clear_at"))
    draft.continues = role == "assistant" and _finishes_earlier_call(as_objects(as_list(content)))
    return draft.message(role_of(item))


def _read_blocks(content: Any, draft: Draft, depth: int) -> list[str]:
    """Returns the words of its text blocks, and adds all else to the draft."""
    words = []
    for block in as_list(content):
        kind = kind_of(block)
        if isinstance(block, str):
            words.append(block)
        elif kind == "text":
            words.append(as_text(block.get("text")))
            draft.unknown_fields(block, ("text", "citations"))  # cited text is not billed when it is sent back
        elif kind and depth < _DEEPEST:
            draft.unknown_fields(block, _read_block(block, kind, draft, depth))
        else:
            draft.unknown(block)
    return [text for text in words if text]


def _read_block(block: Json, kind: str, draft: Draft, depth: int) -> tuple[str, ...]:
    """Adds a block to the draft, and returns the names of the fields that it has read."""
    if kind.endswith("tool_use"):
        draft.calls.append(ToolCall(as_text(block.get("name")), shown(block.get("input"), spaced=True)))
        return "name", "input", "caller"
    if kind == "tool_result" and not depth:
        draft.results.append("\n".join(_read_blocks(block.get("content"), draft, depth + 1)))
        return "content", "is_error"
    if kind in ("thinking", "redacted_thinking"):
        draft.think(block.get("thinking"))
        draft.sealed += len(as_text(block.get("signature") or block.get("data")))
        return "thinking", "signature", "data"
    if kind == "image":
        draft.media.append(attachments.image(as_object(block.get("source")).get("data")))
        return ("source",)
    if kind == "document":
        source = as_object(block.get("source"))
        if kind_of(source) in ("text", "content"):
            draft.other += _read_blocks(source.get("data") or source.get("content"), draft, depth + 1)
        else:
            draft.media.append(attachments.file(source.get("data")))
        return "source", "citations"
    if kind == "tool_reference":
        draft.loads.append(as_text(block.get("tool_name")))
        return ("tool_name",)
    if kind == "compaction" and block.get("content") is not None:
        draft.resets = True
    for field in ("content", "tool_references"):
        draft.other += _read_blocks(block.get(field), draft, depth + 1)
    return "content", "tool_references"


def _finishes_earlier_call(blocks: list[Json]) -> bool:
    """Says whether a server tool's result is here without its use."""
    uses = {as_text(block.get("id")) for block in blocks if kind_of(block).endswith("tool_use")}
    results = (block for block in blocks if kind_of(block).endswith("_tool_result"))
    return any(as_text(result.get("tool_use_id")) not in uses for result in results)


def trait(item: Json) -> Trait:
    if item.get("clear_at") == "next_user_message":
        return Trait.EXPIRES
    blocks = as_objects(item.get("content"))
    if not any("caller" in block or "status" in block or block.get("type") == "server_tool_use" for block in blocks):
        return Trait.NONE
    calls = [block for block in blocks if kind_of(block) == "tool_use"]
    if calls and all(map(_program_of, calls)):
        return Trait.CALLS_FOR_CODE
    return Trait.LINKS if ids(item).pending else Trait.NONE


def ids(item: Json) -> Ids:
    blocks = as_objects(item.get("content"))

    def of(field: str, kind: str) -> list[str]:
        return [as_text(block.get(field)) for block in blocks if kind_of(block).endswith(kind)]

    ends = of("tool_use_id", "_tool_result")
    results = [block for block in blocks if kind_of(block) == "tool_result"]
    running = [as_text(block.get("tool_use_id")) for block in results if block.get("status") == "running"]
    return Ids(
        calls=of("id", "tool_use"),
        results=[as_text(block.get("tool_use_id")) for block in results],
        pending=[*running, *set(of("id", "server_tool_use")).difference(ends)],
        ends=ends,
        callers=list(filter(None, map(_program_of, blocks))),
    )


def _program_of(call: Json) -> str:
    return as_text(value_at(call, "caller", "tool_id"))


def preamble(fields: Mapping[str, Any]) -> Preamble:
    tools, choice = as_objects(as_list(fields.get("tools"))), as_object(fields.get("tool_choice"))
    built_in = [kind for kind in map(kind_of, tools) if kind not in ("", "custom")]
    output = as_object(fields.get("output_config"))
    answer = as_object(output.get("format") or fields.get("output_format"))
    features: dict[Feature, bool] = {
        "thinking": kind_of(fields.get("thinking")) == "enabled",
        "adaptive_thinking": kind_of(fields.get("thinking")) == "adaptive",
        "task_budget": bool(output.get("task_budget")),
    }
    return Preamble(
        functions=[_function(tool) for tool in tools if kind_of(tool) in ("", "custom")],
        built_in=built_in,
        choice=_CHOICES.get(kind_of(choice), "auto"),
        chosen=as_text(choice.get("name")),
        format=Format(as_object(answer.get("schema"))) if answer else None,
        features=[feature for feature, used in features.items() if used],
        other=[as_text(tool["input_examples"]) for tool in tools if tool.get("input_examples")],
        open_ended=bool(fields.get("mcp_servers")) or not all(kind.startswith(_CLIENT_RUN_TOOLS) for kind in built_in),
    )


def _function(tool: Json) -> Tool:
    name, description = as_text(tool.get("name")), as_text(tool.get("description"))
    return Tool(name, description, as_object(tool.get("input_schema")), tool.get("defer_loading") is True)
