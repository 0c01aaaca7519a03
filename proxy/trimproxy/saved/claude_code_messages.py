"""Joins a Claude Code session's records into the messages that it sent."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from trimproxy.json_values import Json, as_object, as_objects, as_string, as_text

_TYPED_MEANWHILE = "trimproxy:typed"  # `note_queued_messages` adds this field to a record.


@dataclass
class _Exchange:
    """An answer, and all that was sent between it and the next."""

    answer_id: str = ""
    answer: list[Json] = field(default_factory=list)
    results: dict[str, Json] = field(default_factory=dict)  # by the id of the call
    reminders: list[Json] = field(default_factory=list)
    typed: list[Json] = field(default_factory=list)
    queued: list[Json] = field(default_factory=list)
    system: list[Json] = field(default_factory=list)

    def messages(self) -> list[Json]:
        queued = [block for block in self.queued if block not in self.typed]
        user = [*self.results.values(), *self.reminders, *queued, *self.typed]
        contents = {"assistant": self.answer, "user": user, "system": self.system}
        return [{"role": role, "content": content} for role, content in contents.items() if content]


def messages_of(records: list[Json]) -> list[Json]:
    exchanges = [_Exchange()]
    for record in records:
        if answer := answer_id(record):
            if answer != exchanges[-1].answer_id:
                exchanges.append(_Exchange(answer))
            exchanges[-1].answer += blocks_of(record)
        elif record.get("type") == "user":
            for block in blocks_of(record):
                if block.get("type") == "tool_result":
                    exchanges[-1].results[as_string(block.get("tool_use_id"))] = block
                else:
                    exchanges[-1].typed.append(block)
        elif record.get("type") == "attachment":
            _attach(exchanges[-1], record)
        exchanges[-1].queued += as_objects(record.get(_TYPED_MEANWHILE))
    return [message for exchange in exchanges for message in exchange.messages()]


def note_queued_messages(records: list[Json]) -> None:
    """Notes each message that was typed in mid-turn on the record after which the model got it.

    Some versions save these only as operations on a queue, which are no part of the tree. `remove` hands one to the
    model in mid-turn, `dequeue` makes one an ordinary record, and `popAll` gives them back to the user.
    """
    attachments = [as_object(record.get("attachment")) for record in records]
    attached = Counter(as_text(one.get("prompt")) for one in attachments if one.get("type") == "queued_command")
    queues: dict[str, list[object]] = defaultdict(list)
    latest: dict[str, Json] = {}
    for record in records:
        session, operation = as_string(record.get("sessionId")), record.get("operation")
        queue, content = queues[session], record.get("content")
        if record.get("type") != "queue-operation":
            if "message" in record and not record.get("isSidechain"):
                latest[session] = record
        elif operation == "enqueue":
            queue.append(content)
        elif operation == "popAll":
            queue.clear()
        elif queue:
            taken = queue.pop(queue.index(content) if content in queue else 0)
            if operation != "remove" or record.get("reason") == "pulled_back":
                continue
            if attached[as_text(taken)]:  # Newer versions save it in the tree as well.
                attached[as_text(taken)] -= 1
            elif before := latest.get(session):
                before[_TYPED_MEANWHILE] = as_objects(before.get(_TYPED_MEANWHILE)) + _blocks(taken)


def answer_id(record: Json) -> str:
    """Names the model's answer that this record is part of. Empty for any other record, such as an error's notice."""
    message = as_object(record.get("message"))
    if record.get("type") != "assistant" or not message or message.get("model") == "<synthetic>":
        return ""
    return as_string(message.get("id")) or f"record {id(record)}"


def blocks_of(record: Json) -> list[Json]:
    return _blocks(as_object(record.get("message")).get("content"))


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content)


def _attach(exchange: _Exchange, record: Json) -> None:
    """Adds what Claude Code put into the prompt by itself, such as CLAUDE.md. Only newer versions save its text."""
    blocks = [block for part in as_objects(record.get("rendered")) for block in _blocks(part.get("content"))]
    attachment = as_object(record.get("attachment"))
    if record.get("renderedRole") == "system":
        exchange.system += map(_untagged, blocks)
    elif blocks:
        exchange.reminders += blocks
    elif attachment.get("type") == "queued_command":  # typed while the model was at work
        exchange.typed += _blocks(attachment.get("prompt"))


def _untagged(block: Json) -> Json:
    """A reminder needs its tag only in a user message."""
    if text := as_string(block.get("text")):
        return block | {"text": text.removeprefix("<system-reminder>\n").removesuffix("\n</system-reminder>")}
    return block
