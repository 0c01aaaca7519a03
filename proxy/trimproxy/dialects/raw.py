"""Reads and edits JSON as bytes, so that whatever is not edited keeps its spelling: big numbers, escapes, spacing."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, cast

from msgspec import DecodeError, Raw, defstruct
from msgspec.json import Decoder

from trimproxy.json_values import encode
from trimproxy.refusal import Refusal

T = TypeVar("T")
Span = tuple[int, int]
Split = tuple[list[Raw], list[int], list[int]]

# Each element or value costs about a hundred bytes to track or decode, however small it is.
MOST_ELEMENTS = 250_000
MOST_VALUES = 1_000_000

_value = Decoder(float_hook=float).decode
_members = Decoder(dict[str, Raw]).decode
_elements = Decoder(list[Raw]).decode
# This matches what precedes a member's value: a brace or a comma, the name in quotes, and a colon.
_past_name = re.compile(rb'\s*[{,]\s*"(?:[^"\\]++|\\.)*+"\s*:\s*').match
# This matches what may follow an object's last value, or the whole of an empty object.
_is_close = re.compile(rb"\s*\{?\s*\}\s*").fullmatch
_past_comma = cast(Callable[[bytes, int], re.Match[bytes]], re.compile(rb"[\s,]*").match)  # It always matches.
# A value follows a comma or an opening bracket. This matches once it has passed the most of those, outside strings.
_has_most_values = re.compile(rb'(?:(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]){%d}+' % MOST_VALUES).match
# This captures the escape of a lone surrogate. An escaped backslash and a whole pair match first, and are left alone.
_SURROGATES = re.compile(rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


class InvalidJson(Refusal):
    """The body is not valid JSON. Fields are decoded only when they are needed, so any step can raise this."""

    def __init__(self, message: str) -> None:
        super().__init__(400, message, "invalid_json")


def _read(decode: Callable[[Any], T], data: bytes | memoryview) -> T:
    """Decodes, or raises InvalidJson.

    JavaScript clients may send half an emoji, which msgspec refuses. It is replaced by an escape of the same length, so
    that all offsets stay right.
    """
    try:
        try:
            return decode(data)
        except DecodeError:
            return decode(_SURROGATES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data))
    except ValueError as error:
        raise InvalidJson(f"The body is not a valid JSON request: {error}.") from None
    except RecursionError:
        raise InvalidJson("The body's JSON is nested too deeply.") from None


def value(data: bytes) -> Any:
    return _read(_value, data)


def member_spans(data: bytes) -> dict[str, Span]:
    return _read(_member_spans, data)


def _member_spans(data: bytes) -> dict[str, Span]:
    spans, at = {}, 0
    check_length(len(found := _members(data)))
    for name, member in found.items():
        before = _past_name(data, at)
        if not before or not data.startswith(member, before.end()):
            break
        at = before.end() + len(member)
        spans[name] = before.end(), at
    if not _is_close(data, at):
        raise InvalidJson("A JSON object in the body has the same key twice. Keep one of them.")
    return spans


def check_length(elements: int) -> None:
    if elements > MOST_ELEMENTS:
        message = f"The request has over {MOST_ELEMENTS:,} messages, parts or fields in one place. Send fewer."
        raise Refusal(413, message, "request_too_large")


def has_too_many_values(data: bytes) -> bool:
    """Says, without decoding it, whether JSON has so many values that it would take many times its size in memory."""
    return len(data) > MOST_VALUES and sum(map(data.count, b",[{")) >= MOST_VALUES and bool(_has_most_values(data))


def check_values(data: bytes) -> None:
    if has_too_many_values(data):
        message = f"The request has over {MOST_VALUES:,} JSON values. Send fewer messages, or send a table as text."
        raise Refusal(413, message, "request_too_large")


def split(data: bytes, start: int, end: int, shift: int = 0) -> Split:
    """Returns the elements of the array in this span, for hashing, and where each starts and ends, plus `shift`."""
    return _placed(_read(_elements, memoryview(data)[start:end]), data, start + 1, shift)


def split_member(data: bytes, name: str) -> Split | None:
    """Splits the array in an object's member with one pass over the bytes, where finding it first would take two.

    Returns None if its place is in any doubt, or the object is malformed.
    """
    decode, find_opening = _member_readers(name)
    if not (opening := find_opening(data)):
        return None
    try:
        _members(b"%b]}" % data[: opening.end()])  # This fails unless the opening is the object's own.
        found, starts, ends = _placed(decode(data).elements, data, opening.end(), 0)
    except (ValueError, RecursionError):
        return None
    # Of two members with one name, the elements are the second's, and are not found at the place of the first.
    return (found, starts, ends) if all(map(data.startswith, found, starts)) else None


@cache
def _member_readers(name: str) -> tuple[Callable[[bytes], Any], Callable[[bytes], re.Match[bytes] | None]]:
    holder = defstruct("Holder", [("elements", list[Raw])], rename={"elements": name})
    return Decoder(holder).decode, re.compile(rb'(?<!\\)"%b"\s*+:\s*+\[' % name.encode()).search


def _placed(found: list[Raw], data: bytes, at: int, shift: int) -> Split:
    check_length(len(found))
    starts, ends = [], []
    for size in map(len, found):
        at = _past_comma(data, at).end()
        starts.append(at + shift)
        at += size
        ends.append(at + shift)
    return found, starts, ends


def elements(data: bytes) -> list[bytes]:
    """Returns the bytes of each element of an array. Any other value has none."""
    if not data.startswith(b"["):
        return []
    _, starts, ends = split(data, 0, len(data))
    return [data[start:end] for start, end in zip(starts, ends, strict=True)]


def members(data: bytes) -> dict[str, bytes]:
    """Returns the bytes of each member of an object, by name. Any other value has none."""
    if not data.startswith(b"{"):
        return {}
    return {name: data[start:end] for name, (start, end) in member_spans(data).items()}


def array(items: Sequence[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def with_members(data: bytes, changes: Mapping[str, bytes], spans: Mapping[str, Span] | None = None) -> bytes:
    """Returns the object with these members replaced in place, or added at its end."""
    spans = member_spans(data) if spans is None else spans
    pieces: list[bytes] = []
    at = 0
    for name, (start, end) in spans.items():
        if name in changes:
            pieces += data[at:start], changes[name]
            at = end
    close = data.rindex(b"}")
    added = b"".join([b",%b:%b" % (encode(name), new) for name, new in changes.items() if name not in spans])
    return b"".join([*pieces, data[at:close], added if spans else added[1:], data[close:]])


def without_member(data: bytes, name: str) -> bytes:
    """Returns the object without this member. The others' values keep their bytes."""
    found = members(data)
    if found.pop(name, None) is None:
        return data
    return with_members(b"{}", found)
