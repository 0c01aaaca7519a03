"""Turns the bytes of items into messages. Each dialect has a `Reading`, which puts a message together in a `Draft`."""

import re
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from trimproxy.content import Ids, Media, Message, Preamble, Role, ToolCall, Trait
from trimproxy.dialects import attachments, raw
from trimproxy.json_values import Json, as_objects, as_text, kind_of
from trimproxy.refusal import Refusal

if TYPE_CHECKING:
    from trimproxy.dialects.plain import PlainReader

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
    plain: "PlainReader[Any]"  # It reads the commonest items as `message` does, but faster.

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
    """Reads a JSON array of items: in one pass if all are plain, or else one by one."""
    if messages := reading.plain.messages(array):
        return messages, [Trait.NONE] * len(messages)
    messages, traits = [], []
    for item in decode_items(array):
        plain = reading.plain.message(item)
        messages.append(plain or reading.message(item))
        traits.append(Trait.NONE if plain else reading.trait(item))
    return messages, traits


def error_flags(item: bytes, flag: str) -> list[int]:
    """Numbers those of an item's tool results that have this flag set. Few have, so most items are not decoded."""
    if not re.search(b'"%b"\\s*:\\s*true' % flag.encode(), item):
        return []
    results = [block for block in as_objects(raw.value(item).get("content")) if kind_of(block) == "tool_result"]
    return [number for number, block in enumerate(results) if block.get(flag) is True]


def role_of(item: Json) -> Role:
    return ROLES.get(as_text(item.get("role")), "user")


class Draft:
    """A message being read. It takes an item of any shape; `plain` has a faster way for the commonest."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.calls: list[ToolCall] = []
        self.results: list[str] = []
        self.media: list[Media] = []
        self.reasoning: list[str] = []
        self.other: list[str] = []
        self.loads: list[str] = []
        self.sealed = self.opaque = 0
        self.continues = self.resets = False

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
