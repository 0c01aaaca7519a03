"""Looks a history over once, so that what a cut must keep can be asked at any point."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Contents, Limits, Part, Pin
from trimproxy.trimming.history import History, Words
from trimproxy.trimming.live import Live, linked_steps, live_at

LONGEST_OPENER = 8  # More user messages than this in a row are a conversation of their own, as in a group chat.
DOCUMENT = 1 / 4  # A message with this share of the room is worth shortening, rather than dropping.
OPEN_LINKS = 1 / 4  # Calls that still wait for their results are kept, up to this share of the room.
LEAST_SHORTENED = 1 / 16  # An older unit that is shortened keeps this share of the room at least.


class Wants(NamedTuple):
    """The tokens that each would take whole."""

    question: int
    opener: int
    step: int
    lead: int  # No step can open a history. This part of `step` is for the user message that has to lead it.
    older: int  # This is all that lies ahead of the live request.


class Lasting:
    """Pins or system messages. One ends where a newer copy appears, and a skill also at the user's next request."""

    def __init__(self, history: History, pins: Iterable[Pin]) -> None:
        self._events: list[tuple[int, bool, int, Part]] = []  # Each has a place, and says whether a part ends there.
        latest: dict[bytes, tuple[int, Part]] = {}
        for number, (part, key, is_skill) in enumerate(pins):
            self._events.append((part.at, False, number, part))
            if key in latest:
                self._events.append((part.at, True, *latest[key]))
            latest[key] = number, part
            # A request in the same unit as the skill is the one that the skill serves, so the search starts past it.
            if is_skill and (end := history.first_with(Words.REQUEST, history.unit_from(part.at + 1), len(history))):
                self._events.append((end, True, number, part))
        self._events.sort()
        self._in_force: dict[int, Part] = {}
        self._played = 0

    def in_force(self, point: int, start: int, end: int) -> Iterator[Part]:
        """Yields those that hold at the point and lie in this span, newest first. Rising points cost the least."""
        if self._played and self._events[self._played - 1][0] >= point:
            self._in_force, self._played = {}, 0
        while self._played < len(self._events) and self._events[self._played][0] < point:
            _, has_ended, number, part = self._events[self._played]
            self._played += 1
            if has_ended:
                self._in_force.pop(number, None)
            else:
                self._in_force[number] = part
        for part in reversed(self._in_force.values()):
            if part.at < start:
                return
            if part.at < end:
                yield part


class Survey:
    def __init__(self, history: History, contents: Contents, limits: Limits, earliest: int) -> None:
        self.contents, self.limits, self.least = contents, limits, int(LEAST_SHORTENED * limits.room)
        # Growth is measured on `billed`. A cut is made from `history`, where it has made earlier reasoning free.
        self.billed = history.with_openers_split(
            lambda start, end: start < earliest < end or self._is_too_long(history, start, end)
        )
        self.history = self.billed.with_reasoning_discarded(contents.discarded_reasoning())
        pins = contents.pins()
        self.pins = Lasting(history, pins)
        pinned = {pin.part.at for pin in pins}
        systems = (at for at in history.later_systems() if history.sizes[at] and at not in pinned)
        self.systems = Lasting(history, (Pin(Part(at, None, history.sizes[at]), contents.digest(at)) for at in systems))
        self.first = self._first_opener() if limits.keeps_first else []
        self._first_places = {part.at for part in self.first}
        self.links = contents.links()

    def live(self, point: int, earliest: int = 0) -> Live:
        live = live_at(self.history, point, earliest, with_context=self.limits.keeps_context)
        if not self._first_places.isdisjoint(live.context):  # The first opener is claimed apart from the context.
            live = replace(live, context=[at for at in live.context if at not in self._first_places])
        return self.with_links(live, int(OPEN_LINKS * self.limits.room))

    def with_links(self, live: Live, spare: int) -> Live:
        if not self.links:
            return live
        linked = linked_steps(self.history, self.links, live, spare)
        return replace(live, linked=linked, carried=[at for at in live.carried if at not in linked])

    def wants(self, live: Live) -> Wants:
        history, point = self.history, live.point
        question = 0 if live.question is None else self.spoken_tokens(live.question)
        opener, lead = history.size_of(live.opener), self._lead_tokens(live)
        whole = history.tokens_in(live.start, point, point) + sum(map(self.spoken_tokens, live.carried))
        whole += sum([history.tokens_in(at, at + 1, point) for at in live.linked])
        older = history.tokens_in(history.head, point, point) - whole
        return Wants(question, opener, whole - question - opener + lead, lead, older)

    def opener_ahead_of(self, start: int) -> Sequence[int]:
        """Lists the opener of the turn that a tail with this start cuts into."""
        turn = None if self.history.starts_turn(start) else self.history.last_turn(self.history.head, start)
        return () if turn is None else self.history.opener(turn, start)

    def spoken_tokens(self, at: int) -> int:
        size = self.history.sizes[at]
        return size if self.history.is_user(at) else min(size, self.contents.spoken_tokens(at))

    def own_words_at_most(self, at: int) -> Sequence[Part]:
        """Only a large message is worth reading, to see how much of it is its speaker's own words."""
        size = self.history.sizes[at]
        return [Part(at, 0, size + SMALLEST_SHORTENED)] if size <= self.least else self.contents.own_words(at)

    def _lead_tokens(self, live: Live) -> int:
        """An answer needs some of its opener ahead of it, and a linked step a block."""
        if live.linked and self.history.starts_turn(live.start):
            return 2 * self.limits.block_frame + self.limits.message_frame
        if live.turn is None or live.start >= live.turn:
            return 0
        opener = self.opener_ahead_of(live.start)
        return min(max(SMALLEST_SHORTENED * len(opener), self.least), self.history.size_of(opener))

    def _is_too_long(self, history: History, start: int, end: int) -> bool:
        """An opener that cannot fit is cut between its messages, unless it is a document and a word about it."""
        if history.totals[end] - history.totals[start] <= self.limits.room:
            return False
        document = max(DOCUMENT * self.limits.room, 4 * SMALLEST_SHORTENED)
        return end - start > LONGEST_OPENER or max(history.sizes[start : end - 1]) < document

    def _first_opener(self) -> list[Part]:
        if (turn := self.history.first_turn()) is None:
            return []
        opener = self.history.opener(turn, turn + LONGEST_OPENER)
        return [part for at in opener for part in self.contents.own_words(at)]
