"""The second step: decides what is kept of a prompt, and how much room is left for blocks."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.fitting.block import Block
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.contents import PromptContents
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.reserves import limits_for
from trimproxy.fitting.shortening import aims_to_fit, shortened
from trimproxy.fitting.sizer import ForeseenCut, RememberedCut
from trimproxy.policy.schema import ModelPolicy
from trimproxy.trimming.claims import cut_at
from trimproxy.trimming.cut import Cut, Limits
from trimproxy.trimming.schedule import (
    Period,
    earliest_for_messages,
    earliest_for_turns,
    first_period,
    foreseen_start,
    latest_cut,
)
from trimproxy.trimming.survey import Survey

UNLIMITED = 1 << 50


class Allowances(NamedTuple):
    summary: int
    recall: int


class Plan:
    """`facts` go into a request whether or not anything is dropped. The plan makes room for them if it can."""

    def __init__(self, prompt: Prompt, rules: ModelPolicy, budget: Budget, facts: Sequence[Block] = ()) -> None:
        self.prompt, self.rules, self.budget = prompt, rules, budget
        room = (UNLIMITED if budget.ours is None else budget.ours) - prompt.overhead.tokens
        for_facts = sum([prompt.counter.text(block.text) + prompt.joining_tokens() for block in facts if block.text])
        has_room = not for_facts or prompt.history.head_tokens + prompt.question_tokens() + for_facts <= room
        room -= for_facts if has_room else 0

        # The cut is made as if the instructions and the question had come at the size that they are shortened to.
        self._aims = aims_to_fit(prompt, budget, room) if rules.over_budget == "shorten" else {}
        sizes = {at: shortened(prompt, at, aim)[1] for at, aim in self._aims.items()}
        self._sized = replace(prompt, history=prompt.history.resized(sizes)) if sizes else prompt
        history = self._sized.history
        self._room = room - history.head_tokens
        self._earliest = max(
            earliest_for_turns(history, rules.max_turns, rules.keep_turns),
            earliest_for_messages(history, budget.most_messages),
        )
        self._period: Period | None = None  # A stepped cut stands for a period. Any other is made for one request.

        whole = history.tokens - history.head_tokens
        is_whole = self._earliest == history.head and (
            whole + prompt.reminders.live <= self._room or whole <= self.limits.room
        )
        cut = Cut(history.head, whole) if is_whole or history.head == len(history) else self._cut()
        self.cut = replace(cut, shortened=self._aims | cut.shortened) if sizes else cut
        self.dropped = cut.dropped(history.head)
        self.trims = bool(self.dropped or self.cut.shortened or cut.tokens < whole)
        fits = not for_facts or (has_room and cut.tokens + prompt.reminders.live <= self._room)
        self.facts = facts if fits else [Block("facts", missing=("facts",))]

    @cached_property
    def limits(self) -> Limits:
        # Reminders come and go. Room is kept for the largest so far, or else each new one would move the cut.
        return limits_for(self._sized, self.rules, self.budget, self._room - self.prompt.reminders.largest)

    def allowances(self) -> Allowances:
        """Returns the reserves, less what the messages that cannot be dropped have taken of them."""
        spare = max(0, self.limits.room - self.cut.tokens)
        summary = min(self.cut.summary, spare)
        return Allowances(summary, min(self.limits.recall, spare - summary))

    def next_start(self) -> int | None:
        """Says where the next cut will start, if that cut is near and can be foreseen."""
        history, rules = self._sized.history, self.rules
        start = earliest_for_turns(history, rules.max_turns, rules.keep_turns, turns_ahead=1)
        if self.limits.freed_share and (self._period or not self.trims):
            period = self._period or first_period(history, self.limits)
            if history.tokens_from(period.point) > period.free // 2:
                start = max(start, self._foreseen_start(period))
        return start if start > self.cut.start else None

    def _foreseen_start(self, period: Period) -> int:
        """Foreseeing a cut costs as much as making it, and once it is foreseen, later messages do not change it."""
        prompt, cache, key = self.prompt, self.prompt.sizer.caches.foreseen, (self._key, period)
        if (known := cache.get(key)) and known.digest == prompt.digest_until(known.end):
            return known.start
        end = len(prompt.history)
        if (start := foreseen_start(self._survey, period, end)) and not self._survey.links:
            cache.put(key, ForeseenCut(prompt.digest_until(end), end, start), 1000)
        return start or 0

    def first_fresh(self) -> int:
        """Returns the first step that the model wrote after this cut was made.

        Some providers bind reasoning to the messages ahead of it, so the reasoning of earlier steps is now void.
        """
        return self._first_fresh

    @cached_property
    def _first_fresh(self) -> int:
        history = self._sized.history
        if self._period and self._earliest == history.head and not self._aims:
            # A cut's period can begin a little before the history first outgrew the room, and was first trimmed.
            first_trimmed = Period(history.head, max(self._room, self.limits.room)).next_point(history)
            return max(self._period.point, first_trimmed or 0)

        def is_fresh(step: int) -> bool:
            then = Plan(self.prompt.until(step), self.rules, self.budget, self.facts).cut
            return then == replace(self.cut, tokens=then.tokens)

        steps = [answer.start for answer in history.answers() if answer.start > self.cut.start]
        return [*steps, len(history)][bisect_left(steps, True, key=is_fresh)]

    @cached_property
    def _survey(self) -> Survey:
        history = self._sized.history
        is_stepped = bool(self.limits.freed_share) and self._earliest == history.head
        contents = PromptContents(self._sized, is_stepped=is_stepped, is_summarised=bool(self.limits.summary))
        return Survey(history, contents, self.limits, self._earliest)

    def _cut(self) -> Cut:
        history, limits, end = self._sized.history, self.limits, len(self.prompt.history)
        if not limits.freed_share or self._earliest > history.head:
            cut = cut_at(self._survey, end, self._earliest, replace(limits, freed_share=0))
            if not limits.freed_share or (cut.start == self._earliest and not cut.shortened):
                return cut
        period, cut = self._stepped_cut()
        cut = replace(cut, tokens=cut.tokens + history.tokens_from(period.point))
        if period.point < end and (cut.tokens + cut.summary > limits.room or self._splits_link(cut)):
            # Sizes alone could not foresee this, so a cut is made out of turn.
            period, cut = Period(end, 0), cut_at(self._survey, end, self._earliest, limits)
        self._period = period
        return cut

    @cached_property
    def _key(self) -> Hashable:
        """All that a cut depends on besides the messages."""
        prompt = self.prompt
        conversation = prompt.sizer.key(0), prompt.conversation, prompt.history.head
        return conversation, self._earliest, self.limits, prompt.overhead.per_answer, *self._aims.items()

    def _stepped_cut(self) -> tuple[Period, Cut]:
        """Remembers each conversation's latest cut. That only saves time: the walk would find the same one."""
        prompt, history, cache, key = self.prompt, self._sized.history, self.prompt.sizer.caches.cuts, self._key
        known = None
        if (remembered := cache.get(key)) and remembered.digest == prompt.digest_until(remembered.period.point):
            if remembered.period.stands_for(history):
                return remembered.period, remembered.cut
            known = remembered.period if self._earliest == history.head else None
        period, cut = latest_cut(self._survey, self._earliest, known)
        if not self._survey.links:  # Links go by ids, which the digest does not cover.
            size = 1000 + 200 * (len(cut.quotes) + len(cut.carried) + len(cut.shortened))
            size += sum([200 + 2 * len(line.text) for line in cut.lines])
            cache.put(key, RememberedCut(prompt.digest_until(period.point), period, cut), size)
        return period, cut

    def _splits_link(self, cut: Cut) -> bool:
        if not self.prompt.table.with_trait():
            return False
        return any(link.places[-1] >= cut.start and not cut.holds(link.places[0]) for link in self._survey.links)
