"""One cut while it is being made: the source of each claim, and then the tail, which gets what the claims leave."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Cut, Limits, Line, LineWriter, Part
from trimproxy.trimming.squeezing import fill, halves, squeeze, tokens_of
from trimproxy.trimming.survey import Live, Survey

# Under the textbook settings, a live request that must be shortened gets at least the first of these shares of the
# room, and leaves the second to older steps.
LEAST_LIVE, OLDER_BESIDE_SHORTENED = 1 / 4, 1 / 8


class _Picker(Struct):
    """Picks what one claim sends across the cut, wherever the tail starts."""

    newest_before: Callable[[int], Iterable[Part]]
    most: int
    largest_claim: float


class _Crossing(Struct):
    """What has to cross the cut if the tail starts at a given unit."""

    parts: Sequence[Part] = ()
    lines: Sequence[Line] = ()
    opener: Sequence[int] = ()  # This opens an earlier turn that is cut into.
    opener_tokens: int = 0  # That opener gets at least this much, and is shortened to it if need be.
    frame: int = 0
    summary: int = 0
    tokens: int = 0  # This covers all of the above.


class Cutter:
    def __init__(self, survey: Survey, live: Live, earliest: int, limits: Limits, by_sizes_alone: bool = False) -> None:
        self._survey, self._live, self._history, self.limits = survey, live, survey.history, limits
        self._earliest = min(max(earliest, self._history.head), live.start)
        self._shortened_tokens = (lambda _, aim: aim) if by_sizes_alone else survey.contents.shortened_tokens
        self._own_words = survey.own_words_at_most if by_sizes_alone else survey.contents.own_words
        self._least_shortened = max(survey.least, 2 * SMALLEST_SHORTENED)
        self.is_textbook, self.left, self.free = not limits.freed_share, limits.room, 0
        self._wants, self._paid = survey.wants(live), {*live.carried, *live.linked}  # The live request pays for these.
        self._grants: tuple[int, int] | None = None  # The live request's opener and its step may take this much.
        self._aims: dict[int, int] = {}
        self._live_tokens = self._pinned_opener = 0

        # What the claims take for older messages goes back to the tail, which pays for only what has to cross.
        self._for_older = self._summary = 0
        self._frame_owed = self._frame(live.start)  # The first claim that quotes anything pays this.
        self._pickers: list[_Picker] = []
        self._lines: list[Line] = []
        self._write_lines: LineWriter | None = None
        self._extract_end = live.start
        self._crossings: dict[int, _Crossing] = {}

    # The sources. Each is told the most that it may take, and returns the tokens that it took.

    def question(self, most: int) -> int:
        return self._wants.question  # It is whole even where it does not fit.

    def pins(self, most: int) -> int:
        if not self._survey.pins.events:
            return 0
        in_force, opener = partial(self._survey.pins.in_force, self._live.point), self._live.opener
        if opener and not self._grants:  # The opener's pins stay in their messages, but are paid for here.
            self._pinned_opener = min(most, self._wants.opener, tokens_of(in_force(opener[0], opener[-1] + 1)))
        return self._pinned_opener + self._cross(partial(in_force, 0), self._in_block(most - self._pinned_opener))

    def whole_live_request(self, most: int) -> int:
        """Under plain dropping, the live request is whole if it fits at all."""
        opener, step = self._wants.opener, self._wants.step
        fits = opener + step - self._pinned_opener <= (most if self.limits.keeps_context else self.left)
        return self._grant_live(opener, step) - self._pinned_opener if fits else 0

    def shortened_live_request(self, most: int) -> int:
        if self._grants:
            return 0
        opener, step = halves(self._wants.opener - self._pinned_opener, self._wants.step, most)
        return self._grant_live(self._pinned_opener + opener, step) - self._pinned_opener

    def live_request_first(self, most: int) -> int:
        """Takes the opener and the step whole if they fit, or else only their least. `more_live_request` adds more."""
        opener, step, least = self._wants.opener, self._wants.step, int(LEAST_LIVE * self.limits.room)
        if opener + min(step, self._survey.least) > most:
            opener = min(opener, least, most // 2)
        return self._grant_live(opener, step if opener + step <= most else min(step, least, most - opener))

    def more_live_request(self, most: int) -> int:
        """Gives a live request that had to be shortened what is left, less a little for what came before it."""
        (opener, step), wants = self._grants or (0, 0), self._wants
        if (opener, step) == (wants.opener, wants.step):
            return 0
        left = most + self._live_tokens - opener - step + max(0, self._for_older - wants.older)
        left -= max(0, min(int(OLDER_BESIDE_SHORTENED * self.limits.room), left // 3, wants.older - self._for_older))
        left -= min(self.limits.extract, wants.older, left // 3)
        if self._live_tokens <= opener + step:  # Otherwise a part of it cannot shrink, and that part needs the room.
            most = left
        more = min(wants.opener - opener, most, left // 2 if step < wants.step else left)
        return self._grant_live(opener + more, min(wants.step, step + left - more))

    def first_request_and_context(self, most: int) -> int:
        live = self._live
        if self.is_textbook:  # There the pins and the system messages count against this share.
            systems = tokens_of(self._survey.systems.in_force(live.point, 0, live.start))
            most = min(most, max(self._survey.least, self.limits.room // 2 - self._for_older - systems))
        first = [*self._unsent(self._survey.first, live.start)]
        context = [part for at in reversed(live.context) for part in self._own_words(at)]
        for_first, for_context = halves(tokens_of(first), tokens_of(context), self._in_block(most))
        return self._cross(lambda _: first, for_first) + self._cross(lambda _: context, for_context)

    def summary(self, most: int) -> int:
        self._summary = min(self.limits.summary, most)
        self._for_older += self._summary
        return self._summary

    def recall(self, most: int) -> int:
        return min(self.limits.recall, most)

    def free_room(self, most: int) -> int:
        self.free = min(int(self.limits.freed_share * (self.limits.room - self.limits.recall)), most)
        return self.free

    def later_systems(self, most: int) -> int:
        return self._cross(partial(self._survey.systems.in_force, self._live.point, 0), most, largest_claim=1)

    def extract_lines(self, most: int, source: str) -> int:
        """The lines of all sources together stay within what the policy gives to the extract."""
        most = min(most, self.limits.extract - tokens_of(self._lines), self.left - self._frame_owed)
        if most <= 0:
            return 0
        if self._write_lines is None:  # The extract covers all that would be dropped if it took its whole size.
            frames = 2 * self.limits.block_frame + self.limits.message_frame
            end = self._extract_end = self._tail_start(self._space() - self.limits.extract - frames)
            shown = self._paid | {part.at for picker in self._pickers for part in self._picked(picker, end)}
            self._write_lines = self._survey.contents.extract(range(self._history.head, end), self._live.point, shown)
        lines = self._write_lines(source, most)
        self._lines += lines
        self._crossings.clear()
        return self._take_for_older(tokens_of(lines), is_quoted=bool(lines))

    def _grant_live(self, opener: int, step: int) -> int:
        """Fits the live request to these sizes, as far as it can be. Returns how much more it takes than before."""
        live, before = self._live, self._live_tokens
        self._grants = opener, step
        opener_aims, opener = self._squeeze(live.opener, self._wants.opener, opener)
        linked = live.linked if self.is_textbook else self._without_calls(live.linked)  # Fitting comes first.
        step_aims, step = self._squeeze([*linked, *live.step], self._wants.step, step)
        self._aims, self._live_tokens = opener_aims | step_aims, opener + step
        return self._live_tokens - before

    def _cross(self, newest_before: Callable[[int], Iterable[Part]], most: int, largest_claim: float = 1 / 4) -> int:
        """Lets the newest parts cross the cut. Where the tail comes to hold some, older ones take their place."""
        if most <= 0:
            return 0
        self._pickers.append(picker := _Picker(newest_before, most, largest_claim))
        parts = self._picked(picker, self._live.start)
        return self._take_for_older(tokens_of(parts), is_quoted=any(part.number is not None for part in parts))

    def _picked(self, picker: _Picker, start: int) -> list[Part]:
        return fill(self._unsent(picker.newest_before(start), start), picker.most, picker.largest_claim)

    def _take_for_older(self, tokens: int, *, is_quoted: bool) -> int:
        if is_quoted:
            tokens, self._frame_owed = tokens + self._frame_owed, 0
        self._for_older += tokens
        return tokens

    def _in_block(self, most: int) -> int:
        """Returns what a share leaves for quotes. In the textbook, their block's frame comes on top of the share."""
        return min(most, self.left - self._frame_owed) if self.is_textbook else most - self._frame_owed

    def _unsent(self, parts: Iterable[Part], start: int) -> Iterable[Part]:
        return (part for part in parts if part.at < start and (part.is_result or part.at not in self._paid))

    def _without_calls(self, places: Iterable[int]) -> list[int]:
        """Older calls are never shortened, because a model copies the marker from its own calls into files."""
        return [at for at in places if not self._history.makes_calls(at, self._live.point)]

    def _squeeze(self, places: Iterable[int], whole: int, space: int) -> tuple[dict[int, int], int]:
        """Shortens these messages of a group that takes `whole` tokens. Returns their aims, and the group's size."""
        if whole <= space:
            return {}, whole
        history, live = self._history, self._live
        sizes = {at: history.tokens_in(at, at + 1, live.point) for at in places}
        if live.question in sizes and history.is_user(live.question):
            del sizes[live.question]
        fixed = whole - sum(sizes.values())
        aims, tokens = squeeze(sizes, space - fixed, self._shortened_tokens)
        return aims, fixed + tokens

    # The tail.

    def cut(self, set_aside: int) -> Cut:
        space = self._space() - set_aside
        start = self._tail_start(space)
        cost = self._cost(start)
        if start > self._earliest and (shorter := self._shorten_step(self._history.unit_of(start - 1), space)):
            start, cost = self._history.unit_of(start - 1), shorter
        return self._finished(start, cost, space - cost)

    def _space(self) -> int:
        """Returns the tokens for all that lies ahead of the live request, whether in the tail or across the cut."""
        return self.left + self._for_older + self._wants.lead

    def _tail_start(self, space: int) -> int:
        def fits(at: int) -> bool:
            return self._cost(self._unit_from(at)) <= space

        # No tail can start where its own messages would not fit, so the search begins past those places.
        history, live = self._history, self._live
        most = space + history.size_of(self._paid)
        start = bisect_left(
            range(live.start), -most, self._earliest, key=lambda at: -history.tokens_in(at, live.start, live.point)
        )
        if start > history.head or not fits(start):  # The whole is tried alone, because nothing has to cross then.
            latest = self._extract_end if fits(self._extract_end) else live.start
            start = bisect_left(range(latest), True, max(start, min(history.head + 1, latest)), key=fits)
        return self._unit_from(start)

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
        if start not in self._crossings:
            self._crossings[start] = self._crossing(start) if start > history.head else _Crossing()
        return history.tokens_in(start, live.start, live.point) - paid + self._crossings[start].tokens

    def _crossing(self, start: int) -> _Crossing:
        live, history = self._live, self._history
        opener = () if live.turn is not None and start >= live.turn else self._survey.opener_ahead_of(start)
        picked = [part for picker in self._pickers for part in self._picked(picker, start)]
        parts = [part for part in picked if part.at not in opener]
        lines = [line for line in self._lines if line.at < start and line.at not in opener]

        # An opener that is carried needs no quotes, so it gets at least the room that its quotes would have taken.
        opener_tokens = history.size_of(opener)
        inside = tokens_of(picked) - tokens_of(parts) + tokens_of(line for line in self._lines if line.at in opener)
        if start == live.start:
            opener_tokens = min(opener_tokens, inside + self._wants.lead)
        elif self._may_shorten(opener_tokens):
            opener_tokens = min(opener_tokens, inside + self._least_shortened * len(opener))

        leads_links = history.starts_turn(start) and any(at < start for at in live.linked)
        needs_block = lines or leads_links or any(part.number is not None for part in parts)
        frame = self._frame(start) if needs_block else 0
        tokens = tokens_of(parts) + tokens_of(lines) + opener_tokens + frame + self._summary
        return _Crossing(parts, lines, opener, opener_tokens, frame, self._summary, tokens)

    def _frame(self, start: int) -> int:
        """The history block stands in two halves if messages are dropped both ahead of an opener and after it."""
        history = self._history
        turn = history.last_turn(history.head, start + 1)
        is_split = turn != history.head and history.last_step(turn or history.head, start) is not None
        return self.limits.message_frame + self.limits.block_frame * (2 if is_split or self.is_textbook else 1)

    def _may_shorten(self, tokens: int) -> bool:
        """Plain dropping shortens an older unit only if it could never be sent whole."""
        return self.limits.keeps_context or tokens > self.limits.room

    def _shorten_step(self, step: int, space: int) -> int | None:
        """Shortens the step that lies across the line, if enough of it fits. Returns the cost with it in the tail."""
        history, point = self._history, self._live.point
        end = history.unit_from(step + 1)
        size = history.tokens_in(step, end, point)
        if not (history.is_assistant(step) and self._may_shorten(size) and self._unit_from(step) == step):
            return None
        if self._paid.intersection(range(step, end)) or any(self._survey.pins.in_force(point, step, end)):
            return None
        others = self._cost(step) - size
        if space - others < self._least_shortened:
            return None
        aims, tokens = self._squeeze(self._without_calls(range(step, end)), size, space - others)
        if others + tokens > space:
            return None
        self._aims |= aims
        return others + tokens

    def _finished(self, start: int, cost: int, spare: int) -> Cut:
        history, live, crossing = self._history, self._live, self._crossings[start]
        whole = history.size_of(crossing.opener)
        aims, opener_tokens = self._squeeze(crossing.opener, whole, crossing.opener_tokens + max(0, spare))
        tokens = self._wants.question + self._live_tokens - self._wants.lead
        tokens += cost - crossing.summary - crossing.opener_tokens + opener_tokens

        carried, quotes = {*live.carried, *crossing.opener}, []
        for part in crossing.parts:
            if part.number is not None:
                quotes.append(part)
            elif part.tokens >= history.sizes[part.at]:
                carried.add(part.at)
            elif self._shortened_tokens(part.at, part.tokens) <= part.tokens:
                carried.add(part.at)
                aims[part.at] = part.tokens
            else:  # A system message that holds no text cannot be shortened, so it goes.
                tokens -= part.tokens
        ahead = sorted(at for at in carried if at < start)
        linked = tuple(at for at in live.linked if at < start)
        while not linked and ahead and ahead[-1] == start - 1 and history.is_user(start - 1):
            start = ahead.pop()  # It is part of the tail after all.

        aims |= self._aims
        sent_whole = {*ahead, *linked}
        return Cut(
            start,
            tokens,
            carried=tuple(ahead),
            linked=linked,
            quotes=tuple(sorted(quotes)),
            lines=tuple(crossing.lines),
            block_tokens=tokens_of(quotes) + tokens_of(crossing.lines) + crossing.frame,
            shortened=aims,
            summary=crossing.summary,
            turn=next((at for at in ahead if not history.is_system(at)), None),
            loses_pin=any(
                pin.at in aims or not (pin.at >= start or (pin.at in sent_whole and not pin.is_result))
                for pin in set(self._survey.pins.in_force(live.point, 0, live.point)).difference(quotes)
            ),
        )
