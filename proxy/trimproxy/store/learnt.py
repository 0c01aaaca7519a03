"""Small numbers that are learnt from replies, such as count corrections and context limits.

They live in memory. `learnt_sharing` passes them between workers and replicas.
"""

import math
import time
from functools import lru_cache
from hashlib import blake2s
from typing import NamedTuple

MOST_LESSONS = 4096  # This bounds memory and the store. Keys are hashed, so each lesson has the same small size.


class Lesson(NamedTuple):
    written: float  # This comes first, so that the later of two lessons is the greater.
    value: float
    expires: float


class Learnt:
    """Numbers by key, each of which expires. Write to it from only one thread, the event loop's."""

    def __init__(self) -> None:
        self._lessons: dict[bytes, Lesson] = {}  # The oldest comes first.
        self.unshared: dict[bytes, Lesson] = {}

    def get(self, key: str) -> float | None:
        lesson = self._lessons.get(_digest(key)) if self._lessons else None
        return lesson.value if lesson and lesson.expires > time.time() else None

    def put(self, key: str, value: float, seconds: float) -> None:
        if math.isnan(value):  # SQLite cannot hold it.
            return
        digest, now = _digest(key), time.time()
        # A write beats what it replaces, even if that came from a replica whose clock is ahead.
        known = self._lessons.get(digest)
        lesson = Lesson(max(now, math.nextafter(known.written, math.inf)) if known else now, value, now + seconds)
        _keep(self._lessons, digest, lesson)
        _keep(self.unshared, digest, lesson)

    def adopt(self, digest: bytes, lesson: Lesson) -> None:
        """Takes another worker's lesson, unless ours is later."""
        if digest not in self._lessons or lesson.written >= self._lessons[digest].written:
            _keep(self._lessons, digest, lesson)


@lru_cache(maxsize=256)  # Each request asks for several lessons, and mostly for those that the last one did.
def _digest(key: str) -> bytes:
    return blake2s(key.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _keep(lessons: dict[bytes, Lesson], digest: bytes, lesson: Lesson) -> None:
    lessons.pop(digest, None)
    lessons[digest] = lesson
    if len(lessons) > MOST_LESSONS:
        del lessons[next(iter(lessons))]
