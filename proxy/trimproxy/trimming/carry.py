"""What is carried across a cut.

The user's latest message in the turn that is cut into is always carried. The rest yields, oldest first, where it
would crowd out the conversation: first later system messages and pins, then the opener and the first user message.
"""

from bisect import bisect_left
from collections.abc import Iterator
from heapq import merge
from itertools import chain

from trimproxy.trimming.history import SPOKEN, History, last_of
from trimproxy.trimming.ladder import rung_below

TASK_SHARE = 0.75
RULES_SHARE = 0.5  # of what the task leaves
MISSES = 8  # messages too large to carry, after which older ones are not tried


def carry(
    history: History, kinds: str, start: int, room: int, *, keep_first: bool, most: int | None = None
) -> dict[int, int]:
    """The size of each message that is carried, by place. Those that may yield keep the total within `most`."""
    head = history.head
    carried: dict[int, int] = {}
    if start <= head:
        return carried
    task = [first] if keep_first and (first := kinds.find("U", head, start)) >= 0 else []
    opener: Iterator[int] = iter(())
    if kinds[start] not in "Uuo":
        turn = max(head, kinds.rfind("U", head, start))
        if kinds[start] != "v" and (latest := last_of(SPOKEN, kinds, turn, start)) >= 0:
            carried[latest] = history.crossings[latest].carried
        opener = _newest_first("Uuo", kinds, turn, start)

    def take(places: Iterator[int], share: float) -> None:
        used = sum(carried.values())
        left, misses = int(share * rung_below(room - used)), 0
        if most is not None:
            left = min(left, most - used)
        for at in places:
            crossing = history.crossings[at]
            if (more := crossing.carried + crossing.quoted - carried.get(at, 0)) <= left:
                carried[at] = crossing.carried + crossing.quoted
                left -= more
            elif (misses := misses + 1) == MISSES:
                return

    take(chain(task, opener), TASK_SHARE)
    pins = history.pinned[: bisect_left(history.pinned, start)]
    if pins or kinds.find("S", head, start) >= 0:
        take(merge(_newest_first("S", kinds, head, start), reversed(pins), reverse=True), RULES_SHARE)
    return carried


def _newest_first(letters: str, kinds: str, start: int, end: int) -> Iterator[int]:
    while (end := last_of(letters, kinds, start, end)) >= 0:
        yield end
