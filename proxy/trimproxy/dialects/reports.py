"""Reads a copy of a reply for its usage and its error, whatever the bytes and however they are split.

Chunks are gathered and scanned in batches, and only the events that may matter are parsed.
"""

import re
from functools import cache

from msgspec import Struct

from trimproxy.compression import DECOMPRESSORS, ERRORS
from trimproxy.content import Usage
from trimproxy.dialects.answers import first
from trimproxy.dialects.protocols import Replies
from trimproxy.dialects.sse import END, MAX_EVENT, Events, data_of
from trimproxy.json_values import as_object, parse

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


# One pattern a key, because `re` is many times faster when a pattern starts with a literal.
@cache
def _mentions(keys: tuple[str, ...]) -> list[re.Pattern[bytes]]:
    return [re.compile(key.encode() + rb'"(?!: ?null)') for key in (*keys, "error")]


@cache
def _strings(keys: tuple[str, ...]) -> list[re.Pattern[bytes]]:
    return [re.compile(key.encode() + rb'": ?"((?:[^"\\\n]++|\\.)*+)') for key in keys]


def _characters(data: bytes, keys: tuple[str, ...]) -> int:
    """The length of the JSON strings under keys that end in one of `keys`."""
    texts = b"\n".join([b"\n".join(pattern.findall(data)) for pattern in _strings(keys)])
    return len(ESCAPE.sub(b"?", texts).translate(None, NOT_CHARACTERS))


class _Stream:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._report = Report()
        self._events = Events()
        self._waiting = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._waiting += chunk
        while len(self._waiting) >= BATCH:
            self._scan(self._events.add(bytes(self._waiting[:BATCH])))
            del self._waiting[:BATCH]

    def finish(self) -> Report:
        self._scan(self._events.add(bytes(self._waiting) + b"\n" + END))  # the last event may lack its blank line
        self._waiting.clear()
        return self._report

    def _scan(self, events: bytes) -> None:
        self._report.output_chars += _characters(events, self._replies.DELTA_KEYS)
        spans = set()
        for pattern in _mentions(self._replies.USAGE_KEYS):
            end = 0
            while mention := pattern.search(events, end):
                end = events.find(END, mention.start())
                spans.add((events.rfind(END, 0, mention.start()) + 1, end))
        for start, end in sorted(spans):
            self._read(data_of(events[start:end]))

    def _read(self, data: bytes) -> None:
        value = parse(data)
        event = as_object(value) or first(value)  # Gemini wraps its errors in an array
        self._report.usage = self._replies.usage(event, self._report.usage)
        if self._report.error is None and self._replies.failed(event):
            self._report.error = data


class _Whole:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._body = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._body += chunk[: MAX_BODY - len(self._body)]

    def finish(self) -> Report:
        replies, body = self._replies, bytes(self._body)
        if body.startswith((b"data:", b"event:")):  # a stream with no content type, as ChatGPT's backend sends
            stream = _Stream(replies)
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
    """Never raises. A reply that cannot be unpacked, or unpacks to over MAX_UNPACKED, gives an empty report."""

    def __init__(self, replies: Replies, content_type: str, content_encoding: str) -> None:
        self._reader = _Stream(replies) if "text/event-stream" in content_type.lower() else _Whole(replies)
        self._encoding = content_encoding.strip().lower()
        self._frame = DECOMPRESSORS[self._encoding]() if self._encoding in DECOMPRESSORS else None
        self._readable = self._frame is not None or self._encoding in ("", "identity")
        self._room = MAX_UNPACKED

    def feed(self, chunk: bytes) -> None:
        if not self._readable:
            return
        if self._frame is None:
            self._reader.feed(chunk)
            return
        try:
            for at in range(0, len(chunk), BATCH):
                piece = chunk[at : at + BATCH]
                while piece:
                    if self._frame.eof:
                        self._frame = DECOMPRESSORS[self._encoding]()
                    unpacked = self._frame.decompress(piece, max_length=self._room + 1)
                    self._room -= len(unpacked)
                    if self._room < 0:
                        self._readable = False
                        return
                    self._reader.feed(unpacked)
                    piece = self._frame.unused_data
        except ERRORS:
            self._readable = False

    def finish(self) -> Report:
        return self._reader.finish() if self._readable else Report()
