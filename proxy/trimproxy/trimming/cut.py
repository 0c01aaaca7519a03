"""What a cut is, what limits it, and what it needs to know of the messages beyond their sizes."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

SMALLEST_SHORTENED = 48  # With fewer tokens than this, a shortened text is little more than its marker.


class Limits(Struct, frozen=True, kw_only=True):
    """Sizes are in our own tokens."""

    room: int
    freed_share: float = 0  # A cut frees this share of the room. The policy calls it `step`.
    keeps_context: bool = False  # Without this, a cut does no more than drop the oldest messages.
    keeps_first: bool = False
    extract: int = 0  # These three are the most that the policy gives to each.
    summary: int = 0
    recall: int = 0
    block_frame: int = 0  # A history block's own tags and note take this much.
    message_frame: int = 0  # So much is taken by a message that may have to be made for the blocks.


class Part(Struct, frozen=True, order=True, gc=False):
    """One text within a message, or with no `number` the whole message. Parts sort in the order of the history."""

    at: int
    number: int | None
    tokens: int
    is_result: bool = False  # A carried message leaves its tool results behind.


class Line(Struct, frozen=True, order=True, gc=False):
    """One line of the history block. Lines sort in the order of the history."""

    at: int
    order: int  # This orders the lines of one message.
    text: str
    tokens: int
    is_whole: bool = False  # It holds all that its message says.


# A writer takes the name of a source and the most tokens that it may take. It returns lines, the best first.
LineWriter = Callable[[str, int], list[Line]]


class Pin(NamedTuple):
    part: Part
    key: bytes  # Copies of one text have the same key.
    is_skill: bool = False


class Link(NamedTuple):
    """Messages that name each other by id, however far apart. They stay together or go together."""

    places: Sequence[int]
    is_open: bool  # More of it may follow.


class Contents(Protocol):
    """What only the messages' text can tell. It is asked only when a cut is made."""

    def pins(self) -> Sequence[Pin]: ...

    def links(self) -> Sequence[Link]: ...

    def discarded_reasoning(self) -> list[int]:
        """Gives each message's reasoning tokens if a cut removes those, and else an empty list."""

    def digest(self, at: int) -> bytes: ...

    def own_words(self, at: int) -> Sequence[Part]:
        """Lists the texts that the message's speaker wrote, leaving out pins and whatever the client added."""

    def spoken_tokens(self, at: int) -> int:
        """Returns the size of a user message without the tool results that it holds."""

    def shortened_tokens(self, at: int, aim: int) -> int:
        """Returns the size of the message once it is shortened. It is over the aim only if it can be no smaller."""

    def extract(self, dropped: range, point: int, shown: Collection[int]) -> LineWriter:
        """Returns a writer of lines about the dropped messages. The words of those in `shown` are sent otherwise."""


class Cut(Struct, frozen=True):
    start: int
    tokens: int  # This covers all that is sent but the head, a summary and recall.
    carried: tuple[int, ...] = ()  # These user and system messages go ahead of the tail, with no tool results.
    linked: tuple[int, ...] = ()  # These whole steps go between the carried messages and the tail.
    quotes: tuple[Part, ...] = ()  # Each has the size that it may take.
    lines: tuple[Line, ...] = ()  # These are the extract's, the best first.
    block_tokens: int = 0  # The history block takes this much of `tokens`.
    shortened: dict[int, int] = {}  # This gives the size that was aimed for, by place.
    summary: int = 0  # This much is set aside for a model's summary.
    turn: int | None = None  # The turn that is cut into starts here.
    loses_pin: bool = False

    def dropped(self, head: int) -> int:
        return self.start - head - len(self.carried) - len(self.linked)

    def holds(self, at: int) -> bool:
        """Says whether the message after the head at this place is sent as a message."""
        return at >= self.start or at in self.carried or at in self.linked
