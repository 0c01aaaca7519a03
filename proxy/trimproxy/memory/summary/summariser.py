"""One summary for each cut, however many requests, workers and replicas want it.

A summary is stored under a hash of all that it covers. So the hashes of a history's beginnings find the latest one
to extend, with no session id.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Literal, NamedTuple

from trimproxy.cache import Cache
from trimproxy.content import Message
from trimproxy.json_values import encode
from trimproxy.ledger.record import Record
from trimproxy.memory.summary.writer import Writer
from trimproxy.store.errors import StoreDown

if TYPE_CHECKING:
    from trimproxy.store.summaries import StoredSummaries

CACHE_BYTES = 16 << 20
DRAFTS_BYTES = 256 << 20
DRAFT_UPKEEP = 1 << 18
MESSAGES_SEARCHED = 4000  # back from the cut, for a summary to extend
FIRST_BACK_OFF, LONGEST_BACK_OFF = 5.0, 300.0
POLL_SECONDS = 0.1
SHORTEST_LEASE = 30.0

log = logging.getLogger("trimproxy")


class Found(NamedTuple):
    state: Literal["cached", "fresh", "failed"]
    text: str | None  # after a failure, the last good one
    covers: int  # messages
    store_is_down: bool = False


@dataclass(frozen=True, slots=True)
class Assignment:
    digests: Sequence[bytes]
    message: Callable[[int], Message]
    writer: Writer
    size: int  # bytes that it keeps alive

    def author(self) -> bytes:
        writer = self.writer
        who = writer.caller.tenant, writer.route.upstream.url, writer.route.model
        return sha256(encode([*who, writer.prompt, writer.rules.max_tokens])).digest()

    def key(self) -> bytes:
        return sha256(b"".join([self.author(), *self.digests])).digest()

    def keys(self) -> dict[int, bytes]:
        """By the number of messages covered."""
        skipped = max(0, len(self.digests) - MESSAGES_SEARCHED)
        running, keys = sha256(b"".join([self.author(), *self.digests[:skipped]])), {}
        for covers, digest in enumerate(self.digests[skipped:], skipped + 1):
            running.update(digest)
            keys[covers] = running.digest()
        return keys


@dataclass(slots=True)
class _Draft:
    deadline: float
    size: int
    task: asyncio.Task[None] = field(init=False)
    text: str | None = None
    covers: int = 0
    was_ready: bool = True
    store_is_down: bool = False
    waiting: int = 0
    outlives_requests: bool = False


class Summariser:
    """`record` hears of each call to a model. With no store, summaries last as long as the process."""

    def __init__(
        self, stored: "StoredSummaries | None" = None, record: Callable[[Record], None] = lambda record: None
    ) -> None:
        self._stored, self.record = stored, record
        self._texts: Cache[bytes, str] = Cache(CACHE_BYTES)
        self._back_offs: Cache[bytes, tuple[float, float]] = Cache(1 << 20)  # by author: until when, and how long
        self._drafts: dict[bytes, _Draft] = {}

    async def summary(self, assignment: Assignment) -> Found:
        key = assignment.key()
        if (text := self._texts.get(key)) is not None:
            return Found("cached", text, len(assignment.digests))
        if (draft := self._drafts.get(key) or self._start(key, assignment)) is None:
            return Found("failed", None, 0)
        draft.waiting += 1
        try:
            await asyncio.wait([draft.task], timeout=max(0, draft.deadline - time.monotonic()))
            draft.outlives_requests = True
        finally:
            draft.waiting -= 1
            if not (draft.waiting or draft.outlives_requests):  # every client that wanted it has left
                self._drafts.pop(key, None)
                draft.task.cancel()
        if draft.covers < len(assignment.digests):
            return Found("failed", draft.text, draft.covers, draft.store_is_down)
        return Found("cached" if draft.was_ready else "fresh", draft.text, draft.covers, draft.store_is_down)

    def prefetch(self, assignment: Assignment) -> None:
        key = assignment.key()
        is_wanted = key not in self._drafts and self._texts.get(key) is None and not self._is_backed_off(assignment)
        if is_wanted and (draft := self._start(key, assignment)):
            draft.outlives_requests = True

    async def close(self) -> None:
        tasks = [draft.task for draft in self._drafts.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: bytes, assignment: Assignment) -> _Draft | None:
        if sum([draft.size for draft in self._drafts.values()]) > DRAFTS_BYTES:
            return None
        keys, now = assignment.keys(), time.monotonic()
        earlier = next(filter(None, map(self._drafts.get, reversed(keys.values()))), None)
        draft = self._drafts[key] = _Draft(now + assignment.writer.rules.timeout, assignment.size + DRAFT_UPKEEP)
        if earlier:
            earlier.outlives_requests = True
            draft.text, draft.covers = earlier.text, earlier.covers
            draft.deadline = earlier.deadline if earlier.deadline < now else draft.deadline
        draft.task = asyncio.create_task(self._run(key, draft, assignment, keys, earlier))
        return draft

    async def _run(
        self, key: bytes, draft: _Draft, assignment: Assignment, keys: dict[int, bytes], earlier: _Draft | None
    ) -> None:
        try:
            if earlier:
                draft.was_ready = False
                await asyncio.wait([earlier.task])
            await self._catch_up(draft, keys)
            if draft.covers < len(assignment.digests) and not self._is_backed_off(assignment):
                draft.was_ready = False
                await self._write_or_await(key, draft, assignment, keys)
        except Exception:
            log.exception("A summary failed.")
            self._back_off(assignment)
        finally:
            if self._drafts.get(key) is draft:
                del self._drafts[key]

    async def _write_or_await(self, key: bytes, draft: _Draft, assignment: Assignment, keys: dict[int, bytes]) -> None:
        while not await self._claim(key, draft, max(SHORTEST_LEASE, 2 * assignment.writer.rules.timeout)):
            await asyncio.sleep(POLL_SECONDS)
            await self._catch_up(draft, {len(assignment.digests): key})
            if draft.covers == len(assignment.digests):
                return
        try:
            while draft.covers < len(assignment.digests):
                written = await assignment.writer.extend(
                    draft.text, assignment.message, draft.covers, len(assignment.digests)
                )
                if written is None:
                    log.warning(
                        "The summariser %r failed. The extract stands in for now.", assignment.writer.route.model
                    )
                    self._back_off(assignment)
                    return
                await self._keep(draft, keys.get(written[1]), *written)
            self._back_offs.put(assignment.author(), (0, 0), 200)
        finally:
            if self._stored and draft.covers < len(assignment.digests):
                with suppress(StoreDown):
                    await self._stored.release(key)

    async def _catch_up(self, draft: _Draft, keys: dict[int, bytes]) -> None:
        """Moves the draft on to the latest summary that memory or the store has."""
        for covers, key in reversed(keys.items()):
            if covers > draft.covers and (text := self._texts.get(key)) is not None:
                draft.text, draft.covers = text, covers
                break
        later = [covers for covers in keys if covers > draft.covers]
        try:
            found = self._stored and await self._stored.latest([keys[covers] for covers in later])
        except StoreDown:
            draft.store_is_down = True
        else:
            if found:
                draft.covers, draft.text = later[found[0]], found[1]
                self._remember(keys[draft.covers], found[1])

    async def _claim(self, key: bytes, draft: _Draft, seconds: float) -> bool:
        try:
            return self._stored is None or await self._stored.claim(key, seconds)
        except StoreDown:
            draft.store_is_down = True
            return True

    async def _keep(self, draft: _Draft, key: bytes | None, text: str, covers: int) -> None:
        if key:
            try:
                text = await self._stored.put(key, text) if self._stored else text
            except StoreDown:
                draft.store_is_down = True
            self._remember(key, text)
        draft.text, draft.covers = text, covers

    def _remember(self, key: bytes, text: str) -> None:
        self._texts.put(key, text, 300 + 4 * len(text))

    def _is_backed_off(self, assignment: Assignment) -> bool:
        return time.monotonic() < (self._back_offs.get(assignment.author()) or (0, 0))[0]

    def _back_off(self, assignment: Assignment) -> None:
        _, last = self._back_offs.get(assignment.author()) or (0, 0)
        seconds = min(max(2 * last, FIRST_BACK_OFF), LONGEST_BACK_OFF)
        self._back_offs.put(assignment.author(), (time.monotonic() + seconds, seconds), 200)
