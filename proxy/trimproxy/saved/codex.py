"""A Codex rollout, ~/.codex/sessions/…/rollout-*.jsonl: the Responses items that it sent, among its events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from trimproxy.json_values import Json, as_count, as_object, as_objects, as_string, encode
from trimproxy.saved.conversation import SavedConversation, is_message
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import text_of

_UNSENT = ("ghost_snapshot", "other")
_is_context = re.compile(r"<[a-z_]+>|# AGENTS\.md instructions").match  # Codex writes these in the user's name.
_FORK = "It was forked from another rollout, whose messages are not in this file and are not counted."


@dataclass
class _Rollout:
    where: str
    instructions: str = ""
    model: str = ""
    warning: str = ""
    items: list[Json] = field(default_factory=list)

    def conversations(self) -> Iterator[SavedConversation]:
        if any(item.get("role") == "user" for item in self.items):
            fields = {"model": self.model, "instructions": self.instructions, "input": self.items}
            body = encode({name: value for name, value in fields.items() if value})
            yield SavedConversation(self.where, body, "responses", warning=self.warning)

    def roll_back(self, turns: int) -> None:
        while turns and self.items:
            if _is_typed(self.items.pop()):
                turns -= 1


def recognises(value: object) -> bool:
    record = as_object(value)
    return "record_type" in record or ("payload" in record and record.get("type") in ("session_meta", "response_item"))


def read(name: str, entries: list[Entry]) -> Iterator[SavedConversation]:
    """Gives a conversation for each stretch between compactions."""
    rollout = _Rollout(name)
    for entry in entries:
        record = as_object(entry.value)
        kind, payload = record.get("type"), as_object(record.get("payload"))
        if kind == "session_meta":
            yield from rollout.conversations()
            instructions = as_string(as_object(payload.get("base_instructions")).get("text"))
            rollout = _Rollout(name, instructions, warning=_FORK if payload.get("history_base") else "")
        elif kind == "compacted":
            yield from rollout.conversations()
            rollout = replace(rollout, where=entry.where, warning="", items=_compacted(rollout.items, payload))
        elif kind == "turn_context":
            rollout.model = as_string(payload.get("model")) or rollout.model
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            rollout.roll_back(as_count(payload.get("num_turns")))
        elif kind == "response_item" and _is_sent(payload):
            rollout.items.append(payload)
        elif is_message(record):  # The earliest rollouts have bare items.
            rollout.items.append(record)
    yield from rollout.conversations()


def _is_sent(item: Json) -> bool:
    return "role" in item or item.get("type") not in (None, "message", *_UNSENT)


def _is_typed(item: Json) -> bool:
    return item.get("role") == "user" and not _is_context(text_of(item.get("content")))


def _compacted(items: list[Json], compaction: Json) -> list[Json]:
    """Gives the history after a compaction. Older rollouts save only the summary, which follows the user's words."""
    if replacement := as_objects(compaction.get("replacement_history")):
        return list(filter(_is_sent, replacement))
    summary = {"type": "input_text", "text": as_string(compaction.get("message"))}
    kept = [item for item in items if item.get("role") in ("developer", "user") and not isinstance(item, _Compacted)]
    return [*kept, _Compacted(type="message", role="user", content=[summary])]


class _Compacted(Json):
    """A message that the next compaction replaces."""
