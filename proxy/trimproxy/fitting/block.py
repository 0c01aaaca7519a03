"""A block is labelled text that the proxy adds to a prompt."""

from typing import Literal

from msgspec import Struct

Source = Literal["facts", "summary", "extract", "recall", "pins"]
# A block ends the system message, begins or ends the opening user message, or goes ahead of the user's words in the
# message at a given place.
Place = Literal["system", "opening", "after opening"] | int


class Block(Struct, frozen=True):
    """A block with no text only reports why there is none."""

    source: Source
    text: str = ""
    place: Place = "opening"
    messages: int = 0  # It quotes or stands for this many.
    state: str | None = None  # This says how a summary was come by, or why recall was skipped.
    quoted: dict[int, bool] = {}  # It quotes the messages at these places, and says whether each is whole.
    missing: tuple[str, ...] = ()  # These parts were left out, for lack of room or through a fault.
