"""What the stub needs of each API that it plays, and the helpers that those APIs share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from trimproxy.content import Tool, ToolCall, Usage
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import Json, as_object, as_string, encode
from trimproxy.refusal import Refusal

CREATED = 1_767_225_600  # Every reply has this time, so that equal requests get equal bytes.
# A piece of a stream is one word of up to 24 characters with the space before it, or the space at the end.
DELTA = re.compile(r"\s*\S{1,24}|\s+")


class ReplyOptions(Struct):
    """What a request asks of its reply."""

    stream: bool
    max_tokens: int | None
    forced: Tool | None  # The request's `tool_choice` obliges the model to call this tool.


class Completion(Struct):
    """A reply of the stub's, free of any wire format."""

    id: str
    model: str
    text: str
    calls: Mapping[str, ToolCall]  # The keys are the calls' ids.
    usage: Usage
    cut_off: bool = False


class Serving(Protocol):
    """The provider's side of an API, which the stub plays. `body` is the request."""

    def check(self, body: Json) -> None:
        """Raises the Refusal with which the provider answers a history that breaks its rules."""

    def reply_options(self, body: Json) -> ReplyOptions:
        """Reads what the request asks of its reply, and raises a Refusal if that cannot be done."""

    def overflow(self, body: Json, prompt: int, window: int) -> bytes | list[bytes] | None:
        """Returns the body of the provider's 400, or the events of its failed stream, if the request does not fit."""

    def whole(self, completion: Completion) -> Json: ...

    def events(self, completion: Completion, body: Json) -> list[bytes]: ...


def data_event(event: Json) -> bytes:
    return b"data: " + encode(event) + SSE.separator


def named_event(event: Json) -> bytes:
    return f"event: {event['type']}\n".encode() + data_event(event)


def deltas(text: str) -> list[str]:
    """Splits a text into the pieces in which it is streamed."""
    return DELTA.findall(text)


def output_cap(body: Json, *names: str) -> int | None:
    """Returns the first of these fields that is set."""
    for name in names:
        if (cap := body.get(name)) is not None:
            if type(cap) is not int or cap < 1:
                raise Refusal(400, f"Invalid '{name}': expected an integer of at least 1.")
            return cap
    return None


def forced_tool(definitions: Iterable[Json], schema_key: str, name: object) -> Tool:
    """Finds the tool of that name, or with no name the first."""
    for definition in definitions:
        if as_string(definition.get("name")) and name in (None, definition["name"]):
            return Tool(definition["name"], parameters=as_object(definition.get(schema_key)))
    raise Refusal(400, "Invalid value for 'tool_choice': it asks for a function that is not in 'tools'.")


def required_objects(body: Json, name: str) -> list[Json]:
    items = body.get(name)
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        raise Refusal(400, f"Invalid '{name}': expected an array of at least one object.")
    return items


def model_list(names: Sequence[str], window: int) -> Json:
    """Writes one list that both OpenAI's and Anthropic's SDKs read, with the window where vLLM puts it."""
    openai = {"object": "model", "created": CREATED, "owned_by": "trimproxy", "max_model_len": window}
    anthropic = {"type": "model", "created_at": "2026-01-01T00:00:00Z"}
    models = [{"id": name, "display_name": name, **openai, **anthropic} for name in names]
    return {"object": "list", "data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}
