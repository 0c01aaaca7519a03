"""How a streamed reply is divided into events, wherever its chunks happen to be split."""

from collections.abc import Callable
from typing import NamedTuple

# An event can be large, since the last of a Responses stream repeats the whole answer with its images.
MAX_EVENT = 16 << 20
_NOT_DATA = (b":", b"event:", b"id:", b"retry:")


class StreamFormat(NamedTuple):
    content_type: str
    separator: bytes  # This follows each event, once all line ends have been made LF.
    data_of: Callable[[bytes], bytes]  # This takes an event, and returns the JSON in it.
    # A body that starts with one of these is a stream, whatever its content type says.
    openings: tuple[bytes, ...] = ()
    joint: bytes = b""  # So is a body that holds this, which can only stand between two events.

    def is_format_of(self, body: bytes) -> bool:
        return body.startswith(self.openings) or (bool(self.joint) and self.joint in body)


def data_of(event: bytes) -> bytes:
    """Returns the data of a server-sent event.

    Lines with no field name count too, since some servers break off a stream with bare JSON.
    """
    lines = [line.removeprefix(b"data:") for line in event.split(b"\n") if not line.startswith(_NOT_DATA)]
    data = b"\n".join(lines).strip()
    if data.startswith(b"error:"):  # Older builds of llama.cpp send an error in a field of their own.
        return b'{"error":%b}' % data.removeprefix(b"error:")
    return data


# The hosted APIs stream server-sent events, and Ollama streams lines of JSON.
SSE = StreamFormat("text/event-stream", b"\n\n", data_of, openings=(b"data:", b"event:"))
JSON_LINES = StreamFormat("application/x-ndjson", b"\n", bytes.strip, joint=b"}\n{")


class Events:
    """Gathers the pieces of a stream into runs of whole events whose lines end in LF."""

    def __init__(self, stream: StreamFormat) -> None:
        self._separator, self._data_of = stream.separator, stream.data_of
        self._unfinished = bytearray()
        self._after_cr = False
        self._oversized = False

    def add(self, piece: bytes) -> bytes:
        """Returns the events that this piece completes, leaving out any that is larger than MAX_EVENT.

        A piece must be far smaller than that.
        """
        if not piece:
            return b""
        split_crlf = self._after_cr and piece.startswith(b"\n")
        self._after_cr = piece.endswith(b"\r")
        if split_crlf:
            piece = piece[1:]
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(len(self._unfinished) - 1, 0)
        self._unfinished += piece
        first_end = self._unfinished.find(self._separator, searched)
        if first_end < 0:
            if len(self._unfinished) > MAX_EVENT + 1:
                self._oversized = True
                del self._unfinished[:-1]
            return b""
        start = first_end if self._oversized or first_end > MAX_EVENT else 0
        end = self._unfinished.rfind(self._separator) + len(self._separator)
        whole = bytes(self._unfinished[start:end])
        del self._unfinished[:end]
        self._oversized = False
        return whole

    def finish(self) -> bytes:
        """Returns the last event, if the stream ended without its separator."""
        return self.add(b"\n" + self._separator)

    def payloads(self, piece: bytes) -> list[bytes]:
        """Returns the data of each event that this piece completes. An empty piece ends the stream."""
        events = self.add(piece) if piece else self.finish()
        return list(filter(None, map(self._data_of, events.split(self._separator))))
