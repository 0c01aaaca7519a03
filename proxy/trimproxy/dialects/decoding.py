"""Turns the bytes of items into objects and messages."""

import re

from trimproxy.content import Message, Trait
from trimproxy.dialects import raw
from trimproxy.dialects.protocols import Reading
from trimproxy.json_values import Json, as_objects, kind_of
from trimproxy.refusal import Refusal


def decode_items(array: bytes) -> list[Json]:
    """Decodes a JSON array of items. Raises a Refusal unless all are objects."""
    decoded: list[Json] = raw.value(array)
    if set(map(type, decoded)) - {dict}:
        raise Refusal(400, 'Every message must be a JSON object, such as {"role": "user", "content": "Hi"}.')
    return decoded


def read_items(reading: Reading, array: bytes) -> tuple[list[Message], list[Trait]]:
    """Reads a JSON array of items: in one pass if all are plain, or else one by one."""
    if messages := reading.PLAIN.messages(array):
        return messages, [Trait.NONE] * len(messages)
    messages, traits = [], []
    for item in decode_items(array):
        plain = reading.PLAIN.message(item)
        messages.append(plain or reading.message(item))
        traits.append(Trait.NONE if plain else reading.trait(item))
    return messages, traits


def error_flags(item: bytes, flag: str) -> list[int]:
    """Numbers those of an item's tool results that have this flag set. Few have, so most items are not decoded."""
    if not re.search(b'"%b"\\s*:\\s*true' % flag.encode(), item):
        return []
    results = [block for block in as_objects(raw.value(item).get("content")) if kind_of(block) == "tool_result"]
    return [number for number, block in enumerate(results) if block.get(flag) is True]
