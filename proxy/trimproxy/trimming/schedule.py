"""When cuts are made. A cut stands until the history has used up the room that it freed.

No state is kept between requests. The history's earlier points are walked again, and a cut depends only on the
messages ahead of its point, so every worker finds the same one. The walk needs only sizes; just the last cut is made.
"""

from bisect import bisect_right
from typing import NamedTuple

from trimproxy.trimming.claims import cut_at, freed_at
from trimproxy.trimming.cut import Cut, Limits
from trimproxy.trimming.history import History
from trimproxy.trimming.survey import Survey

NOTICE = 1 / 5  # The next cut is foreseen once no more than this share of the room is free.
OVERSHOOT = 1 / 16  # The request that brings the cut is expected to exceed the room by this share, or by one turn.


class Period(NamedTuple):
    """The requests that share a cut. The first period has none."""

    point: int
    free: int

    def stands_for(self, history: History) -> bool:
        """Says whether the history has yet to outgrow this period. As a rule, its newest sizes are enough to tell."""
        return sum(history.sizes[self.point :]) <= self.free or self.next_point(history) is None

    def next_point(self, history: History) -> int | None:
        """Returns the first point at which the history has outgrown this period, if it has."""
        line, totals, lapsed = history.totals[self.point] + self.free, history.totals, 0
        while totals[-1] > line + lapsed:
            point = history.point_from(bisect_right(totals, line + lapsed, self.point + 1))
            # Reasoning that has lapsed on the way gives its room back.
            if totals[point] <= line + (lapsed := history.lapsed(self.point, point, point)):
                continue
            return point
        return None


def first_period(history: History, limits: Limits) -> Period:
    return Period(history.head, limits.room)


def periods(survey: Survey, known: Period | None = None) -> list[Period]:
    """Lists the history's periods, from the first or from an earlier one that is `known`."""
    found = [known or first_period(survey.billed, survey.limits)]
    while (point := found[-1].next_point(survey.billed)) is not None:
        found.append(Period(point, freed_at(survey, point)))
    return found


def latest_cut(survey: Survey, earliest: int, known: Period | None = None) -> tuple[Period, Cut]:
    """Finds the period that the history ends in, and makes its cut."""
    history, limits = survey.billed, survey.limits
    *earlier, period = periods(survey, known)
    previous = earlier[-1] if earlier else period
    if period.point <= earliest:  # A limit on turns or messages has moved past that cut.
        point = history.point_from(earliest + 1)
        period = Period(point, freed_at(survey, point, earliest))
    if limits.summary and previous != period:
        earliest = max(earliest, foreseen_start(survey, previous, period.point - 1) or 0)
    return period, cut_at(survey, period.point, earliest, limits)


def foreseen_start(survey: Survey, period: Period, end: int) -> int | None:
    """Once the period is nearly over, says where the next cut will start, so that its summary can be written ahead.

    The next cut then keeps to this, though it might have kept a little more. Its tail has to hold all that is said
    meanwhile, so a short tail gets shorter notice, or none.
    """
    history, room = survey.billed, survey.limits.room - survey.limits.recall
    notice = min(int(NOTICE * room), period.free // 2)
    while notice > 0:
        point = period._replace(free=period.free - notice).next_point(history)
        if point is None or point > end:
            break
        still_free = period.free - history.tokens_in(period.point, point, point)
        last_turn = history.tokens_in(history.last_step(history.head, point) or history.head, point, point)
        to_come = still_free + max(int(OVERSHOOT * room), last_turn)
        cut = cut_at(survey, point, history.head, survey.limits, to_come)
        excess = cut.tokens + cut.summary + to_come + freed_at(survey, point) - room
        if excess <= 0:
            return cut.start
        notice = min(notice, still_free) - excess
    return None


def earliest_for_turns(history: History, max_turns: int | None, keep_turns: int | None, turns_ahead: int = 0) -> int:
    """Returns where the tail may start at the earliest. Past `max_turns`, the history is cut back to `keep_turns`."""
    if max_turns is None:
        return history.head
    starts = history.turn_starts()
    excess = len(starts) + turns_ahead - max_turns
    if excess <= 0 or not starts:
        return history.head
    stride = max_turns - (keep_turns or max_turns) + 1
    return starts[min(_round_up(excess, stride), len(starts) - 1)]


def earliest_for_messages(history: History, most: int | None) -> int:
    """Past an upstream's limit on messages, the history is cut back by half of that limit."""
    if most is None or len(history) <= most:
        return history.head
    for_carried = max(2, most // 8)
    excess = len(history) - most + history.head + for_carried
    return min(history.unit_from(_round_up(excess, max(1, most // 2))), history.unit_of(len(history) - 1))


def _round_up(number: int, stride: int) -> int:
    return -(-number // stride) * stride
