"""Makes one cut: shortens the live request if it must, picks the standing orders, and gives the rest to the tail."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Cut, Part
from trimproxy.trimming.live import Live, least_live
from trimproxy.trimming.squeezing import fill, squeeze
from trimproxy.trimming.survey import Survey

# The extract seldom needs more than this for one message, so a short history leaves the rest of its share to the tail.
TOKENS_A_USER_LINE = 80
TOKENS_A_TRAIL_LINE = 40


def cut_at(survey: Survey, point: int, earliest: int, step: float, set_aside: int = 0) -> Cut:
    """Cuts the request that ended at `point`. It exceeds the room only if nothing more may go.

    The tail starts no sooner than `earliest`. The cut frees `step` of the room if it can, and `set_aside` more.
    """
    live = survey.live(point, earliest)
    cutter = _Cutter(survey, live, earliest, step)
    if not cutter.fits:
        for least in least_live(survey.history, live):
            if (cutter := _Cutter(survey, survey.with_links(least, 0), earliest, 0)).fits:
                break
    return cutter.cut(set_aside)


class _Crossing(NamedTuple):
    """What has to cross the cut if the tail starts at a given unit."""

    parts: list[Part]
    opener: Sequence[int]  # This opens an earlier turn that is cut into.
    opener_tokens: int  # It is sure of this much.
    frame: int
    record: int
    tokens: int  # This covers all of the above.


class _Cutter:
    def __init__(self, survey: Survey, live: Live, earliest: int, step: float) -> None:
        self._survey, self._live, self._history, self._limits = survey, live, survey.history, survey.limits
        self._earliest = min(max(earliest, self._history.head), live.start)
        self._paid = {*live.carried, *live.linked}
        self._crossings: dict[int, _Crossing] = {}
        self._lead = survey.lead_tokens(live)

        wants = survey.wants(live)
        self._shares = shares = survey.sharer.shares(wants, step)
        self._aims, opener = self._squeeze(live.opener, wants.opener, shares.opener)
        step_aims, newest = self._squeeze([*live.linked, *live.step], wants.step, shares.step)
        self._aims |= step_aims
        self._live_tokens = wants.question + opener + newest - self._lead
        self.fits = wants.question + opener + newest <= self._limits.room
        if opener > shares.opener or newest > shares.step:  # They would not shrink enough, so all else makes way.
            wants = replace(wants, opener=opener, step=newest)
            self._shares = shares = survey.sharer.shares(wants, step, may_shorten=False)
        self._space = shares.older + self._lead + shares.opener - opener + shares.step - newest

    def cut(self, set_aside: int) -> Cut:
        space = self._space - set_aside

        def fits(at: int) -> bool:
            return self._cost(self._unit_from(at)) <= space

        # No tail can start where its own messages would not fit, so the search begins past those places.
        history, live = self._history, self._live
        most = space + history.size_of(self._paid)
        start = bisect_left(
            range(live.start), -most, self._earliest, key=lambda at: -history.tokens_in(at, live.start, live.point)
        )
        if start > history.head or not fits(start):  # The whole is tried alone, because it needs no record.
            start = bisect_left(range(live.start), True, max(start, min(history.head + 1, live.start)), key=fits)
        start = self._unit_from(start)
        cost = self._cost(start)
        if start > self._earliest and (shorter := self._shorten_step(self._history.unit_of(start - 1), space)):
            start, cost = self._history.unit_of(start - 1), shorter
        return self._finished(start, cost, space - cost)

    def _squeeze(self, places: Iterable[int], whole: int, space: int) -> tuple[dict[int, int], int]:
        """Shortens these messages of a part that takes `whole` tokens. Returns their aims, and the part's size."""
        if whole <= space:
            return {}, whole
        history, live = self._history, self._live
        sizes = {at: history.tokens_in(at, at + 1, live.point) for at in places}
        if live.question in sizes and history.is_user(live.question):
            del sizes[live.question]
        fixed = whole - sum(sizes.values())
        aims, tokens = squeeze(sizes, space - fixed, self._survey.contents.shortened_tokens)
        return aims, fixed + tokens

    def _unit_from(self, at: int) -> int:
        """Returns the first unit from here on at which a cut splits no link."""
        start = min(self._history.unit_from(at), self._live.start)
        for link in self._survey.links:
            if link.places[0] < start <= link.places[-1] and link.places[0] not in self._paid:
                last = link.places[bisect_left(link.places, self._live.point) - 1]
                start = max(start, min(self._history.unit_from(last + 1), self._live.start))
        return start

    def _cost(self, start: int) -> int:
        """Returns what the history ahead of the live request takes, if the tail starts here."""
        history, live = self._history, self._live
        paid = sum([self._survey.spoken_tokens(at) for at in live.carried if at >= start])
        paid += sum([history.tokens_in(at, at + 1, live.point) for at in live.linked if at >= start])
        return history.tokens_in(start, live.start, live.point) - paid + self._crossing(start).tokens

    def _crossing(self, start: int) -> _Crossing:
        if start not in self._crossings:
            self._crossings[start] = self._find_crossing(start)
        return self._crossings[start]

    def _find_crossing(self, start: int) -> _Crossing:
        survey, shares, live, history = self._survey, self._shares, self._live, self._history
        if start == history.head:
            return _Crossing([], (), 0, 0, 0, 0)

        def picked(newest_first: Iterable[Part], space: int, largest_claim: float = 1 / 4) -> list[Part]:
            if not space:
                return []
            unsent = (part for part in newest_first if part.is_result or part.at not in self._paid)
            return fill((part for part in unsent if part.at < start), space, largest_claim)

        context = chain.from_iterable(map(survey.contents.own_words, reversed(live.context)))
        parts = picked(context, shares.context) + picked(survey.first, shares.first)
        parts += picked(survey.pins.in_force(live.point, 0, start), shares.pins)
        parts += picked(survey.systems.in_force(live.point, 0, start), shares.systems, largest_claim=1)

        is_live_turn = live.turn is not None and start >= live.turn
        opener = () if is_live_turn else survey.opener_ahead_of(start)
        inside = sum([part.tokens for part in parts if part.at in opener])
        parts = [part for part in parts if part.at not in opener]
        opener_tokens = history.size_of(opener)
        if start == live.start:
            opener_tokens = min(opener_tokens, inside + self._lead)
        elif self._may_shorten(opener_tokens):
            opener_tokens = min(opener_tokens, inside + self._least_shortened() * len(opener))

        needs_block = any(part.number is not None for part in parts) or (
            history.starts_turn(start) and any(at < start for at in live.linked)
        )
        frame = self._limits.block_frame if needs_block else 0
        record = self._record_tokens(start)
        tokens = sum([part.tokens for part in parts]) + opener_tokens + frame + record
        return _Crossing(parts, opener, opener_tokens, frame, record, tokens)

    def _record_tokens(self, start: int) -> int:
        if self._limits.is_summarised:
            return self._shares.record
        head = self._history.head
        lines = TOKENS_A_USER_LINE * self._history.count_with_words(head, start)
        lines += TOKENS_A_TRAIL_LINE * self._history.count_assistants(head, start)
        return min(self._shares.record, self._limits.block_frame + lines)

    def _may_shorten(self, tokens: int) -> bool:
        """Plain dropping shortens an older unit only if it could never be sent whole."""
        return self._limits.keeps_context or tokens > self._limits.room

    def _least_shortened(self) -> int:
        return max(self._survey.sharer.least, 2 * SMALLEST_SHORTENED)

    def _shorten_step(self, step: int, space: int) -> int | None:
        """Shortens the step that lies across the line, if enough of it fits. Returns the cost with it in the tail."""
        history, survey, point = self._history, self._survey, self._live.point
        end = history.unit_from(step + 1)
        size = history.tokens_in(step, end, point)
        if not (history.is_assistant(step) and self._may_shorten(size) and self._unit_from(step) == step):
            return None
        if self._paid.intersection(range(step, end)) or any(survey.pins.in_force(point, step, end)):
            return None
        others = self._cost(step) - size
        if space - others < self._least_shortened():
            return None
        aims, tokens = self._squeeze(range(step, end), size, space - others)
        if others + tokens > space:
            return None
        self._aims |= aims
        return others + tokens

    def _finished(self, start: int, cost: int, spare: int) -> Cut:
        history, survey, live = self._history, self._survey, self._live
        crossing = self._crossing(start)
        whole = history.size_of(crossing.opener)
        aims, opener_tokens = self._squeeze(crossing.opener, whole, crossing.opener_tokens + max(0, spare))
        aims |= self._aims
        tokens = self._live_tokens + cost - crossing.record - crossing.opener_tokens + opener_tokens

        quotes = [part for part in crossing.parts if part.number is not None]
        messages = [part for part in crossing.parts if part.number is None]
        for at, _, aim, _ in messages:
            if aim < history.sizes[at]:
                aims[at] = aim
        # A system message that holds no text cannot be shortened, so it goes if it is too large.
        too_large = {
            at: aim for at, _, aim, _ in messages if at in aims and survey.contents.shortened_tokens(at, aim) > aim
        }
        tokens -= sum(too_large.values())
        aims = {at: aim for at, aim in aims.items() if at not in too_large}
        carried = sorted({*live.carried, *crossing.opener, *[part.at for part in messages]} - too_large.keys())
        carried = [at for at in carried if at < start]
        linked = tuple(at for at in live.linked if at < start)
        while not linked and carried and carried[-1] == start - 1 and history.is_user(start - 1):
            start = carried.pop()  # It is part of the tail after all.

        cut = Cut(
            start,
            tokens,
            carried=tuple(carried),
            linked=linked,
            quotes=tuple(sorted(quotes)),
            quoted_tokens=sum([part.tokens for part in quotes]) + crossing.frame,
            shortened=aims,
            record=crossing.record,
            turn=next((at for at in carried if not history.is_system(at)), None),
        )
        return replace(cut, loses_pin=self._loses_pin(cut))

    def _loses_pin(self, cut: Cut) -> bool:
        quoted, carried = set(cut.quotes), {*cut.carried, *cut.linked}
        for pin in self._survey.pins.in_force(self._live.point, 0, self._live.point):
            is_sent = pin.at >= cut.start or (pin.at in carried and not pin.is_result)
            if pin not in quoted and (not is_sent or pin.at in cut.shortened):
                return True
        return False
