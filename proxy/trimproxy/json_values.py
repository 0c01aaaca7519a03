"""Reads JSON that may have any shape: what is missing or of another type reads as empty."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_COUNT = 1 << 30  # no real count comes near, and the ledger's columns hold it
_decode = msgspec.json.Decoder().decode


def encode(value: object) -> bytes:
    """Compact JSON in which a lone surrogate becomes its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def parse(data: bytes | bytearray) -> Any:
    """None if it is not JSON."""
    try:
        try:
            return _decode(data)
        except ValueError:  # a model's text can end in half a character, which msgspec refuses
            return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 < value < MAX_COUNT else 0
