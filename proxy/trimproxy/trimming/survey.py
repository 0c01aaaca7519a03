"""Looks a history over once. It can then say what a cut at any point would have to keep, and what that would cost."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Contents, Limits, Part, Pin
from trimproxy.trimming.history import History, Words

LONGEST_OPENER = 8  # More user messages than this in a row are a conversation of their own, as in a group chat.
DOCUMENT = 1 / 4  # A message with this share of the room is worth shortening, rather than dropping.
OPEN_LINKS = 1 / 4  # Calls that still wait for their results are kept, up to this share of the room.
LEAST_SHORTENED = 1 / 16  # An older unit that is shortened keeps this share of the room at least.


class Live(Struct, frozen=True, gc=False):
    """The live request: what the model is working on at a point. A cut keeps it ahead of all but the head."""

    point: int
    start: int  # The tail starts here at the latest.
    turn: int | None
    question: int | None  # This is the newest user message, whose words are never shortened.
    opener: Sequence[int]  # These are the other user messages that opened the turn.
    carried: Sequence[int]  # Of the question and the opener, these lie ahead of `start`.
    step: range  # This is the newest step, or the answer that the opener replies to.
    linked: Sequence[int] = ()  # These messages of earlier steps have to stay too.
    context: Sequence[int] = ()  # What these earlier messages say is quoted, so that the request makes sense.


class Wants(Struct, gc=False):
    """The tokens that each part of a request would take if it were sent whole."""

    question: int
    opener: int
    step: int
    lead: int  # No step can open a history. This part of `step` is for the user message that has to lead it.
    older: int  # This is all that lies ahead of the live request.


class Lasting:
    """Pins or system messages. One ends where a newer copy appears, and a skill also at the user's next request."""

    def __init__(self, history: History, pins: Iterable[Pin]) -> None:
        self.events: list[tuple[int, bool, int, Part]] = []  # Each has a place, and says whether a part ends there.
        latest: dict[bytes, tuple[int, Part]] = {}
        for number, (part, key, is_skill) in enumerate(pins):
            self.events.append((part.at, False, number, part))
            if key in latest:
                self.events.append((part.at, True, *latest[key]))
            latest[key] = number, part
            # A request in the same unit as the skill is the one that the skill serves, so the search starts past it.
            if is_skill and (end := history.first_with(Words.REQUEST, history.unit_from(part.at + 1), len(history))):
                self.events.append((end, True, number, part))
        self.events.sort()
        self._in_force: dict[int, Part] = {}
        self._played = 0

    def in_force(self, point: int, start: int, end: int) -> Iterator[Part]:
        """Yields those that hold at the point and lie in this span, newest first. Rising points cost the least."""
        if self._played and self.events[self._played - 1][0] >= point:
            self._in_force, self._played = {}, 0
        while self._played < len(self.events) and self.events[self._played][0] < point:
            _, has_ended, number, part = self.events[self._played]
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
        history, with_context = self.history, self.limits.keeps_context
        unit, turn = history.unit_of(point - 1), history.last_turn(history.head, point)
        question = history.last_spoken(history.head, point)
        opener = [] if turn is None else history.opener(turn, point)
        if opener and opener[-1] == question:
            opener.pop()
        start, step = unit, range(unit, point)
        if unit == turn:
            previous = history.unit_of(unit - 1)
            keeps_answer = with_context and earliest <= previous < unit and history.is_assistant(previous)
            start = previous if keeps_answer else unit
            step = range(start, unit)
        carried = [] if turn is None or turn >= start else [*opener]
        if question is not None and question < start:
            carried.append(question)
        context = _context(history, turn, point) if with_context and turn is not None else []
        # The first opener is claimed apart from the context.
        context = [at for at in context if at < start and at not in carried and at not in self._first_places]
        live = Live(point, start, turn, question, opener, carried, step, (), context)
        return self.with_links(live, int(OPEN_LINKS * self.limits.room)) if self.links else live

    def with_links(self, live: Live, spare: int) -> Live:
        """Adds the earlier messages that the live ones are linked to, and as many open links as `spare` tokens hold."""
        linked: set[int] = set()
        for link in reversed(self.links):
            if link.places[0] >= live.start:
                continue
            places = [at for at in link.places if at < live.point]
            earlier = [at for at in places if at < live.start]
            is_open = link.is_open or link.places[-1] >= live.point
            if len(earlier) < len(places):
                linked.update(earlier)
            elif is_open and (tokens := self.history.size_of(earlier)) <= spare:
                linked.update(earlier)
                spare -= tokens
        return replace(live, linked=sorted(linked), carried=[at for at in live.carried if at not in linked])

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


def least_live(history: History, live: Live) -> list[Live]:
    """Lists ever smaller requests that are still valid, for when the live one cannot be made to fit."""
    point, question = live.point, live.question
    if question is None:
        return []
    unit = history.unit_of(point - 1)
    alone = Live(point, question, question, question, (), (), range(0))
    if unit == live.turn:
        return [alone]
    if question < unit:
        return [Live(point, unit, live.turn, question, (), [question], range(unit, point))]
    # The question follows the newest step, so another user message has to lead that step.
    with_step = Live(point, unit, live.turn, question, live.opener[-1:], live.opener[-1:], range(unit, point))
    return [with_step, alone] if history.may_lead(question) else [with_step]


def _context(history: History, turn: int, point: int) -> list[int]:
    """Lists the answer that the turn replies to, the latest real request, and the plan that a few words agreed to."""
    places = set(_answer_before(history, turn))
    request = history.last_with(Words.REQUEST, history.head, point)
    if request is not None:
        unit = history.unit_of(request)
        places.update(history.opener(unit, point) if history.starts_turn(unit) else [request])
        if (agreed := history.first_with(Words.FEW, history.unit_from(request + 1), point)) is not None:
            places.update(_answer_before(history, agreed))
    return sorted(places)


def _answer_before(history: History, at: int) -> range:
    step = history.last_step(history.head, at)
    return range(0) if step is None else history.answer(step)
