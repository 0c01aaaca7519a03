"""A request's budget, and how our tokens convert to the upstream's."""

import math
from typing import Literal

from msgspec import Struct

from trimproxy.dialects.dialect import Quirks

# What an upstream may cap besides tokens. An attachment is an image, a file or a recording.
Measure = Literal["messages", "bytes", "images", "pages", "pages and images", "attachments"]
Caps = tuple[tuple[Measure, int], ...]


class Budget(Struct, frozen=True, gc=False):
    tokens: int | None  # These are the upstream's tokens. With None, nothing is trimmed for size.
    scale: float = 1.0  # One of our tokens is worth this many of the upstream's.
    most_messages: int | None = None  # The upstream refuses a request with more messages than this.
    fixed: int = 0  # The upstream adds this many tokens to every request, as a gateway with its own prompt does.
    caps: Caps = ()  # These are the upstream's other caps, which media give way to meet.
    quirks: Quirks = Quirks()
    spare_window: int | None = None  # The upstream would take this many tokens beyond the budget, if that is known.

    @property
    def advice(self) -> str:
        """Says what to do about a request that cannot be made to fit."""
        if self.spare_window == 0:
            return "The model takes no more, so shorten the instructions, the tools or the last message."
        return "Shorten the instructions, the tools or the last message, or raise `budget`."

    @property
    def ours(self) -> int | None:
        """The budget in our own tokens."""
        return None if self.tokens is None else int(max(0, self.tokens - self.fixed) / self.scale)

    def cap_on(self, measure: Measure) -> int | None:
        return self.most_messages if measure == "messages" else dict(self.caps).get(measure)

    def theirs(self, counted: int) -> int:
        """Returns our count of a whole request in the upstream's tokens."""
        return math.ceil(counted * self.scale - 1e-6) + self.fixed
