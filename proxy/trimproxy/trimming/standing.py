"""Standing orders: the pins and the later system messages that are in force at a point."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from trimproxy.trimming.cut import Part, Pin
from trimproxy.trimming.history import History, Words


class Standing:
    """An order ends where a newer copy of it appears. A skill also ends at the user's next real request."""

    def __init__(self, history: History, pins: Iterable[Pin]) -> None:
        self._parts: list[Part] = []
        self._ends: list[int] = []
        latest: dict[bytes, int] = {}
        for part, key, is_skill in pins:
            if key in latest:
                self._ends[latest[key]] = min(self._ends[latest[key]], part.at)
            latest[key] = len(self._parts)
            self._parts.append(part)
            self._ends.append(_next_request(history, part.at) if is_skill else len(history))
        self._starts = [part.at for part in self._parts]
        self._started_tokens = [0, *accumulate(part.tokens for part in self._parts)]
        ended = sorted(zip(self._ends, [part.tokens for part in self._parts], strict=True))
        self._sorted_ends = [end for end, _ in ended]
        self._ended_tokens = [0, *accumulate(tokens for _, tokens in ended)]

    def tokens(self, point: int, before: int, paid: Iterable[int]) -> int:
        """Adds up the orders in force that lie ahead of `before`, except those in the messages at `paid`."""
        if not self._parts:
            return 0
        total = self._started_tokens[bisect_left(self._starts, point)]
        total -= self._ended_tokens[bisect_left(self._sorted_ends, point)]
        total -= sum([part.tokens for part in self.in_force(point, before, point)])
        for at in paid:
            total -= sum([part.tokens for part in self.in_force(point, at, at + 1) if not part.is_result])
        return total

    def in_force(self, point: int, start: int, end: int) -> Iterator[Part]:
        """Yields those that lie in this span, newest first."""
        for number in reversed(range(bisect_left(self._starts, start), bisect_left(self._starts, end))):
            if self._ends[number] >= point:
                yield self._parts[number]


def _next_request(history: History, at: int) -> int:
    """A request in the same unit as the skill is the one that the skill serves, so the search starts past it."""
    request = history.first_with(Words.REQUEST, history.unit_from(at + 1), len(history))
    return len(history) if request is None else request
