"""How a cut spends its room. This is the one statement of what matters most; the order is that of the fields.

It works from sizes alone, because it runs for every earlier cut of a conversation that is seen for the first time.
"""

from typing import NamedTuple

from msgspec import Struct

from trimproxy.trimming.cut import Limits
from trimproxy.trimming.ladder import rung_below

# These are shares of the room.
OLDER_BESIDE_HUGE_STEP = 1 / 5
LEAST_SHORTENED_LIVE = 1 / 4
CONTEXT = 1 / 4
PINS = 3 / 4
FIRST_OPENER = 1 / 2
SYSTEMS = 1 / 8  # With no step there is no free room to protect, so they may have half.
STANDING_AND_RECORD = 1 / 2  # Without this limit a cut would free nothing, and the next request would need another.
LEAST_AFTER_YIELDING = 1 / 16
RECENT = 1 / 8

ROOM_RUNGS = 32


class Wants(Struct, gc=False):
    """The tokens that each part of a history would take whole."""

    question: int
    opener: int
    step: int
    context: int
    pins: int
    first: int
    systems: int
    older: int  # This is all that lies ahead of the live request, the four parts above included.
    is_under_way: bool  # The assistant is at work on the request, so its opener will be carried for a while.


class Shares(Struct, gc=False):
    """The tokens that each part may take. The question always has all that it wants."""

    opener: int
    step: int
    context: int
    pins: int
    first: int
    systems: int
    record: int
    older: int  # This is for all that lies ahead of the live request: the five parts above, and recent steps.
    free: int  # The history may grow by this much before the next cut.


class _Standing(NamedTuple):
    context: int
    pins: int
    first: int
    systems: int
    record: int


def coarse_room(limits: Limits) -> int:
    """Returns the room that stepped cuts aim for. It is rounded, so that a clock in the instructions moves no cut."""
    room = int(rung_below(limits.room, ROOM_RUNGS)) if limits.step else limits.room
    return max(0, room - limits.recall)


def share_out(wants: Wants, limits: Limits, room: int, step: float, *, may_shorten: bool = True) -> Shares:
    """`room` is the coarse room. Where that is too little, the live request and standing orders use all the room."""
    opener, newest = _live_shares(wants, limits, room) if may_shorten else (wants.opener, wants.step)
    live = wants.question + opener + newest

    standing = _granted(_standing_shares(wants, limits, room), limits, room, limits.room - live)
    context, pins, first, systems, record = standing
    crossing = sum(standing) + (limits.block_frame if context or pins or first else 0)
    left = max(0, room - live - min(crossing, wants.older))

    is_shortened = opener < wants.opener or newest < wants.step
    # Recent steps get an eighth, of which the newest step is a part, but they leave most of a small remainder free.
    recent = max(0, min(int(RECENT * room) - (0 if is_shortened else newest), left // 3, wants.older - crossing))
    # A live request that has to be shortened is worth more than free room, so it gets half of that.
    free = min(int(step * room), left - recent) // (2 if is_shortened else 1)
    rest = left - recent - free
    for_opener = min(wants.opener - opener, rest // 2 if newest < wants.step else rest)
    for_step = min(wants.step - newest, rest - for_opener)
    older = crossing + recent + rest - for_opener - for_step
    return Shares(opener + for_opener, newest + for_step, context, pins, first, systems, record, older, free)


def _live_shares(wants: Wants, limits: Limits, room: int) -> tuple[int, int]:
    """Returns what the opener and the step are sure of: all that they want if they fit, or else a first share."""
    opener, step, left = wants.opener, wants.step, limits.room - wants.question
    least = int(LEAST_SHORTENED_LIVE * room)
    if opener + min(step, int(LEAST_AFTER_YIELDING * room)) > left:
        opener = max(0, min(opener, least, left // 2))
    left -= opener
    for_older = min(wants.older, int(OLDER_BESIDE_HUGE_STEP * room)) if limits.keeps_context else 0
    if step + for_older > left:
        step = max(0, min(step, least, max(left - for_older, left // 2)))
    return opener, step


def _standing_shares(wants: Wants, limits: Limits, room: int) -> _Standing:
    """The record yields first, and then the first opener, until they and the standing orders take half the room."""
    context = min(wants.context, int(CONTEXT * room))
    pins = min(wants.pins, int(PINS * room))
    first = min(wants.first, int(FIRST_OPENER * room))
    systems = min(wants.systems, int((SYSTEMS if limits.step else STANDING_AND_RECORD) * room))
    half, least = int(STANDING_AND_RECORD * room), int(LEAST_AFTER_YIELDING * room)
    lasting_live = context + (wants.question + wants.opener if wants.is_under_way else 0)
    record = limits.record
    if not limits.is_summarised:  # A model's summary is written ahead of time, to the size that the policy gives.
        record = min(record, max(least, half - lasting_live - pins - first - systems))
    first = min(first, max(least, half - pins - systems - min(record, least)))
    return _Standing(context, pins, first, systems, record)


def _granted(wanted: _Standing, limits: Limits, room: int, left: int) -> _Standing:
    """Grants the shares in order, as far as the live request has left room. A little of the task comes first."""
    if left <= limits.block_frame:
        wanted = wanted._replace(context=0, pins=0, first=0)
    elif wanted.context or wanted.pins or wanted.first:
        left -= limits.block_frame
    least_first = min(wanted.first, int(LEAST_AFTER_YIELDING * room))
    granted = []
    for tokens in (least_first, wanted.context, wanted.pins, wanted.first - least_first, wanted.systems, wanted.record):
        granted.append(max(0, min(tokens, left)))
        left -= granted[-1]
    least_first, context, pins, more_first, systems, record = granted
    return _Standing(context, pins, least_first + more_first, systems, record)
