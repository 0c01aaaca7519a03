"""A message that a dialect's reader puts together part by part."""

from collections.abc import Container, Mapping
from typing import Any

from trimproxy.content import Media, Message, Role, ToolCall
from trimproxy.dialects import attachments
from trimproxy.json_values import Json, as_text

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
