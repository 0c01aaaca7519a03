"""Requests and lists of messages in any API, as a program's own log or a batch file has them."""

from trimproxy.dialects import DIALECTS
from trimproxy.json_values import Json, as_object, encode
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry

_WRAPPERS = ("body", "request")  # Batch files and logs keep the request under one of these.
_HISTORY_FIELDS = {dialect.names.items for dialect in DIALECTS.values()}


def recognises(value: object) -> bool:
    return bool(value) if isinstance(value, list) else _request_in(as_object(value)) is not None


def read(entry: Entry) -> SavedConversation:
    request = _request_in(as_object(entry.value))
    is_wrapped = request is not None and request is not entry.value
    return SavedConversation(entry.where, encode(request) if is_wrapped else _as_written(entry))


def read_lines(name: str, entries: list[Entry]) -> list[SavedConversation]:
    """Reads a message on each line as one conversation."""
    return [SavedConversation(name, b"[%b]" % b",".join(map(_as_written, entries)))]


def _as_written(entry: Entry) -> bytes:
    """Keeps the spelling, so that what is shown as sent is what the server would send."""
    return entry.source.encode(errors="backslashreplace")


def _request_in(fields: Json) -> Json | None:
    for holder in (fields, *(as_object(fields.get(wrapper)) for wrapper in _WRAPPERS)):
        # A custom tool's call has an `input` too, and so has a row of instruction data beside its `output`.
        if "messages" in holder or (_HISTORY_FIELDS & holder.keys() and not {"call_id", "instruction"} & holder.keys()):
            return holder
    return None
