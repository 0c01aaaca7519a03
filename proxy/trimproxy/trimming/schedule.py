"""When cuts are made. A cut stands until the history has used up the room that it freed.

No state is kept between requests. The history's earlier points are walked again, and a cut depends only on the
messages ahead of its point, so every worker finds the same one. The walk needs only sizes; just the last cut is made.
"""

from bisect import bisect_right
from typing import NamedTuple

from trimproxy.trimming.cut import Cut, Limits
from trimproxy.trimming.cutter import cut_at
from trimproxy.trimming.history import History
from trimproxy.trimming.shares import coarse_room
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
    return Period(history.head, coarse_room(limits) + limits.recall)


def latest_cut(survey: Survey, earliest: int, known: Period | None = None) -> tuple[Period, Cut]:
    """Finds the period that the history ends in, and makes its cut. `known` is an earlier period, to walk on from."""
    history, step = survey.billed, survey.limits.step
    previous = period = known or first_period(history, survey.limits)
    while (point := period.next_point(history)) is not None:
        previous, period = period, Period(point, survey.freed_at(point))
    if period.point <= earliest:  # A limit on turns or messages has moved past that cut.
        point = history.point_from(earliest + 1)
        period = Period(point, survey.freed_at(point, earliest))
    if survey.limits.is_summarised and previous != period:
        earliest = max(earliest, foreseen_start(survey, previous, period.point - 1) or 0)
    return period, cut_at(survey, period.point, earliest, step)


def foreseen_start(survey: Survey, period: Period, end: int) -> int | None:
    """Once the period is nearly over, says where the next cut will start, so that its summary can be written ahead.

    The next cut then keeps to this, though it might have kept a little more. Its tail has to hold all that is said
    meanwhile, so a short tail gets shorter notice, or none.
    """
    history = survey.billed
    notice = min(int(NOTICE * survey.room), period.free // 2)
    while notice > 0:
        point = period._replace(free=period.free - notice).next_point(history)
        if point is None or point > end:
            break
        still_free = period.free - history.tokens_in(period.point, point, point)
        last_turn = history.tokens_in(history.last_step(history.head, point) or history.head, point, point)
        to_come = still_free + max(int(OVERSHOOT * survey.room), last_turn)
        cut = cut_at(survey, point, history.head, survey.limits.step, to_come)
        excess = cut.tokens + cut.record + to_come + survey.freed_at(point) - survey.room
        if excess <= 0:
            return cut.start
        notice = min(notice, still_free) - excess
    return None
