"""A client's side of each API, for a streamed chat of plain text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trimproxy.content import Api
from trimproxy.dialects.answers import first, text_of
from trimproxy.json_values import Json, as_object, as_string, parse

ANSWER_TOKENS = 4096  # Messages requires a cap
LONGEST_COMPLAINT = 500


class Talking(NamedTuple):
    fields: Callable[[str | None, Sequence[Json]], Json]  # of a request with this system prompt and these messages
    delta: Callable[[Json], str]  # the part of the answer's text that an event brings


def _chat_fields(system: str | None, messages: Sequence[Json]) -> Json:
    head = [{"role": "system", "content": system}] if system else []
    return {"messages": [*head, *messages], "stream_options": {"include_usage": True}}


def _chat_delta(event: Json) -> str:
    delta = as_object(first(event.get("choices")).get("delta"))
    return text_of(delta.get("content")) or as_string(delta.get("refusal"))


def _messages_fields(system: str | None, messages: Sequence[Json]) -> Json:
    return {**({"system": system} if system else {}), "messages": messages, "max_tokens": ANSWER_TOKENS}


def _messages_delta(event: Json) -> str:
    return as_string(as_object(event.get("delta")).get("text"))


def _responses_fields(system: str | None, messages: Sequence[Json]) -> Json:
    return {**({"instructions": system} if system else {}), "input": messages, "store": False}


def _responses_delta(event: Json) -> str:
    is_text = event.get("type") in ("response.output_text.delta", "response.refusal.delta")
    return as_string(event.get("delta")) if is_text else ""


TALKING: dict[Api, Talking] = {
    "chat": Talking(_chat_fields, _chat_delta),
    "messages": Talking(_messages_fields, _messages_delta),
    "responses": Talking(_responses_fields, _responses_delta),
}


def complaint(error: bytes) -> str:
    """The message in an error body or event, or else its start."""
    found = parse(error)
    outer = as_object(found) or first(found)
    inner = outer.get("error") or as_object(outer.get("response")).get("error") or outer
    text = as_string(inner) or as_string(as_object(inner).get("message")) or error.decode(errors="replace")
    return " ".join(text.split())[:LONGEST_COMPLAINT]
