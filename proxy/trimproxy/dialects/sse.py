"""Server-sent events, the stream format of the hosted APIs."""

from trimproxy.dialects.streams import StreamFormat

_NOT_DATA = (b":", b"event:", b"id:", b"retry:")


def data_of(event: bytes) -> bytes:
    """Returns an event's data. Lines with no field name count too: some servers break off a stream with bare JSON."""
    lines = [line.removeprefix(b"data:") for line in event.split(b"\n") if not line.startswith(_NOT_DATA)]
    data = b"\n".join(lines).strip()
    if data.startswith(b"error:"):  # older builds of llama.cpp send a field of their own
        return b'{"error":%b}' % data.removeprefix(b"error:")
    return data


SSE = StreamFormat("text/event-stream", b"\n\n", data_of, openings=(b"data:", b"event:"))
