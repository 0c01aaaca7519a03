"""The stepped cut.

A grid lies over the history's running total. A **station** is the first unit past a line, or a unit that is longer
than the spacing. The cut is the first station from which the rest fits, so it stays put until the window is full again.

A step that cannot fit beside what it carries has its tool results shortened. How far depends on that step alone,
so it reads the same in every later request.
"""

import re
from bisect import bisect_left
from collections.abc import Callable

from msgspec import Struct

from trimproxy.trimming.carry import carry
from trimproxy.trimming.history import USERS, History, last_of
from trimproxy.trimming.ladder import rung_below

# Given a message's place and a size to aim for: the size that it has with its results shortened.
Shorten = Callable[[int, int], int]

_STARTS = "AUo"
_next_start = re.compile(f"[{_STARTS}]").search
_LONG_OPENERS = re.compile("U[uS]++")


class Limits(Struct, frozen=True):
    room: int
    step: float = 0
    max_turns: int | None = None
    keep_turns: int | None = None
    keep_first: bool = False


class Cut(Struct, frozen=True):
    start: int
    tokens: int  # of all that is sent but the head
    carried: tuple[int, ...] = ()
    quoted: tuple[int, ...] = ()  # those of the carried whose pinned part crosses too
    shortened: dict[int, int] = {}  # the size that was aimed for, by place

    def dropped(self, history: History) -> int:
        return self.start - history.head - len(self.carried)


def first_turn_kept(history: History, limits: Limits, turns_ahead: int = 0) -> int:
    """Past `max_turns` the history is cut back to `keep_turns`, and grows again."""
    if limits.max_turns is None:
        return history.head
    starts = history.turn_starts()
    excess = len(starts) + turns_ahead - limits.max_turns
    if excess <= 0 or not starts:
        return history.head
    stride = limits.max_turns - (limits.keep_turns or limits.max_turns) + 1
    return starts[min(-(-excess // stride) * stride, len(starts) - 1)]


def cut(history: History, limits: Limits, shorten: Shorten, *, tokens_ahead: int = 0, turns_ahead: int = 0) -> Cut:
    """Its tokens exceed the room only if nothing more may go. The last two arguments ask about a later request."""
    return _Cutter(history, limits, shorten, first_turn_kept(history, limits, turns_ahead), tokens_ahead).cut()


class _Cutter:
    def __init__(self, history: History, limits: Limits, shorten: Shorten, first: int, tokens_ahead: int) -> None:
        self._history, self._limits, self._shorten, self._first = history, limits, shorten, first
        self._room, self._end = limits.room, len(history)
        self._total = history.bill[-1] + tokens_ahead
        self._kinds = _LONG_OPENERS.sub(self._loosen, history.kinds) if "u" in history.kinds else history.kinds
        self._aims: dict[int, int] = {}
        self._saved: dict[int, int] = {}
        self._carries: dict[int, dict[int, int]] = {}

    def cut(self) -> Cut:
        while (start := self._earliest()) > self._first:
            blocking = self._unit_of(start - 1)
            if not self._shorten_step(blocking, self._room - self._carried_tokens(blocking)):
                break
        if start == self._end > self._first:
            return self._floor()
        if start > self._first and self._fits(station := self._station(start)):
            start = station
        return self._at(start, self._carry(start))

    def _loosen(self, opener: re.Match[str]) -> str:
        grid = self._history.grid
        return opener[0].replace("u", "o") if grid[opener.end()] - grid[opener.start()] > self._room else opener[0]

    def _unit_of(self, at: int) -> int:
        return max(self._first, last_of(_STARTS, self._kinds, self._first, at + 1))

    def _unit_from(self, at: int) -> int:
        """The end, if no unit starts here or later."""
        if at <= self._first:
            return self._first
        start = _next_start(self._kinds, at)
        return start.start() if start else self._end

    def _carry(self, start: int, most: int | None = None) -> dict[int, int]:
        if most is None and start in self._carries:
            return self._carries[start]
        carried = carry(self._history, self._kinds, start, self._room, keep_first=self._limits.keep_first, most=most)
        return carried if most is not None else self._carries.setdefault(start, carried)

    def _carried_tokens(self, start: int, most: int | None = None) -> int:
        return sum(self._carry(start, most).values())

    def _tail(self, start: int) -> int:
        saved = sum([tokens for at, tokens in self._saved.items() if at >= start]) if self._saved else 0
        return self._total - self._history.bill[start] - saved

    def _fits(self, start: int) -> bool:
        return self._tail(start) + self._carried_tokens(start) <= self._room

    def _earliest(self) -> int:
        """The first unit from which the rest fits, or else the end."""

        def is_late_enough(at: int) -> bool:
            start = self._unit_from(at)
            return start == self._end or self._fits(start)

        low = bisect_left(range(self._end), -self._room, self._first, key=lambda at: -self._tail(at))
        reach = 0  # it is usually near, so look there first
        while not is_late_enough(low + reach):
            low, reach = low + reach + 1, 2 * reach + 1
        return self._unit_from(bisect_left(range(low + reach), True, low, key=is_late_enough))

    def _station(self, start: int) -> int:
        step, grid = self._limits.step, self._history.grid
        spacing = float(rung_below(step * self._room))
        while spacing >= 1 and spacing > (1 + step) / 2 * (self._room - self._carried_tokens(start)):
            spacing /= 2
        if spacing < 1:
            return start
        origin = grid[self._history.head]
        line = origin + ((grid[self._unit_of(start - 1)] - origin) // spacing + 1) * spacing
        past = self._unit_from(max(start, bisect_left(grid, line)))
        across = self._unit_of(past - 1)
        if across >= start and grid[past] - grid[across] >= spacing:
            return across
        return past if past < self._end else start

    def _shorten_step(self, start: int, space: int) -> bool:
        """Whether it was too large for this space, and now fits."""
        end, sizes = self._unit_from(start + 1), self._history.sizes
        size = self._history.grid[end] - self._history.grid[start]
        if size <= space:
            return False
        results = sorted([at for at in range(start, end) if self._kinds[at] in "RM"], key=sizes.__getitem__)
        fixed = size - sum([sizes[at] for at in results])
        if not results or fixed >= space or any(at in self._aims for at in results):
            return False
        half = rung_below(space / 2)
        left = half - fixed if 2 * fixed < half else rung_below((space - fixed) / 2)
        aims, saved = {}, {}
        for done, at in enumerate(results):  # the small ones stay whole, and the rest share what is left
            aim, kept = max(0, left) // (len(results) - done), sizes[at]
            if kept > aim and (shorter := self._shorten(at, aim)) < kept:
                aims[at], saved[at], kept = aim, kept - shorter, shorter
            left -= kept
        if size - sum(saved.values()) > space:
            return False
        self._aims |= aims
        self._saved |= saved
        return True

    def _floor(self) -> Cut:
        """Even the newest unit does not fit beside all that it would carry, so that yields."""
        start = self._unit_of(self._end - 1)
        self._shorten_step(start, self._room - self._carried_tokens(start, 0))
        if self._tail(start) + self._carried_tokens(start, 0) > self._room:
            newest = last_of(USERS, self._kinds, start, self._end)
            start = newest if newest > start and self._kinds[newest] != "w" else start
        return self._at(start, self._carry(start, self._room - self._tail(start)))

    def _at(self, start: int, carried: dict[int, int]) -> Cut:
        tokens, places = self._tail(start) + sum(carried.values()), sorted(carried)
        while places and places[-1] == start - 1 and self._kinds[start - 1] in USERS:
            start = places.pop()  # so that equal cuts read equal
        quoted = tuple(at for at in places if carried[at] > self._history.crossings[at].carried)
        return Cut(start, tokens, tuple(places), quoted, {at: aim for at, aim in self._aims.items() if at >= start})
