"""How a cut spends its room. This is the one statement of what matters most; the order is that of the fields.

It works from sizes alone, because it runs for every earlier cut of a conversation that is seen for the first time.
"""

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
    context: int = 0
    pins: int = 0
    first: int = 0
    systems: int = 0
    record: int = 0
    older: int = 0  # This is for all that lies ahead of the live request: the five parts above, and recent steps.
    free: int = 0  # The history may grow by this much before the next cut.


def coarse_room(limits: Limits) -> int:
    """Returns the room that stepped cuts aim for. It is rounded, so that a clock in the instructions moves no cut."""
    room = int(rung_below(limits.room, ROOM_RUNGS)) if limits.step else limits.room
    return max(0, room - limits.recall)


class Sharer:
    """Shares out the coarse room. Where that is too little, the live request and standing orders use all the room."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.room = room = coarse_room(limits)
        self.least = int(LEAST_AFTER_YIELDING * room)
        self._context, self._pins, self._first = int(CONTEXT * room), int(PINS * room), int(FIRST_OPENER * room)
        self._half, self._recent = int(STANDING_AND_RECORD * room), int(RECENT * room)
        self._systems = int(SYSTEMS * room) if limits.step else self._half
        self._for_older = int(OLDER_BESIDE_HUGE_STEP * room) if limits.keeps_context else 0

    def shares(self, wants: Wants, step: float, *, may_shorten: bool = True) -> Shares:
        """`step` is the share of the room to free."""
        shares = Shares(wants.opener, wants.step)
        if may_shorten and wants.question + wants.opener + wants.step + self._for_older > self._limits.room:
            self._shorten_live(wants, shares)
        live = wants.question + shares.opener + shares.step
        self._share_among_standing(wants, shares)
        frame = self._limits.block_frame if shares.context or shares.pins or shares.first else 0
        crossing = frame + shares.context + shares.pins + shares.first + shares.systems + shares.record
        if live + crossing > self._limits.room:
            crossing = self._yield_to_live(shares, self._limits.room - live)
        self._share_rest(wants, shares, crossing, max(0, self.room - live - min(crossing, wants.older)), step)
        return shares

    def _shorten_live(self, wants: Wants, shares: Shares) -> None:
        """Gives the opener and the step all that they want if they fit, or else a first share."""
        left, first_share = self._limits.room - wants.question, int(LEAST_SHORTENED_LIVE * self.room)
        if wants.opener + min(wants.step, self.least) > left:
            shares.opener = max(0, min(wants.opener, first_share, left // 2))
        left -= shares.opener
        for_older = min(wants.older, self._for_older)
        if wants.step + for_older > left:
            shares.step = max(0, min(wants.step, first_share, max(left - for_older, left // 2)))

    def _share_among_standing(self, wants: Wants, shares: Shares) -> None:
        """The record yields first, and then the first opener, until these parts take half the room."""
        shares.context, shares.pins = min(wants.context, self._context), min(wants.pins, self._pins)
        shares.first, shares.systems = min(wants.first, self._first), min(wants.systems, self._systems)
        shares.record = self._limits.record
        left = self._half - shares.pins - shares.systems
        lasting_live = shares.context + (wants.question + wants.opener if wants.is_under_way else 0)
        if lasting_live + shares.first + shares.record <= left:
            return
        if not self._limits.is_summarised:  # A model's summary is written ahead of time, to the policy's size.
            shares.record = min(shares.record, max(self.least, left - lasting_live - shares.first))
        shares.first = min(shares.first, max(self.least, left - min(shares.record, self.least)))

    def _yield_to_live(self, shares: Shares, space: int) -> int:
        """Grants the shares in order, as far as this space goes, and returns the total. Some of the task is first."""
        left = max(0, space)
        if left <= self._limits.block_frame:
            shares.context = shares.pins = shares.first = 0
        elif shares.context or shares.pins or shares.first:
            left -= self._limits.block_frame
        task, granted = min(shares.first, self.least), []
        for tokens in (task, shares.context, shares.pins, shares.first - task, shares.systems, shares.record):
            granted.append(min(tokens, left))
            left -= granted[-1]
        task, shares.context, shares.pins, more_first, shares.systems, shares.record = granted
        shares.first = task + more_first
        return max(0, space) - left

    def _share_rest(self, wants: Wants, shares: Shares, crossing: int, left: int, step: float) -> None:
        """Divides what is left among recent steps, free room, and a live request that had to be shortened."""
        is_shortened = shares.opener < wants.opener or shares.step < wants.step
        # Recent steps get an eighth, the newest step included, but they leave most of a small remainder free.
        recent = max(0, min(self._recent - (0 if is_shortened else shares.step), left // 3, wants.older - crossing))
        shares.free = min(int(step * self.room), left - recent)
        if is_shortened:  # The live request is worth more than free room, so it gets half of that.
            shares.free //= 2
            rest = left - recent - shares.free
            for_opener = min(wants.opener - shares.opener, rest // 2 if shares.step < wants.step else rest)
            for_step = min(wants.step - shares.step, rest - for_opener)
            shares.opener, shares.step = shares.opener + for_opener, shares.step + for_step
            left -= for_opener + for_step
        shares.older = crossing + left - shares.free
