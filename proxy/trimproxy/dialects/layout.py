"""Where a body's fields and messages lie.

A request mostly repeats the bytes of the one before, and hashing is several times faster than parsing. So a layout
is remembered under hashes of the body's beginnings, and the next body is parsed only from where it departs. Each of
those beginnings ends at a **checkpoint**.
"""

import secrets
from array import array
from bisect import bisect_right
from functools import partial
from itertools import pairwise, repeat
from typing import TypeAlias

from msgspec import Raw, Struct, field
from xxhash import xxh3_64_intdigest, xxh3_128, xxh3_128_digest

from trimproxy.cache import Cache
from trimproxy.dialects import raw

STRIDE = 1 << 14
FIRST_CHECKPOINTS = (
    1 << 11,
    1 << 12,
    1 << 13,
)  # These come before the first stride, so that short chats are remembered too.
SMALLEST_REMEMBERED = FIRST_CHECKPOINTS[0]
REWRITTEN_ITEMS = 4  # Clients move cache marks and reminders among this many of the last messages.
CACHE_BYTES = 8 << 20
ITEM_BYTES = 24
_SEED = secrets.randbits(64)

# An array takes a fifth of a list's memory, and is copied without touching each number.
Numbers: TypeAlias = "array[int]"
_numbers = partial(array, "Q")


class Layout(Struct):
    fields: dict[str, raw.Span]
    starts: Numbers = field(default_factory=_numbers)
    ends: Numbers = field(default_factory=_numbers)
    hashes: Numbers = field(default_factory=_numbers)


class _Known(Struct):
    items: Layout
    rest: bytes  # This is the hash of the body from the checkpoint to the end of its last item.


_NOTHING = Layout({})
_remembered: Cache[bytes, _Known] = Cache(CACHE_BYTES)


def hashes_of(items: list[bytes] | list[Raw]) -> Numbers:
    """Hashes each item, for in-memory caches only: the hashes differ from one process to the next."""
    return _numbers(list(map(xxh3_64_intdigest, items, repeat(_SEED))))


def hash_of(item: bytes) -> int:
    return xxh3_64_intdigest(item, _SEED)


def lay_out(body: bytes, list_field: str) -> Layout:
    """Finds the fields, and the items of `list_field` if it is an array. Raises a Refusal for a bad body."""
    if len(body) < SMALLEST_REMEMBERED:
        return _continue(body, list_field, _NOTHING, 0)
    prefixes = _Prefixes(body, list_field)
    layout = _continue(body, list_field, *(prefixes.known_items() or _new_items(body, list_field)))
    if layout.ends:
        prefixes.remember(layout)
    return layout


class _Prefixes:
    """The hashes of a body up to each of its checkpoints."""

    def __init__(self, body: bytes, list_field: str) -> None:
        self._body = view = memoryview(body)
        first = FIRST_CHECKPOINTS[: bisect_right(FIRST_CHECKPOINTS, len(body))]
        self._checkpoints = [0, *first, *range(STRIDE, len(body) + 1, STRIDE)]
        running = xxh3_128(list_field.encode(), _SEED)
        self._hashes = [b""]
        for start, end in pairwise(self._checkpoints):
            running.update(view[start:end])
            self._hashes.append(running.digest())

    def known_items(self) -> tuple[Layout, int] | None:
        """Finds the layout of an earlier body that began alike, and how many of its items lie in the shared part."""
        for number in range(len(self._checkpoints) - 1, 0, -1):
            if known := _remembered.get(self._hashes[number]):
                checkpoint, ends = self._checkpoints[number], known.items.ends
                if self._hash_of(checkpoint, ends[-1]) == known.rest:
                    return known.items, len(ends)
                return known.items, bisect_right(ends, checkpoint - 1)
        return None

    def remember(self, layout: Layout) -> None:
        items, ends = Layout({}, layout.starts, layout.ends, layout.hashes), layout.ends
        last_ends = ends[-1], ends[-REWRITTEN_ITEMS:][0]
        for number in {bisect_right(self._checkpoints, end) - 1 for end in last_ends} - {0}:
            known = _Known(items, self._hash_of(self._checkpoints[number], ends[-1]))
            _remembered.put(self._hashes[number], known, 700 + ITEM_BYTES * len(ends))

    def _hash_of(self, start: int, end: int) -> bytes:
        return xxh3_128_digest(self._body[start:end], _SEED)


def _new_items(body: bytes, list_field: str) -> tuple[Layout, int]:
    raw.check_values(body)
    items, starts, ends = raw.split_member(body, list_field) or ([], [], [])
    return Layout({}, _numbers(starts), _numbers(ends), hashes_of(items)), len(items)


def _continue(body: bytes, list_field: str, known: Layout, count: int) -> Layout:
    """Lays out a body whose first `count` items lie where they did in `known`.

    To skip them, it parses the body with one empty object in their place.
    """
    rest = b"%b{}%b" % (body[: known.starts[0]], body[known.ends[count - 1] :]) if count else body
    raw.check_values(rest)
    fields = raw.member_spans(rest)
    start, end = fields.get(list_field, (0, 0))
    if not rest.startswith(b"[", start):
        return Layout(fields)
    shift = len(body) - len(rest)
    items, starts, ends = raw.split(rest, start, end, shift)
    if not count:
        return Layout(fields, _numbers(starts), _numbers(ends), hashes_of(items))
    raw.check_length(count + len(items) - 1)

    def in_body(offset: int) -> int:
        return offset + shift if offset > start else offset

    return Layout(
        {name: (in_body(at), in_body(to)) for name, (at, to) in fields.items()},
        known.starts[:count] + _numbers(starts[1:]),
        known.ends[:count] + _numbers(ends[1:]),
        known.hashes[:count] + hashes_of(items[1:]),
    )
