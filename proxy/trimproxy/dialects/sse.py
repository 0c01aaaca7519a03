"""Server-sent events: writing one, and gathering whole ones from chunks."""

from trimproxy.json_values import Json, encode

END = b"\n\n"
MAX_EVENT = 16 << 20  # a Responses stream's last event repeats the whole answer, images included
NOT_DATA = (b":", b"event:", b"id:", b"retry:")


def named_event(event: Json) -> bytes:
    return f"event: {event['type']}\n".encode() + data_event(event)


def data_event(event: Json) -> bytes:
    return b"data: " + encode(event) + END


def data_of(event: bytes) -> bytes:
    """An event's payload. Lines with no field name count too: some servers break off a stream with bare JSON."""
    lines = [line.removeprefix(b"data:") for line in event.split(b"\n") if not line.startswith(NOT_DATA)]
    data = b"\n".join(lines).strip()
    # Older builds of llama.cpp send a field of their own.
    return b'{"error":%b}' % data.removeprefix(b"error:") if data.startswith(b"error:") else data


class Events:
    """Turns pieces of a stream into runs of whole events whose lines end in LF. An oversized event is left out."""

    def __init__(self) -> None:
        self._open = bytearray()
        self._after_cr = False
        self._oversized = False

    def add(self, piece: bytes) -> bytes:
        """`piece` is not empty, and far smaller than MAX_EVENT."""
        split_crlf = self._after_cr and piece.startswith(b"\n")
        self._after_cr = piece.endswith(b"\r")
        if split_crlf:
            piece = piece[1:]
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(len(self._open) - 1, 0)
        self._open += piece
        first_end = self._open.find(END, searched)
        if first_end < 0:
            if len(self._open) > MAX_EVENT + 1:
                self._oversized = True
                del self._open[:-1]
            return b""
        start = first_end if self._oversized or first_end > MAX_EVENT else 0
        end = self._open.rfind(END) + len(END)
        whole = bytes(self._open[start:end])
        del self._open[:end]
        self._oversized = False
        return whole
