"""OpenAI Responses: makes a whole reply of a stream, for backends that only stream."""

from trimproxy.dialects.streams import SSE, Events
from trimproxy.json_values import as_object, encode, parse

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def whole_reply(stream: bytes) -> bytes:
    """Returns the reply that a stream adds up to, or its error. A body with neither is returned as it is."""
    events = Events(SSE.separator)
    items = []
    for text in (events.add(stream) + events.finish()).split(SSE.separator):
        event = as_object(parse(SSE.data_of(text)))
        if event.get("type") == "response.output_item.done":
            items.append(event.get("item"))
        elif event.get("type") in _LAST_EVENTS:
            reply = as_object(event.get("response"))
            return encode({**reply, "output": reply.get("output") or items})  # ChatGPT's backend leaves it empty.
        elif event.get("type") == "error":
            return encode(event)
    return stream
