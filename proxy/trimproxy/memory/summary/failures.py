"""Whose fault a failed call is, and how long to wait before the next.

A summariser that is down, out of quota or wrongly set up would fail any chat, so all of the tenant's chats leave it
alone for a while. One that turns a transcript down would serve other chats, so only that chat waits.
"""

import time
from typing import NamedTuple

from trimproxy.cache import Cache


class Failure(NamedTuple):
    reason: str  # It goes into the log, so it quotes nothing of the reply, which may quote the chat.
    is_the_summarisers: bool
    covers: int  # The summary would have covered this many messages.


class Waits(NamedTuple):
    """A wait doubles with each failure, from `first` seconds to `longest`."""

    first: float
    longest: float


AFTER_AN_OUTAGE = Waits(5, 300)
AFTER_A_REFUSAL = Waits(120, 3600)


class _BackOff(NamedTuple):
    until: float
    seconds: float


class BackOffs:
    """What is to be left alone for now: an author, or the key of messages that could not be summarised."""

    def __init__(self) -> None:
        self._back_offs: Cache[bytes, _BackOff] = Cache(4 << 20, usual_size=300)

    def first_failed(self, keys: list[bytes]) -> bytes | None:
        """Returns the first of these keys that has failed, whether or not its wait is over."""
        found = zip(keys, self._back_offs.get_all(keys), strict=True)
        return next((key for key, back_off in found if back_off and back_off.seconds), None)

    def is_waiting(self, key: bytes) -> bool:
        back_off = self._back_offs.get(key)
        return back_off is not None and time.monotonic() < back_off.until

    def failed(self, key: bytes, waits: Waits) -> None:
        last = self._back_offs.get(key)
        seconds = min(max(2 * last.seconds if last else 0, waits.first), waits.longest)
        self._back_offs.put(key, _BackOff(time.monotonic() + seconds, seconds), 300)

    def worked(self, key: bytes) -> None:
        if self._back_offs.get(key):
            self._back_offs.put(key, _BackOff(0, 0), 300)
