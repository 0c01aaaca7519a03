"""Looks a history over once, so that what a cut must keep can be asked at any point."""

from collections.abc import Sequence

from msgspec.structs import replace

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Contents, Limits, Part, Pin
from trimproxy.trimming.history import History
from trimproxy.trimming.live import Live, linked_steps, live_at
from trimproxy.trimming.shares import Sharer, Wants
from trimproxy.trimming.standing import Standing

LONGEST_OPENER = 8  # More user messages than this in a row are a conversation of their own, as in a group chat.
DOCUMENT = 1 / 4  # A message with this share of the room is worth shortening, rather than dropping.
OPEN_LINKS = 1 / 4


class Survey:
    def __init__(self, history: History, contents: Contents, limits: Limits, earliest: int) -> None:
        self.contents, self.limits, self.sharer = contents, limits, Sharer(limits)
        self.room = self.sharer.room
        # Growth is measured on `billed`. A cut is made from `history`, where it has made earlier reasoning free.
        self.billed = history.with_openers_split(
            lambda start, end: start < earliest < end or self._is_too_long(history, start, end)
        )
        self.history = self.billed.with_reasoning_discarded(contents.discarded_reasoning())
        pins = contents.pins()
        self.pins = Standing(history, pins)
        pinned = {pin.part.at for pin in pins}
        systems = (at for at in history.later_systems() if history.sizes[at] and at not in pinned)
        self.systems = Standing(
            history, (Pin(Part(at, None, history.sizes[at]), contents.digest(at)) for at in systems)
        )
        self.first = self._first_opener() if limits.keeps_first else []
        self._first_places = {part.at for part in self.first}
        self.links = contents.links()

    def live(self, point: int, earliest: int = 0) -> Live:
        live = live_at(self.history, point, earliest, with_context=self.limits.keeps_context)
        if not self._first_places.isdisjoint(live.context):  # The first opener has a larger share of its own.
            live = replace(live, context=[at for at in live.context if at not in self._first_places])
        return self.with_links(live, int(OPEN_LINKS * self.room)) if self.links else live

    def with_links(self, live: Live, spare: int) -> Live:
        linked = linked_steps(self.history, self.links, live, spare)
        return replace(live, linked=linked, carried=[at for at in live.carried if at not in linked])

    def wants(self, live: Live) -> Wants:
        history, point, start = self.history, live.point, live.start
        question = 0 if live.question is None else self.spoken_tokens(live.question)
        opener = history.size_of(live.opener)
        whole = history.tokens_in(start, point, point) + sum(map(self.spoken_tokens, live.carried))
        for at in live.linked:
            whole += history.tokens_in(at, at + 1, point)
        paid, first = [*live.carried, *live.linked], 0
        for part in self.first:
            first += part.tokens if part.at < start and part.at not in paid else 0
        return Wants(
            question,
            opener,
            whole - question - opener + self.lead_tokens(live),
            sum(map(self._quoted_tokens, live.context)),
            self.pins.tokens(point, start, paid),
            first,
            self.systems.tokens(point, start, paid),
            history.tokens_in(history.head, point, point) - whole,
            is_under_way=bool(live.carried),
        )

    def freed_at(self, point: int, earliest: int = 0) -> int:
        """Says how much room a cut at this point leaves free."""
        return self.sharer.shares(self.wants(self.live(point, earliest)), self.limits.step).free

    def lead_tokens(self, live: Live) -> int:
        """No step can open a history. An answer needs some of its opener ahead of it, and a linked step a block."""
        if live.linked and self.history.starts_turn(live.start):
            return self.limits.block_frame
        if live.turn is None or live.start >= live.turn:
            return 0
        opener = self.opener_ahead_of(live.start)
        least = max(SMALLEST_SHORTENED * len(opener), self.sharer.least)
        return min(least, self.history.size_of(opener))

    def opener_ahead_of(self, start: int) -> Sequence[int]:
        """Lists the opener of the turn that a tail with this start cuts into."""
        turn = None if self.history.starts_turn(start) else self.history.last_turn(self.history.head, start)
        return () if turn is None else self.history.opener(turn, start)

    def spoken_tokens(self, at: int) -> int:
        return self.history.sizes[at] if self.history.is_user(at) else self.contents.spoken_tokens(at)

    def _quoted_tokens(self, at: int) -> int:
        """Only a large message is worth reading, to see how much of it is its speaker's own words."""
        if self.history.sizes[at] <= self.sharer.least:
            return self.history.sizes[at] + self.limits.quote_frame
        return sum([part.tokens for part in self.contents.own_words(at)])

    def _is_too_long(self, history: History, start: int, end: int) -> bool:
        """An opener that cannot fit is cut between its messages, unless it is a document and a word about it."""
        if history.totals[end] - history.totals[start] <= self.limits.room:
            return False
        document = max(DOCUMENT * self.room, 4 * SMALLEST_SHORTENED)
        return end - start > LONGEST_OPENER or max(history.sizes[start : end - 1]) < document

    def _first_opener(self) -> list[Part]:
        if (turn := self.history.first_turn()) is None:
            return []
        opener = self.history.opener(turn, turn + LONGEST_OPENER)
        return [part for at in opener for part in self.contents.own_words(at)]
