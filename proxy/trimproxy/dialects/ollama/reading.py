"""Reads Ollama's requests for counting."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from trimproxy.content import Ids, Message, Preamble, Trait
from trimproxy.dialects import attachments
from trimproxy.dialects.chat import reading as chat
from trimproxy.dialects.chat.plain import PLAIN as PLAIN
from trimproxy.json_values import Json, as_list, as_objects, as_text, value_at

PREAMBLE_FIELDS = ("tools",)  # `format` becomes a grammar, and adds nothing to the prompt.

_OWN_FIELDS = ("images", "thinking", "tool_name")


def message(item: Json) -> Message:
    shared = {name: value for name, value in item.items() if name not in _OWN_FIELDS}
    shared["role"] = as_text(item.get("role")).lower()  # Ollama takes a role in any case.
    read = PLAIN.message(shared) or chat.message(shared)
    if images := as_list(item.get("images")):
        read = replace(read, media=(*read.media, *map(attachments.image, images)))
    if thinking := as_text(item.get("thinking")):
        read = replace(read, reasoning=(*read.reasoning, thinking))
    return read


def trait(item: Json) -> Trait:
    return Trait.NONE


def ids(item: Json) -> Ids:
    """Reads the ids of calls and results. Where a client sends none, the tool's name stands for one."""
    calls = [call.get("id") or value_at(call, "function", "name") for call in as_objects(item.get("tool_calls"))]
    answered = item.get("tool_call_id") or item.get("tool_name")
    return Ids(list(map(as_text, calls)), [as_text(answered)] if answered else [])


def preamble(fields: Mapping[str, Any]) -> Preamble:
    return chat.preamble({"tools": fields.get("tools")})
