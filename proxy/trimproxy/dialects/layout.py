"""Where a body's fields and messages lie.

A request mostly repeats the bytes of the one before, and hashing is several times faster than parsing. So a layout
is remembered under hashes of the body's beginnings, and the next body is parsed only from where it departs.
"""

import secrets
from array import array
from bisect import bisect_right
from functools import partial
from itertools import repeat
from typing import TypeAlias

from msgspec import Raw, Struct, field
from xxhash import xxh3_64_intdigest, xxh3_128

from trimproxy.cache import Cache
from trimproxy.dialects import raw

STRIDE = 1 << 13
SMALLEST_REMEMBERED = 2 * STRIDE
REWRITTEN_ITEMS = 4  # clients move cache markers and reminders among the last few messages
CACHE_BYTES = 8 << 20
ITEM_BYTES = 24
_SEED = secrets.randbits(64)

Numbers: TypeAlias = "array[int]"  # a fifth of a list's memory, and copied without touching each number
_numbers = partial(array, "Q")


class Layout(Struct):
    fields: dict[str, raw.Span]
    starts: Numbers = field(default_factory=_numbers)
    ends: Numbers = field(default_factory=_numbers)
    hashes: Numbers = field(default_factory=_numbers)


_NOTHING = Layout({})
_remembered: Cache[bytes, Layout] = Cache(CACHE_BYTES)


def hashes_of(items: list[bytes] | list[Raw]) -> Numbers:
    """For in-memory caches only: they differ from one process to the next."""
    return _numbers(list(map(xxh3_64_intdigest, items, repeat(_SEED))))


def lay_out(body: bytes, list_field: str) -> Layout:
    """Has no items unless `list_field` holds an array. Raises a Refusal unless the body is a JSON object."""
    if len(body) < SMALLEST_REMEMBERED:
        return _continue(body, list_field, _NOTHING, 0)
    marks = _marks(body, list_field)
    layout = _continue(body, list_field, *(_known_items(marks) or _first_items(body, list_field)))
    if layout.ends:
        items = Layout({}, layout.starts, layout.ends, layout.hashes)
        for strides in {layout.ends[-1] // STRIDE, layout.ends[-REWRITTEN_ITEMS:][0] // STRIDE} - {0}:
            _remembered.put(marks[strides - 1], items, 600 + ITEM_BYTES * len(items.ends))
    return layout


def _marks(body: bytes, list_field: str) -> list[bytes]:
    """The hash of the first stride, of the first two, and so on."""
    running, view, marks = xxh3_128(list_field.encode(), _SEED), memoryview(body), []
    for end in range(STRIDE, len(body) + 1, STRIDE):
        running.update(view[end - STRIDE : end])
        marks.append(running.digest())
    return marks


def _known_items(marks: list[bytes]) -> tuple[Layout, int] | None:
    for strides in range(len(marks), 0, -1):
        if known := _remembered.get(marks[strides - 1]):
            return known, bisect_right(known.ends, strides * STRIDE - 1)
    return None


def _first_items(body: bytes, list_field: str) -> tuple[Layout, int]:
    split = raw.even_array(body, list_field)
    return (_listed({}, *split), len(split[0])) if split else (_NOTHING, 0)


def _listed(fields: dict[str, raw.Span], items: list[Raw], starts: list[int], ends: list[int]) -> Layout:
    return Layout(fields, _numbers(starts), _numbers(ends), hashes_of(items))


def _continue(body: bytes, list_field: str, known: Layout, count: int) -> Layout:
    """Parses the body with one empty object in place of the first `count` items."""
    rest = b"%b{}%b" % (body[: known.starts[0]], body[known.ends[count - 1] :]) if count else body
    fields = raw.member_spans(rest)
    start, end = fields.get(list_field, (0, 0))
    if not rest.startswith(b"[", start):
        return Layout(fields)
    shift = len(body) - len(rest)
    items, starts, ends = raw.split(rest[start:end], start + shift)
    raw.check_length(count + len(items) - bool(count))
    if not count:
        return _listed(fields, items, starts, ends)
    return Layout(
        {name: (at + shift * (at > start), to + shift * (to > start)) for name, (at, to) in fields.items()},
        known.starts[:count] + _numbers(starts[1:]),
        known.ends[:count] + _numbers(ends[1:]),
        known.hashes[:count] + hashes_of(items[1:]),
    )
