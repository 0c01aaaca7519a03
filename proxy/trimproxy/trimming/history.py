"""A history as one letter and one size for each message, so that searching it takes no Python loop.

S  system                               A  starts a step
U  starts an opener                     a  continues a step
u  continues an opener                  R  tool results
v  the user, after tool results         M  tool results and the user's own words, in one message
w  the user, ahead of tool results      o  like u, in an opener that is too large to keep whole
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from operator import sub
from typing import Protocol

USERS = "Uuvwo"
SPOKEN = USERS + "M"

_UNUSUAL_USERS = re.compile("(?<=[RM])S*+U[US]*+|U(?=[USRM])[US]*+")


def mark_users(kinds: str) -> str:
    """Tells apart the user messages, which all come as U."""
    is_usual = kinds.count("U") == kinds.count("UA") + kinds.endswith("U") and "RU" not in kinds and "MU" not in kinds
    if is_usual and "SU" not in kinds.lstrip("S"):
        return kinds

    def mark(run: re.Match[str]) -> str:
        if kinds.startswith(("R", "M"), run.end()):
            return run[0].replace("U", "w")
        if kinds.endswith(("R", "M"), 0, run.start()):
            return run[0].replace("U", "v")
        return "U" + run[0][1:].replace("U", "u")

    return _UNUSUAL_USERS.sub(mark, kinds)


def last_of(letters: str, kinds: str, start: int, end: int) -> int:
    """-1 if there is none."""
    found = -1
    for letter in letters:
        if (at := kinds.rfind(letter, start, end)) >= 0:
            found = start = at
    return found


class Crossing(Protocol):
    """The sizes in which a message can cross a cut."""

    @property
    def carried(self) -> int:
        """As a message."""

    @property
    def quoted(self) -> int:
        """What more a pin on it brings."""


class Crossings(Protocol):
    def __getitem__(self, at: int, /) -> Crossing: ...


class History:
    """`fleeting` is the part of each size that is billed only until the user speaks again; it may be empty."""

    def __init__(
        self,
        kinds: str,
        head: int,
        sizes: list[int],
        fleeting: list[int],
        pinned: Sequence[int],
        crossings: Crossings,
    ) -> None:
        self.kinds, self.head, self.sizes, self.pinned, self.crossings = kinds, head, sizes, pinned, crossings
        self._fleeting = fleeting
        self.systems = len(kinds) - len(kinds.lstrip("S"))
        spent = fleeting[: max(0, last_of(SPOKEN, kinds, 0, len(kinds)))] if fleeting else []
        self.billed = [*map(sub, sizes, spent), *sizes[len(spent) :]] if spent else sizes
        self.tokens, self.head_tokens = sum(self.billed), sum(self.billed[:head])

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def grid(self) -> list[int]:
        """The running total ahead of each message, which later messages never change."""
        return [0, *accumulate(self.sizes)]

    @cached_property
    def bill(self) -> list[int]:
        return self.grid if self.billed is self.sizes else [0, *accumulate(self.billed)]

    def until(self, end: int) -> "History":
        """As it was when it had this many messages."""
        pinned = self.pinned[: bisect_left(self.pinned, end)]
        return History(
            self.kinds[:end], min(self.head, end), self.sizes[:end], self._fleeting[:end], pinned, self.crossings
        )

    def opens_with_user(self) -> bool:
        return self.kinds.startswith("U", self.head)

    def has_results(self, start: int, end: int) -> bool:
        return last_of("RM", self.kinds, start, end) >= 0

    def last_step(self, start: int, end: int) -> int | None:
        """Returns where the last step that starts in this span starts."""
        return step if (step := self.kinds.rfind("A", start, end)) >= 0 else None

    def answers(self) -> list[range]:
        """Returns the assistant's messages in each step, except a greeting that opens the history."""
        return [range(*step.span()) for step in re.compile("Aa*").finditer(self.kinds, self.systems + 1)]

    def ends_with_answer(self) -> bool:
        return self.kinds.rstrip("S").endswith(("A", "a"))

    def has_input(self) -> bool:
        """Says whether any message is a user's or a tool's."""
        return bool(self.kinds.strip("SAa"))

    def open_step(self) -> int:
        """Where the step starts whose results the model has yet to see; the end, if there is none."""
        step = self.kinds.rfind("A")
        is_open = step >= 0 and last_of("RM", self.kinds, step, len(self)) > 0 and "U" not in self.kinds[step:]
        return step if is_open or self.kinds.endswith(("A", "a")) else len(self)

    def turn_starts(self) -> list[int]:
        opens = "U" if "A" in self.kinds else "[Uu]"
        return [turn.start() for turn in re.compile(opens).finditer(self.kinds, self.head)]
