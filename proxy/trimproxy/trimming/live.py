"""The live request: what the model is working on at a point. A cut keeps it ahead of all but the head."""

from collections.abc import Sequence

from msgspec import Struct

from trimproxy.trimming.cut import Link
from trimproxy.trimming.history import History, Words


class Live(Struct, frozen=True, gc=False):
    point: int
    start: int  # The tail starts here at the latest.
    turn: int | None
    question: int | None  # This is the newest user message, whose words are never shortened.
    opener: Sequence[int]  # These are the other user messages that opened the turn.
    carried: Sequence[int]  # Of the question and the opener, these lie ahead of `start`.
    step: range  # This is the newest step, or the answer that the opener replies to.
    linked: Sequence[int] = ()  # These messages of earlier steps have to stay too.
    context: Sequence[int] = ()  # What these earlier messages say is quoted, so that the request makes sense.


def live_at(history: History, point: int, earliest: int, *, with_context: bool) -> Live:
    unit = history.unit_of(point - 1)
    turn = history.last_turn(history.head, point)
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
    context = [at for at in context if at < start and at not in carried]
    return Live(point, start, turn, question, opener, carried, step, (), context)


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


def linked_steps(history: History, links: Sequence[Link], live: Live, spare: int) -> list[int]:
    """Lists the earlier messages that the live ones are linked to, and as many open links as `spare` tokens hold."""
    linked: set[int] = set()
    for link in reversed(links):
        if link.places[0] >= live.start:
            continue
        places = [at for at in link.places if at < live.point]
        earlier = [at for at in places if at < live.start]
        is_open = link.is_open or link.places[-1] >= live.point
        if len(earlier) < len(places):
            linked.update(earlier)
        elif is_open and (tokens := history.size_of(earlier)) <= spare:
            linked.update(earlier)
            spare -= tokens
    return sorted(linked)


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
