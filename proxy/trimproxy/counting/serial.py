"""JSON values as the text that a model is shown."""

from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode


def to_json(value: Any, *, spaced: bool = False) -> str:
    """Never fails on a decoded value. `spaced` puts a space after each comma and colon."""
    try:
        encoded = _encode(value)
        return (msgspec.json.format(encoded, indent=0) if spaced else encoded).decode()
    except (UnicodeEncodeError, RecursionError):  # half an emoji, or nested past the interpreter's limit
        return _flattened(value)


def _flattened(value: Any) -> str:
    """Every key and scalar in quotes: about as many tokens as the JSON."""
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
