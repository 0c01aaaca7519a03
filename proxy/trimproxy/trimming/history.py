"""A history as one kind and one size for each message. A span is given by its `start` and its `end`, as in a slice."""

import copy
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, compress
from operator import sub


class Words(IntEnum):
    """How much a user message says of its own, leaving out what the client or a tool put there."""

    NONE = 0
    FEW = 1  # "Yes, go ahead" continues the request before it.
    REQUEST = 2


_SPOKEN = str.maketrans("uvwM", "UUUU")
_IS_ASSISTANT = bytes(letter in b"Aa" for letter in range(256))
_SYSTEMS = re.compile("S")
# A client asks the model ahead of a step, and again after results. It may also have asked between two user messages.
_NEXT_POINT = re.compile("[Au]|(?<=[US])U|(?<=[RM])a").search
_OPENER = re.compile("U[uS]*+")
_LONG_OPENER = re.compile("U[uS]++")
_ANSWER = re.compile("Aa*+")
_REST_OF_STEP = re.compile("[aRM]*+")


class History:
    """`fleeting` is the part of each size that is billed only until the user speaks again. It may be empty."""

    _lapses_at_once = False

    def __init__(self, kinds: str, sizes: list[int], fleeting: list[int], words: bytes, compaction: int = -1) -> None:
        self.systems = self.head = len(kinds) - len(kinds.lstrip("S"))
        if compaction >= 0:  # The provider neither reads nor bills what it has compacted.
            sizes = sizes[: self.head] + [0] * (compaction - self.head) + sizes[compaction:]
            fleeting = fleeting and [0] * compaction + fleeting[compaction:]
            self.head = _end_of(_REST_OF_STEP, kinds, compaction + 1)
        self._compaction = compaction
        self._kinds, self._fleeting, self._words = kinds, fleeting, words
        self.sizes: Sequence[int] = sizes
        lapsed = fleeting[: self.last_spoken(0, len(kinds)) or 0] if fleeting else []
        self.billed: Sequence[int] = [*map(sub, sizes, lapsed), *sizes[len(lapsed) :]] if lapsed else sizes
        self.tokens, self.head_tokens = sum(self.billed), sum(self.billed[: self.head])

    def __len__(self) -> int:
        return len(self._kinds)

    # Sizes.

    @cached_property
    def totals(self) -> Sequence[int]:
        """The running total ahead of each message. Later messages never change it."""
        return [0, *accumulate(self.sizes)]

    @cached_property
    def _fleeting_totals(self) -> list[int]:
        return [0, *accumulate(self._fleeting)]

    def lapsed(self, start: int, end: int, point: int) -> int:
        """Returns the tokens of this span that a request which ends at `point` is no longer billed for."""
        if not self._fleeting:
            return 0
        lasts_from = self.unit_of(point - 1) if self._lapses_at_once else self.last_spoken(start, point) or 0
        return self._fleeting_totals[max(start, min(end, lasts_from))] - self._fleeting_totals[start]

    def tokens_in(self, start: int, end: int, point: int) -> int:
        """Returns what this span costs in a request that ends at `point`."""
        tokens = self.totals[end] - self.totals[start]
        return tokens - self.lapsed(start, end, point) if self._fleeting else tokens

    def size_of(self, places: Iterable[int]) -> int:
        """Adds up the whole sizes of these messages, with no reasoning lapsed."""
        return sum(map(self.sizes.__getitem__, places))

    def tokens_from(self, start: int) -> int:
        """Returns what the messages from this place on cost in the newest request."""
        return sum(self.billed[start:])

    # Single messages.

    def is_system(self, at: int) -> bool:
        return self._kinds[at] == "S"

    def is_user(self, at: int) -> bool:
        """Says whether the message is the user's and holds no tool result."""
        return self._kinds[at] in "Uuvw"

    def is_assistant(self, at: int) -> bool:
        return self._kinds[at] in "Aa"

    def starts_turn(self, at: int) -> bool:
        return self._kinds.startswith("U", at)

    def may_lead(self, at: int) -> bool:
        """Says whether a valid history can begin with this message."""
        return self._kinds[at] in "Uuv"

    def has_results(self, start: int, end: int) -> bool:
        return self._kinds.find("R", start, end) >= 0 or self._kinds.find("M", start, end) >= 0

    def makes_calls(self, at: int, point: int) -> bool:
        """Says whether this is the assistant's and results follow it, even in the form of a user message."""
        if not self.is_assistant(at):
            return False
        end = min(point, self.unit_from(at + 1))
        opener = self.opener(end, point) if end < point and self.is_user(end) else ()
        is_answered_by_client = bool(opener) and not any(self._words[place] for place in opener)
        return is_answered_by_client or self.has_results(at, end)

    # Searches. Each gives None where the span holds no such message.

    def last_step(self, start: int, end: int) -> int | None:
        return at if (at := self._kinds.rfind("A", start, end)) >= 0 else None

    def first_turn(self) -> int | None:
        return at if (at := self._kinds.find("U", self.head)) >= 0 else None

    def last_turn(self, start: int, end: int) -> int | None:
        return at if (at := self._kinds.rfind("U", start, end)) >= 0 else None

    def last_spoken(self, start: int, end: int) -> int | None:
        """Finds the last message that the user speaks in, even beside tool results."""
        return at if (at := self._spoken.rfind("U", start, end)) >= 0 else None

    def last_with(self, words: Words, start: int, end: int) -> int | None:
        return at if (at := self._words.rfind(words, start, end)) >= 0 else None

    def first_with(self, words: Words, start: int, end: int) -> int | None:
        return at if (at := self._words.find(words, start, end)) >= 0 else None

    @cached_property
    def _spoken(self) -> str:
        return self._kinds.translate(_SPOKEN)

    # Units and points.

    @cached_property
    def _units(self) -> str:
        """A step's start has the letter of a turn's here, so that one search finds the start of either unit."""
        return self._kinds.replace("A", "U")

    def unit_of(self, at: int) -> int:
        """Returns where the unit that holds this message starts."""
        return start if (start := self._units.rfind("U", self.head, at + 1)) >= 0 else self.head

    def unit_from(self, at: int) -> int:
        """Returns where the first unit from this place on starts, or the end of the history."""
        if at <= self.head:
            return self.head
        return start if (start := self._units.find("U", at)) >= 0 else len(self._kinds)

    def point_from(self, at: int) -> int:
        """Returns the first point from this place on. The end of the history is always one."""
        return point.start() if (point := _NEXT_POINT(self._kinds, at)) else len(self)

    def opener(self, turn: int, end: int) -> list[int]:
        """Lists the user messages that open this turn, as far as `end`."""
        if not self._kinds.startswith(("u", "S"), turn + 1, end):
            return [turn]
        return [at for at in range(turn, min(end, _end_of(_OPENER, self._kinds, turn))) if self._kinds[at] != "S"]

    def answer(self, step: int) -> range:
        """Returns the assistant's own messages at the start of this step."""
        return range(step, _end_of(_ANSWER, self._kinds, step))

    def open_step(self) -> int:
        """Returns where the step starts whose results the model has yet to see, or else the end of the history."""
        step = self._kinds.rfind("A")
        is_open = step >= 0 and self.has_results(step, len(self)) and "U" not in self._kinds[step:]
        return step if is_open or self._kinds.endswith(("A", "a")) else len(self)

    # Lists and counts.

    def with_words(self, start: int, end: int) -> list[int]:
        return list(compress(range(start, end), self._words[start:end]))

    def assistants(self, start: int, end: int) -> list[int]:
        return list(compress(range(start, end), self._kinds[start:end].encode().translate(_IS_ASSISTANT)))

    def later_systems(self) -> Iterator[int]:
        return map(re.Match.start, _SYSTEMS.finditer(self._kinds, self.head))

    def count_with_words(self, start: int, end: int) -> int:
        return end - start - self._words.count(Words.NONE, start, end)

    def turn_starts(self) -> list[int]:
        """Lists where turns start. In a history with no answer at all, each user message is a turn."""
        opens = "U" if "A" in self._kinds else "[Uu]"
        return [turn.start() for turn in re.compile(opens).finditer(self._kinds, self.head)]

    def answers(self) -> list[range]:
        """Returns the assistant's messages in each step, except a greeting that opens the history."""
        return [range(*answer.span()) for answer in _ANSWER.finditer(self._kinds, self.systems + 1)]

    def ends_with_answer(self) -> bool:
        return self._kinds.rstrip("S").endswith(("A", "a"))

    def has_input(self) -> bool:
        """Says whether any message is a user's or a tool's."""
        return bool(self._kinds.strip("SAa"))

    def with_reasoning_discarded(self, reasoning: list[int]) -> "History":
        """Returns the history as a new cut leaves it, with this reasoning free in all but the newest unit."""
        if not reasoning:
            return self
        history = copy.copy(self)
        history._fleeting, history._fleeting_totals = reasoning, [0, *accumulate(reasoning)]
        history._lapses_at_once = True
        return history

    def until(self, step: int) -> "History | None":
        """Returns the history as it was ahead of this step, or None if later messages may have changed its sizes.

        The two share their sizes, so that replaying a long history does not add them all up again for each request.
        """
        if self._fleeting or self._compaction >= 0:
            return None
        earlier, (sizes, totals) = History(self._kinds[:step], [], [], self._words[:step]), self._views
        earlier.sizes = earlier.billed = sizes[:step]
        earlier.totals, earlier.tokens, earlier.head_tokens = totals[: step + 1], totals[step], totals[earlier.head]
        return earlier

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        return memoryview(array("q", self.sizes)), memoryview(array("q", self.totals))

    def resized(self, sizes: dict[int, int]) -> "History":
        """Returns the history with these messages at other sizes."""
        resized = [sizes.get(at, size) for at, size in enumerate(self.sizes)]
        return History(self._kinds, resized, self._fleeting, self._words, self._compaction)

    def with_openers_split(self, should_split: Callable[[int, int], bool]) -> "History":
        """Returns a history in which each message of the chosen openers starts a turn of its own."""

        def split(opener: re.Match[str]) -> str:
            return opener[0].replace("u", "U") if should_split(*opener.span()) else opener[0]

        if (kinds := _LONG_OPENER.sub(split, self._kinds)) == self._kinds:
            return self
        return History(kinds, [*self.sizes], self._fleeting, self._words, self._compaction)


def _end_of(run: re.Pattern[str], kinds: str, start: int) -> int:
    return found.end() if (found := run.match(kinds, start)) else start
