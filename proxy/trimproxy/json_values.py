"""Writes JSON, and reads JSON that may have any shape: what is missing or of another type reads as empty."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_COUNT = 1 << 30  # No real count comes near this, and it fits the ledger's columns.
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def encode(value: object, *, indent: int | None = None, refuse_nan: bool = False) -> bytes:
    """Writes a value as JSON in UTF-8: compact, or with an `indent` of 0 on one line with spaces.

    Half a character becomes its escape. NaN and infinity become null, or with `refuse_nan` raise a ValueError.
    """
    if refuse_nan:
        json.dumps(value, allow_nan=False)
    try:
        encoded = _encode(value)
    except UnicodeEncodeError:  # msgspec refuses half a character, that is, a lone surrogate.
        separators = (",", ":") if indent is None else None
        text = json.dumps(value, ensure_ascii=False, indent=indent or None, separators=separators)
        return text.encode(errors="backslashreplace")
    return encoded if indent is None else msgspec.json.format(encoded, indent=indent)


def shown(value: object, *, spaced: bool = False) -> str:
    """Returns the JSON text that a model is shown for a value. It never fails, however deep the value is."""
    try:
        return encode(value, indent=0 if spaced else None).decode()
    except RecursionError:
        return _flattened(value)


def _flattened(value: object) -> str:
    """Lists every key and scalar in quotes, which takes about as many tokens as the JSON."""
    words, stack = [], [value]
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            stack.extend(reversed(value.items()))
        elif isinstance(value, list | tuple):
            stack.extend(reversed(value))
        else:
            words.append(f'"{value}"')
    return ", ".join(words)


def parse(data: bytes | bytearray) -> Any:
    """Returns the value that the bytes spell, or None if they are not JSON."""
    try:
        try:
            return _decode(data)
        except ValueError:  # A model's text can end in half a character, which msgspec refuses.
            return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_list(value: object) -> list[Any]:
    """Reads a lone value as a list of one, so that it is still counted."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def as_string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_text(value: object) -> str:
    """Reads a string as it is and any other value as its JSON, so that it is still counted."""
    if isinstance(value, str):
        return value
    return "" if value is None else shown(value)


def as_count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 < value < MAX_COUNT else 0


def first_object(value: object) -> Json:
    return as_object(value[0]) if isinstance(value, list) and value else {}


def value_at(value: object, *path: str) -> Any:
    """Follows keys down through nested objects. A missing one gives None."""
    for key in path:
        value = as_object(value).get(key)
    return value


def kind_of(value: object) -> str:
    """Returns the `type` of a part, an item or a tool."""
    kind = value.get("type") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""
