"""Reads a copy of a reply for its usage and its error, whatever the bytes and however they are split.

Chunks are gathered and scanned in batches, and only the events that may matter are parsed.
"""

import re
from functools import cache

from msgspec import Struct

from trimproxy.compression import DECOMPRESSORS, NO_ENCODING, Unpacker
from trimproxy.content import Usage
from trimproxy.dialects.protocols import Replies
from trimproxy.dialects.streams import MAX_EVENT, Events, StreamFormat
from trimproxy.json_values import as_object, first_object, parse
from trimproxy.refusal import Refusal

BATCH = 1 << 15
MAX_BODY = MAX_EVENT
MAX_UNPACKED = 32 << 20
MAX_ERROR_TEXT = 1 << 16
ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|.)")
NOT_CHARACTERS = b"\n" + bytes(range(0x80, 0xC0))  # the separator, and UTF-8's continuation bytes


class Report(Struct, gc=False):
    usage: Usage | None = None
    error: bytes | None = None  # the JSON of an error body or event, or the start of a body that is not JSON
    output_chars: int = 0  # roughly; not measured for a whole reply that has usage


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


class _Stream:
    def __init__(self, replies: Replies, stream: StreamFormat) -> None:
        self._replies, self._stream = replies, stream
        self._report = Report()
        self._events = Events(stream.separator)
        self._waiting = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._waiting += chunk
        while len(self._waiting) >= BATCH:
            self._scan(self._events.add(bytes(self._waiting[:BATCH])))
            del self._waiting[:BATCH]

    def finish(self) -> Report:
        self._scan(self._events.add(bytes(self._waiting)) + self._events.finish())
        self._waiting.clear()
        return self._report

    def _scan(self, events: bytes) -> None:
        self._report.output_chars += _characters(events, self._replies.DELTA_KEYS)
        separator, spans = self._stream.separator, set()
        for pattern in _mentions(self._replies.USAGE_KEYS):
            end = 0
            while mention := pattern.search(events, end):
                end = events.find(separator, mention.start())
                spans.add((events.rfind(separator, 0, mention.start()) + 1, end))
        for start, end in sorted(spans):
            self._read(self._stream.data_of(events[start:end]))

    def _read(self, data: bytes) -> None:
        value = parse(data)
        event = as_object(value) or first_object(value)  # Gemini wraps its errors in an array
        self._report.usage = self._replies.usage(event, self._report.usage)
        if self._report.error is None and self._replies.failed(event):
            self._report.error = data


class _Whole:
    def __init__(self, replies: Replies, stream: StreamFormat) -> None:
        self._replies, self._stream = replies, stream
        self._body = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._body += chunk[: MAX_BODY - len(self._body)]

    def finish(self) -> Report:
        replies, body = self._replies, bytes(self._body)
        if self._stream.is_format_of(body):  # a stream with no content type, as ChatGPT's backend sends
            stream = _Stream(replies, self._stream)
            stream.feed(body)
            return stream.finish()
        if len(body) == MAX_BODY and body.startswith(b"{"):  # an answer too large to read, not an error
            return Report(output_chars=_characters(body, replies.TEXT_KEYS))
        if (value := parse(body)) is None:
            return Report(error=body[:MAX_ERROR_TEXT] or None)
        reply = as_object(value)
        usage = replies.usage(reply, None)
        # Bedrock's and FastAPI's errors have no envelope: they are known by having no answer.
        if replies.failed(reply) or not (usage or replies.ANSWER_FIELD in reply):
            return Report(usage, body)
        return Report(usage, None, 0 if usage else _characters(body, replies.TEXT_KEYS))


class ReplyReader:
    """Reads one reply as it arrives, and never raises. If it cannot be unpacked within bounds, its report is empty."""

    def __init__(self, replies: Replies, content_type: str, content_encoding: str, stream: StreamFormat) -> None:
        is_stream = stream.content_type in content_type.lower()
        self._reader = _Stream(replies, stream) if is_stream else _Whole(replies, stream)
        encoding = content_encoding.strip().lower()
        self._unpacker = Unpacker(encoding, MAX_UNPACKED) if encoding in DECOMPRESSORS else None
        self._readable = self._unpacker is not None or encoding in NO_ENCODING

    def feed(self, chunk: bytes) -> None:
        if not self._readable:
            return
        if self._unpacker is None:
            self._reader.feed(chunk)
            return
        try:
            for unpacked in self._unpacker.feed(chunk):
                self._reader.feed(unpacked)
        except Refusal:
            self._readable = False

    def finish(self) -> Report:
        return self._reader.finish() if self._readable else Report()
