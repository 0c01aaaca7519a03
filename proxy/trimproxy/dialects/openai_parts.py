"""Content parts, tools and settings that Chat Completions and Responses write nearly alike."""

from collections.abc import Mapping
from typing import Any

from trimproxy.content import Format, Preamble, Tool
from trimproxy.dialects import attachments
from trimproxy.dialects.draft import Draft
from trimproxy.json_values import Json, as_list, as_object, as_text, kind_of

_TEXT_PARTS = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text"})
_TEXT_FIELDS = frozenset({"text", "annotations", "logprobs"})  # the last two are not shown to the model again
_MEASURES = {
    "input_audio": attachments.audio,
    "audio_url": attachments.audio,
    "input_video": attachments.video,
    "video_url": attachments.video,
    "document_url": attachments.file,
}
_SOURCE_FIELDS = ("data", "url", "audio_url", "video_url")


def read_content(content: Any, draft: Draft) -> list[str]:
    """Returns the content's words, and adds all else that it holds to the draft."""
    words = []
    for part in as_list(content):
        kind = kind_of(part)
        if isinstance(part, str):
            words.append(part)
        elif kind in _TEXT_PARTS:
            words.append(as_text(part.get("text")))
            draft.unknown_fields(part, _TEXT_FIELDS)
        elif kind == "refusal":
            words.append(as_text(part.get("refusal")))
        elif kind in ("image_url", "input_image", "computer_screenshot"):
            source = part.get("image_url")
            image = source if isinstance(source, dict) else {**part, "url": source}
            draft.media.append(attachments.image(image.get("url"), image.get("detail")))
        elif kind in ("file", "input_file"):
            draft.media.append(attachments.file(as_object(part.get("file", part)).get("file_data")))
        elif kind in _MEASURES:
            draft.media.append(_MEASURES[kind](_source_of(part, kind)))
        else:
            draft.unknown(part)
    return [text for text in words if text]


def _source_of(part: Json, kind: str) -> Any:
    """Finds a part's base64 or URL, which is under the name of its type, in an object there, or beside its type."""
    holder = part.get(kind, part)
    if not isinstance(holder, dict):
        return holder
    return next(filter(None, map(holder.get, _SOURCE_FIELDS)), None)


def unwrapped(value: Any) -> Json:
    """Returns the fields of a tool, a call or a format. Chat nests them under its type's name; Responses does not."""
    fields = as_object(value)
    return as_object(fields.get(kind_of(fields) or "function")) or fields


def read_function(fields: Json) -> Tool:
    parameters = as_object(fields.get("parameters"))
    description = as_text(fields.get("description"))
    if grammar := as_object(fields.get("format")):
        description += "\n" + as_text(unwrapped(grammar).get("definition"))
    return Tool(as_text(fields.get("name")), description, parameters, fields.get("defer_loading") is True)


def read_format(value: Any) -> Format | None:
    if kind_of(value) != "json_schema":
        return None
    fields = unwrapped(value)
    return Format(as_object(fields.get("schema")), as_text(fields.get("name")), as_text(fields.get("description")))


def read_choice(value: Any, preamble: Preamble) -> None:
    if value in ("none", "required"):
        preamble.choice = value
    elif name := as_text(unwrapped(value).get("name")):
        preamble.choice, preamble.chosen = "named", name


def calls_serially(fields: Mapping[str, Any]) -> bool:
    return fields.get("parallel_tool_calls") is False and bool(fields.get("tools"))
