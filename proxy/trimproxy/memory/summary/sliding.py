"""Chooses the messages that a summary covers, for clients that keep changing how their history begins.

Some clients send only their last hundred messages, and some put the time into the first. No summary from the first
message on is of use to their next request, so each would be written from scratch.

The old summary cannot simply be carried on, since it tells of messages that the request no longer holds: a window that
slid looks just like a history from which a secret was deleted, or like another user's copy of a shared script.

So once a beginning has changed twice in quick succession, the summary starts further in, at a message that will stay
for a while. The cut of a sliding window moves with every request, so the summary also runs on past the cut, and one
summary serves many requests. A wrong guess here costs calls or coverage. It can never show what a request lacks.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

from trimproxy.cache import Cache
from trimproxy.fitting.table import DIGEST_BYTES, Table

# The front is this share of the dropped messages. It is the most that a summary leaves out, and a window slides that
# far before the summary starts afresh. So each message is summarised about three times, however long the window is.
FRONT_SHARE = 1 / 3
LANDMARK_MESSAGES = 4
MESSAGES_SEARCHED = 4000
SIGHTINGS_BYTES = 16 << 20


class _Sighting(NamedTuple):
    """A conversation as it was last seen. Its last few digests are the landmark by which it is known again."""

    digests: bytes  # The newest message is left out, since clients often rewrite it later.
    covered: range
    quiet: float = math.inf  # This many messages were added since the oldest ones, the front, last changed.


class SlidingWindows:
    """Follows conversations from one request to the next, within one process. Threads may share it."""

    def __init__(self) -> None:
        self._sightings: Cache[tuple[Hashable, bytes], _Sighting] = Cache(SIGHTINGS_BYTES)

    def to_cover(self, owner: Hashable, history: Table, dropped: int) -> range:
        """Returns the messages to summarise, which as a rule are just the first `dropped`.

        Only requests with the same `owner` can be taken for one conversation.
        """
        now = _Sighting(history.content(0, len(history) - 1), range(dropped))
        if found := self._last_sighting(owner, now.digests):
            now = _follow(*found, now)
        self._sightings.put((owner, _landmark(now.digests, _count(now.digests))), now, 500 + len(now.digests))
        return now.covered

    def _last_sighting(self, owner: Hashable, digests: bytes) -> tuple[_Sighting, int] | None:
        """Returns the latest request that this one continues, and the place in this one where it ended."""
        for end in range(_count(digests), LANDMARK_MESSAGES - 1, -1)[:MESSAGES_SEARCHED]:
            if sighting := self._sightings.get((owner, _landmark(digests, end))):
                return sighting, end
        return None


def _follow(last: _Sighting, last_end: int, now: _Sighting) -> _Sighting:
    """Returns `now` with what it should cover, given the request that it continues."""
    dropped = len(now.covered)
    front = math.ceil(FRONT_SHARE * dropped)
    added, slid = _count(now.digests) - last_end, _count(last.digests) - last_end
    has_changed = not now.digests.startswith(_between(last.digests, 0, front))
    if has_changed and not added:  # This is an edit, or another conversation with the same script.
        return now
    now = now._replace(quiet=0 if has_changed else last.quiet + added)
    is_rare = last.quiet + added >= front  # A change that is this rare can be summarised from scratch.
    if is_rare or not (has_changed or last.covered.start):
        return now

    # The summary keeps its first and its last message for as long as they serve, wherever they have slid to.
    start, stop = last.covered.start - slid, last.covered.stop - slid
    if not _is_intact(last, now, start, front):
        start = front if slid else _after_last_change(last, now, front)
        stop = start
    if not 0 < start < dropped:
        return now
    if not dropped <= stop <= _count(now.digests):
        # It runs on past the cut as far as the window can slide before the summary starts afresh.
        stop = max(dropped, min(dropped + front, _count(now.digests)))
    return now._replace(covered=range(start, stop))


def _is_intact(last: _Sighting, now: _Sighting, start: int, front: int) -> bool:
    """Says whether the messages with which the last summary began now stand, unchanged, at `start`."""
    if not (last.covered.start and 0 < start < len(now.covered)):
        return False
    began = _between(last.digests, last.covered.start, last.covered.start + max(1, front - start))
    return now.digests.startswith(began, start * DIGEST_BYTES)


def _after_last_change(last: _Sighting, now: _Sighting, front: int) -> int:
    """Returns the place from which the rest of the front is as it was."""
    for end in range(min(front, _count(last.digests)), 0, -1):
        if _between(last.digests, end - 1, end) != _between(now.digests, end - 1, end):
            return end
    return 0


def _landmark(digests: bytes, end: int) -> bytes:
    return _between(digests, max(0, end - LANDMARK_MESSAGES), end)


def _between(digests: bytes, start: int, end: int) -> bytes:
    return digests[start * DIGEST_BYTES : end * DIGEST_BYTES]


def _count(digests: bytes) -> int:
    return len(digests) // DIGEST_BYTES
