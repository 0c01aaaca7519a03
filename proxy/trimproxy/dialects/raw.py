"""Reads and edits JSON as bytes, so that whatever is not edited keeps its spelling: big numbers, escapes, spacing."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import accumulate, repeat
from operator import add
from typing import Any, TypeVar

from msgspec import DecodeError, Raw, defstruct
from msgspec.json import Decoder

from trimproxy.json_values import encode
from trimproxy.refusal import Refusal

T = TypeVar("T")
Span = tuple[int, int]
Split = tuple[list[Raw], list[int], list[int]]

MOST_ELEMENTS = 250_000  # each costs some hundred bytes to track, however small it is

_value = Decoder(float_hook=float).decode
_members = Decoder(dict[str, Raw]).decode
_elements = Decoder(list[Raw]).decode
_past_name = re.compile(rb'\s*[{,]\s*"(?:[^"\\]++|\\.)*+"\s*:\s*').match
_is_close = re.compile(rb"\s*\{?\s*\}\s*").fullmatch
_past_comma = re.compile(rb"[\s,]*").match
_SURROGATES = re.compile(rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


class InvalidJson(Refusal):
    """Fields are decoded only when they are needed, so this can come from any step of a request."""

    def __init__(self, message: str) -> None:
        super().__init__(400, message, "invalid_json")


def _read(decode: Callable[[bytes], T], data: bytes) -> T:
    """JavaScript clients send half an emoji, which msgspec refuses. Its stand-in has the same length."""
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
    for name, member in _members(data).items():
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
        raise Refusal(413, f"The request has over {MOST_ELEMENTS:,} messages. Send fewer.", "request_too_large")


def split(data: bytes, offset: int = 0) -> Split:
    """An array's elements, for hashing, and where each starts and ends, counted from `offset`."""
    found = _read(_elements, data)
    check_length(len(found))
    starts, ends, at = [], [], 1
    for element in found:
        at = _past_comma(data, at).end()  # type: ignore[union-attr]
        starts.append(at + offset)
        at += len(element)
        ends.append(at + offset)
    return found, starts, ends


def even_array(data: bytes, name: str) -> Split | None:
    """What `split` gives for a member of this object, in one pass where `member_spans` and `split` take two.

    None unless the member is an array with the same spacing at every comma. The other members go unchecked.
    """
    opening, decode = _array_finder(name)
    if not (opened := opening(data)):
        return None
    try:
        is_own = _member_spans(data[: opened.end(1)] + b"]}").get(name) == (opened.start(1), opened.end(1) + 1)
        found: list[Raw] = decode(data).elements if is_own else []
    except (ValueError, RecursionError, InvalidJson):
        return None
    if not found:
        return None
    check_length(len(found))
    comma = _past_comma(data, opened.end() + len(found[0]))[0]  # type: ignore[index]
    if not (b"," in comma and data.startswith(comma.join(found), opened.end())):
        return None
    sizes = list(map(len, found))
    starts = list(accumulate(map(add, sizes[:-1], repeat(len(comma))), initial=opened.end()))
    return found, starts, list(map(add, starts, sizes))


@cache
def _array_finder(name: str) -> tuple[Callable[[bytes], re.Match[bytes] | None], Callable[[bytes], Any]]:
    holder = defstruct("Holder", [("elements", list[Raw])], rename={"elements": name})
    return re.compile(rb"%b\s*:\s*(\[)\s*" % re.escape(encode(name))).search, Decoder(holder).decode


def elements(data: bytes) -> list[bytes]:
    _, starts, ends = split(data)
    return [data[start:end] for start, end in zip(starts, ends, strict=True)]


def members(data: bytes) -> dict[str, bytes]:
    """Empty for anything but an object."""
    if not data.startswith(b"{"):
        return {}
    return {name: data[start:end] for name, (start, end) in member_spans(data).items()}


def array(items: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def with_members(data: bytes, changes: Mapping[str, bytes], spans: Mapping[str, Span] | None = None) -> bytes:
    """The object with these members replaced in place, or added at its end."""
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
