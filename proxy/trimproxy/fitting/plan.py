"""The second step: decides what is kept of a prompt, and how much room is left for blocks."""

from bisect import bisect_left
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.fitting.budget import Budget
from trimproxy.fitting.contents import PromptContents
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.reserves import limits_for
from trimproxy.fitting.sizer import RememberedCut
from trimproxy.policy.schema import ModelPolicy
from trimproxy.trimming.cut import Cut, Limits
from trimproxy.trimming.cutter import cut_at
from trimproxy.trimming.schedule import Period, first_period, foreseen_start, latest_cut
from trimproxy.trimming.shares import coarse_room
from trimproxy.trimming.survey import Survey
from trimproxy.trimming.turns import earliest_for_messages, earliest_for_turns

UNLIMITED = 1 << 50


class Allowances(NamedTuple):
    record: int  # This is for the summary or the extract.
    recall: int


class Plan:
    """`standing` is text that the proxy adds whether or not anything is dropped."""

    def __init__(self, prompt: Prompt, rules: ModelPolicy, budget: Budget, standing: str = "") -> None:
        self.prompt, self.rules, self.budget, self._standing = prompt, rules, budget, standing
        history, limit = prompt.history, budget.ours
        taken = prompt.overhead.tokens + history.head_tokens
        taken += prompt.counter.text(standing) + prompt.joining_tokens() if standing else 0
        self._room = (UNLIMITED if limit is None else limit) - taken
        self._earliest = max(
            earliest_for_turns(history, rules.max_turns, rules.keep_turns),
            earliest_for_messages(history, budget.most_messages),
        )
        self._period: Period | None = None  # A stepped cut stands for a period. Any other is made for one request.

        whole = history.tokens - history.head_tokens
        is_whole = whole + prompt.reminders.live <= self._room and self._earliest == history.head
        self.cut = Cut(history.head, whole) if is_whole or history.head == len(history) else self._cut()
        self.fits = self.cut.tokens + prompt.reminders.live <= self._room
        self.dropped = self.cut.dropped(history.head)
        self.trims = bool(self.dropped or self.cut.shortened or self.cut.tokens < whole)

    @cached_property
    def limits(self) -> Limits:
        # Room is kept for the largest reminder, since keeping it for the present one would move the cut.
        return limits_for(self.prompt, self.rules, self.budget, self._room - self.prompt.reminders.largest)

    def allowances(self) -> Allowances:
        """Returns the reserves, less what the messages that cannot be dropped have taken of them."""
        spare = max(0, self.limits.room - self.cut.tokens)
        record = min(self.cut.record, spare)
        return Allowances(record, min(self.limits.recall, spare - record))

    def next_start(self) -> int | None:
        """Says where the next cut will start, if that cut is near and can be foreseen."""
        history, rules = self.prompt.history, self.rules
        start = earliest_for_turns(history, rules.max_turns, rules.keep_turns, turns_ahead=1)
        if self.limits.step and (self._period or not self.trims):
            period = self._period or first_period(history, self.limits)
            if history.tokens_from(period.point) > period.free // 2:
                start = max(start, foreseen_start(self._survey, period, len(history)) or 0)
        return start if start > self.cut.start else None

    def first_fresh(self) -> int:
        """Returns the place from which the model wrote its steps with the same messages ahead of them as now."""
        return self._first_fresh

    @cached_property
    def _first_fresh(self) -> int:
        history = self.prompt.history
        if self._period and self._earliest == history.head:
            # A cut's period can begin a little before the history first outgrew the room, and was first trimmed.
            first_trimmed = Period(history.head, self._room).next_point(history)
            return max(self._period.point, first_trimmed or 0)

        def is_fresh(step: int) -> bool:
            then = Plan(self.prompt.until(step), self.rules, self.budget, self._standing).cut
            return then == replace(self.cut, tokens=then.tokens)

        steps = [answer.start for answer in history.answers() if answer.start > self.cut.start]
        return [*steps, len(history)][bisect_left(steps, True, key=is_fresh)]

    @cached_property
    def _survey(self) -> Survey:
        is_stepped = bool(self.limits.step) and self._earliest == self.prompt.history.head
        contents = PromptContents(self.prompt, is_stepped=is_stepped)
        return Survey(self.prompt.history, contents, self.limits, self._earliest)

    def _cut(self) -> Cut:
        history, limits, end = self.prompt.history, self.limits, len(self.prompt.history)
        if not limits.step or self._earliest > history.head:
            cut = cut_at(self._survey, end, self._earliest, 0)
            if not limits.step or (cut.start == self._earliest and not cut.shortened):
                return cut
        period, cut = self._stepped_cut()
        cut = replace(cut, tokens=cut.tokens + history.tokens_from(period.point))
        if period.point < end and (cut.tokens + cut.record > limits.room or self._splits_link(cut)):
            # Sizes alone could not foresee this, so a cut is made out of turn.
            period, cut = Period(end, 0), cut_at(self._survey, end, self._earliest, limits.step)
        self._period = period
        return cut

    def _stepped_cut(self) -> tuple[Period, Cut]:
        """Remembers each conversation's latest cut. That only saves time: the walk would find the same one."""
        prompt, cache = self.prompt, self.prompt.sizer.caches.cuts
        limits = replace(self.limits, room=coarse_room(self.limits))
        key: Hashable = prompt.sizer.key(0), prompt.conversation, prompt.history.head, self._earliest, limits
        known = None
        if (remembered := cache.get(key)) and remembered.digest == prompt.digest_until(remembered.period.point):
            if remembered.period.stands_for(prompt.history):
                return remembered.period, remembered.cut
            known = remembered.period if self._earliest == prompt.history.head else None
        period, cut = latest_cut(self._survey, self._earliest, known)
        # A cut that frees nothing may have used all the room, and links go by ids, which rows do not hold.
        if period.free and not self._survey.links:
            size = 1000 + 200 * (len(cut.quotes) + len(cut.carried) + len(cut.shortened))
            cache.put(key, RememberedCut(prompt.digest_until(period.point), period, cut), size)
        return period, cut

    def _splits_link(self, cut: Cut) -> bool:
        if not self.prompt.table.with_trait():
            return False
        return any(link.places[-1] >= cut.start and not cut.holds(link.places[0]) for link in self._survey.links)
