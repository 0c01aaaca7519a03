"""Reads what upstreams answer. Each dialect's `Replies` says what is particular to its API.

A `ReplyReader` reads a copy of a reply for its usage and its error, whatever the bytes and however they are split. It
gathers chunks and scans them in batches, and parses only the events that may matter.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Protocol

from msgspec import Struct

from trimproxy.compression import DECOMPRESSORS, NO_ENCODING, Unpacker
from trimproxy.content import Usage
from trimproxy.dialects.streams import MAX_EVENT, Events, StreamFormat
from trimproxy.json_values import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_string,
    encode,
    first_object,
    parse,
    value_at,
)
from trimproxy.refusal import Refusal

LONGEST_ERROR_MESSAGE = 500
# A model's reasoning counts against the same cap as its answer, so the cap is raised by this much.
THINKING_SLACK = 8192
OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Thinking opens a reply, and runs from <think> to </think> or to the end.
# Some chat templates write the opening tag themselves, so the reply has only the closing one, on a line of its own.
THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)|(?:.*?\n)??</think>\n", re.DOTALL)

BATCH = 1 << 15
MAX_BODY = MAX_EVENT
MAX_UNPACKED = 32 << 20
MAX_ERROR_TEXT = 1 << 16
ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|.)")
# These bytes do not count as characters: the separator, and UTF-8's continuation bytes.
NOT_CHARACTERS = b"\n" + bytes(range(0x80, 0xC0))


class SummedUsage(Usage):
    """The usage of a reply for which the model ran more than once. It tells the cost, but not the prompt's size."""


class Replies(Protocol):
    """Reads what one API answers, and writes the requests and errors that the proxy sends on its own account."""

    ANSWER_FIELD: str  # Every whole reply has this top-level field, and no error does.
    USAGE_KEYS: tuple[str, ...] = ("usage",)  # An event can have usage only if it has one of these keys, at any depth.
    TEXT_KEYS: tuple[str, ...]  # A whole reply has the model's output under keys that end in one of these.
    DELTA_KEYS: tuple[str, ...]  # A stream has it under keys that end in one of these.

    def error(self, status: int, message: str, code: str | None) -> bytes:
        return openai_error(status, message, code)

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        """Writes a one-turn request. With `reasoning`, its cap on output suits a model that thinks first."""

    def chat_fields(self, system: str | None, messages: Sequence[Json]) -> Json:
        """Writes the fields of a streamed chat of plain text, other than `model` and `stream`."""
        head = [{"role": "system", "content": system}] if system else []
        return {"messages": [*head, *messages]}

    def text_delta(self, event: Json) -> str:
        """Returns the text that one event of a stream adds to the answer."""

    def is_opening(self, data: bytes) -> bool:
        """Says whether an event's data only opens a stream, and holds neither output nor an error."""
        return False

    def finished_text(self, reply: Json) -> str:
        """Returns the text of a whole reply, which is empty if the model refused or was cut off."""

    def answer(self, body: bytes) -> str | None:
        """Returns the text of a whole reply, or None if it is an error, empty, refused or cut off."""
        reply = as_object(parse(body))
        return None if self.failed(reply) else _without_thinking(self.finished_text(reply))

    def failed(self, event: Json) -> bool:
        """Says whether a whole reply or an event is an error."""
        return is_error(event)

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
        """Returns the usage after a whole reply or one event of a stream, given what was known before it."""


def event_in(data: bytes) -> Json:
    """Parses an event or an error. Gemini wraps its errors in an array."""
    value = parse(data)
    return as_object(value) or first_object(value)


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> bytes:
    kind = "server_error" if status >= 500 else OPENAI_ERROR_TYPES.get(status, "invalid_request_error")
    return encode({"error": {"message": message, "type": kind, "param": param, "code": code}})


def hour_write(writes: object) -> int:
    """Reads how many of the tokens that were written to Anthropic's cache are kept for an hour."""
    return as_count(value_at(writes, "ephemeral_1h_input_tokens")) if writes else 0


def is_error(event: Json) -> bool:
    """Says whether a body or an event has one of the envelopes that servers put errors in."""
    return bool(event.get("error")) or event.get("type") == "error" or event.get("object") == "error"


def text_of(content: object, kind: str = "text") -> str:
    """Returns content that is a string, or else the text of its parts of one type."""
    return as_string(content) or "".join(
        as_string(part.get("text")) for part in as_objects(content) if part.get("type") == kind
    )


def _without_thinking(text: str) -> str | None:
    """Removes the thinking that local models put ahead of an answer, and makes the rest safe to store as UTF-8."""
    if thinking := THINKING.match(text):
        text = text[thinking.end() :]
    return text.strip().encode(errors="replace").decode() or None


def error_message(error: bytes) -> str:
    """Returns the message in an error body or event, on one line. If it has none, returns the start of the error."""
    outer = event_in(error)
    inner = outer.get("error") or value_at(outer, "response", "error") or outer
    text = as_string(inner) or as_string(value_at(inner, "message")) or error.decode(errors="replace")
    return " ".join(text.split())[:LONGEST_ERROR_MESSAGE]


class Report(Struct, gc=False):
    usage: Usage | None = None
    error: bytes | None = None  # This is the JSON of an error body or event, or the start of a body that is not JSON.
    output_chars: int = 0  # This is a rough count. It is not made for a whole reply that states its usage.


# Each key gets its own pattern, because `re` is many times faster when a pattern starts with a literal.
@cache
def _mentions(keys: tuple[str, ...]) -> list[re.Pattern[bytes]]:
    """An event is worth parsing if it has one of these keys, or "error", with a value other than null."""
    return [re.compile(key.encode() + rb'"(?!: ?null)') for key in (*keys, "error")]


@cache
def _strings(keys: tuple[str, ...]) -> list[re.Pattern[bytes]]:
    """Each pattern captures the string that follows its key, still escaped."""
    return [re.compile(key.encode() + rb'": ?"((?:[^"\\\n]++|\\.)*+)') for key in keys]


def _characters(data: bytes, keys: tuple[str, ...]) -> int:
    """Adds up the lengths of the JSON strings under keys that end in one of `keys`."""
    texts = b"\n".join([b"\n".join(pattern.findall(data)) for pattern in _strings(keys)])
    return len(ESCAPE.sub(b"?", texts).translate(None, NOT_CHARACTERS))


class ReplyReader:
    """Reads one reply as it arrives, and never raises. If it cannot be unpacked within bounds, its report is empty."""

    def __init__(self, replies: Replies, content_type: str, content_encoding: str, stream: StreamFormat) -> None:
        self._replies, self._stream = replies, stream
        self._is_stream = stream.content_type in content_type.lower()
        encoding = content_encoding.strip().lower()
        self._unpacker = Unpacker(encoding, MAX_UNPACKED) if encoding in DECOMPRESSORS else None
        self._is_readable = self._unpacker is not None or encoding in NO_ENCODING
        self._unread, self._events, self._report = bytearray(), Events(stream), Report()

    def feed(self, chunk: bytes) -> None:
        if not self._is_readable:
            return
        try:
            for piece in self._unpacker.feed(chunk) if self._unpacker else (chunk,):
                self._unread += piece if self._is_stream else piece[: MAX_BODY - len(self._unread)]
                self._scan_full_batches()
        except Refusal:
            self._is_readable = False

    def finish(self) -> Report:
        if not self._is_readable:
            return Report()
        if not self._is_stream and not self._stream.is_format_of(body := bytes(self._unread)):
            return _report_on_whole(self._replies, body)
        self._is_stream = True  # ChatGPT's backend sends a stream with no content type.
        self._scan_full_batches()
        self._scan(self._events.add(bytes(self._unread)) + self._events.finish())
        self._unread.clear()
        return self._report

    def _scan_full_batches(self) -> None:
        while self._is_stream and len(self._unread) >= BATCH:
            self._scan(self._events.add(bytes(self._unread[:BATCH])))
            del self._unread[:BATCH]

    def _scan(self, events: bytes) -> None:
        """Adds whole events to the report. Only those that mention usage or an error are parsed."""
        replies, report, separator, spans = self._replies, self._report, self._stream.separator, set()
        report.output_chars += _characters(events, replies.DELTA_KEYS)
        for pattern in _mentions(replies.USAGE_KEYS):
            end = 0
            while mention := pattern.search(events, end):
                end = events.find(separator, mention.start())
                spans.add((events.rfind(separator, 0, mention.start()) + 1, end))
        for start, end in sorted(spans):
            event = event_in(data := self._stream.data_of(events[start:end]))
            report.usage = replies.usage(event, report.usage)
            if report.error is None and replies.failed(event):
                report.error = data


def _report_on_whole(replies: Replies, body: bytes) -> Report:
    if len(body) == MAX_BODY and body.startswith(b"{"):  # This is an answer that is too large to read, and no error.
        return Report(output_chars=_characters(body, replies.TEXT_KEYS))
    if (value := parse(body)) is None:
        return Report(error=body[:MAX_ERROR_TEXT] or None)
    reply = as_object(value)
    usage = replies.usage(reply, None)
    # Bedrock's and FastAPI's errors have no envelope, so they are known by having no answer.
    if replies.failed(reply) or not (usage or replies.ANSWER_FIELD in reply):
        return Report(usage, body)
    return Report(usage, None, 0 if usage else _characters(body, replies.TEXT_KEYS))
