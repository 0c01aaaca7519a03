"""A request's budget, and the rate between our tokens and the upstream's."""

import math

from msgspec import Struct


class Budget(Struct, frozen=True, gc=False):
    tokens: int | None  # These are the upstream's tokens. With None, nothing is trimmed for size.
    scale: float = 1.0  # One of our tokens is worth this many of the upstream's.
    most_messages: int | None = None  # The upstream refuses a request with more messages than this.

    @property
    def ours(self) -> int | None:
        """The budget in our own tokens."""
        return None if self.tokens is None else int(self.tokens / self.scale)

    def theirs(self, counted: int) -> int:
        """Returns a count of ours in the upstream's tokens."""
        return math.ceil(counted * self.scale - 1e-6)
