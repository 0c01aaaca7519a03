"""Turns the bytes of items into messages. Each dialect has a `Reading`, which puts a message together in a `Draft`."""

import re
from collections.abc import Container, Mapping
from typing import Any, Protocol

from msgspec import Struct

from trimproxy.content import Ids, Media, Message, Preamble, Role, ToolCall, Trait
from trimproxy.dialects import attachments, raw
from trimproxy.json_values import Json, as_objects, as_text, kind_of
from trimproxy.refusal import Refusal

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "model": "assistant"}
_UNBILLED = frozenset(
    {
        "type",
        "status",
        "id",
        "call_id",
        "tool_call_id",
        "tool_use_id",
        "approval_request_id",
        "cache_control",
        "prompt_cache_breakpoint",
        "internal_chat_message_metadata_passthrough",  # Codex
    }
)
_SIGNATURES = frozenset({"signature", "thought_signature", "thought_signatures", "reasoning_signature"})
_ENCRYPTED = frozenset({"encrypted_content", "encrypted_index", "encrypted_stdout"})
_SHOWN_AS_TEXT = frozenset({"text", "stdout", "stderr", "logs"})  # The model reads these, even if they are base64.


class Reading(Protocol):
    """Reads one API's requests into the types of `content`.

    Any JSON is read as something, since it is for the upstream to judge what is valid.
    """

    PREAMBLE_FIELDS: tuple[str, ...]  # `preamble` is given these top-level fields.

    def message(self, item: Json) -> Message: ...

    def trait(self, item: Json) -> Trait:
        return Trait.NONE

    def ids(self, item: Json) -> Ids: ...

    def preamble(self, fields: Mapping[str, Any]) -> Preamble: ...


def decode_items(array: bytes) -> list[Json]:
    """Decodes a JSON array of items. Raises a Refusal unless all are objects."""
    decoded: list[Json] = raw.value(array)
    if set(map(type, decoded)) - {dict}:
        raise Refusal(400, 'Every message must be a JSON object, such as {"role": "user", "content": "Hi"}.')
    return decoded


def read_items(reading: Reading, array: bytes) -> tuple[list[Message], list[Trait]]:
    """Reads a JSON array of items, and gives the trait of each."""
    items = decode_items(array)
    messages = [_mere_words(item) or reading.message(item) for item in items]
    return messages, list(map(reading.trait, items))


def _mere_words(item: Json) -> Message | None:
    """Reads the commonest item, a speaker's role and a string, which means the same in every API and needs no draft."""
    role, content = item.get("role"), item.get("content")
    if len(item) == 2 and content and isinstance(content, str) and role in ("user", "assistant"):
        return Message(role, (content,))
    return None


def error_flags(item: bytes, flag: str) -> list[int]:
    """Numbers those of an item's tool results that have this flag set. Few have, so most items are not decoded."""
    if not re.search(b'"%b"\\s*:\\s*true' % flag.encode(), item):
        return []
    results = [block for block in as_objects(raw.value(item).get("content")) if kind_of(block) == "tool_result"]
    return [number for number, block in enumerate(results) if block.get(flag) is True]


def role_of(item: Json) -> Role:
    return ROLES.get(as_text(item.get("role")), "user")


class Draft(Struct, gc=False):
    """A message that is being put together, part by part. Its fields are those of `Message`."""

    texts: list[str] = []
    calls: list[ToolCall] = []
    results: list[str] = []
    media: list[Media] = []
    reasoning: list[str] = []
    sealed: int = 0
    other: list[str] = []
    loads: list[str] = []
    continues: bool = False
    resets: bool = False
    opaque: int = 0

    def think(self, text: Any) -> None:
        if text := as_text(text):
            self.reasoning.append(text)

    def unknown_fields(self, fields: Mapping[str, Any], known: Container[str]) -> None:
        for key in fields:
            if key not in known and key not in _UNBILLED:
                self.unknown(fields[key], key)

    def unknown(self, value: Any, key: str = "") -> None:
        """Adds every scalar in a value of unknown shape, but no ids. Encrypted data and base64 are only measured."""
        stack = [(key, value)]
        while stack:
            key, value = stack.pop()
            if isinstance(value, dict):
                stack.extend(field for field in reversed(value.items()) if field[0] not in _UNBILLED)
            elif isinstance(value, list):
                stack.extend((key, member) for member in reversed(value))
            elif key in _SIGNATURES:
                self.sealed += len(as_text(value))
            elif key in _ENCRYPTED:
                self.opaque += len(as_text(value))
            elif text := as_text(value):
                if key not in _SHOWN_AS_TEXT and (media := attachments.in_unknown_field(text)):
                    self.media.append(media)
                else:
                    self.other.append(text)

    def message(self, role: Role, name: str = "") -> Message:
        return Message(
            role,
            tuple(self.texts),
            tuple(self.calls),
            tuple(self.results),
            name,
            tuple(self.media),
            tuple(self.reasoning),
            self.sealed,
            tuple(self.other),
            tuple(self.loads),
            self.continues,
            self.resets,
            self.opaque,
        )
