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
from trimproxy.memory.summary_writer import Writer
from trimproxy.store.errors import StoreDown

if TYPE_CHECKING:
    from trimproxy.store.summaries import Summaries

CACHE_BYTES = 16 << 20
JOBS_BYTES = 256 << 20
JOB_UPKEEP = 1 << 18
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
class Order:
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
class _Job:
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
    def __init__(self, stored: "Summaries | None") -> None:
        self._stored = stored
        self._texts: Cache[bytes, str] = Cache(CACHE_BYTES)
        self._back_offs: Cache[bytes, tuple[float, float]] = Cache(1 << 20)  # by author: until when, and how long
        self._jobs: dict[bytes, _Job] = {}

    async def summary(self, order: Order) -> Found:
        key = order.key()
        if (text := self._texts.get(key)) is not None:
            return Found("cached", text, len(order.digests))
        if (job := self._jobs.get(key) or self._start(key, order)) is None:
            return Found("failed", None, 0)
        job.waiting += 1
        try:
            await asyncio.wait([job.task], timeout=max(0, job.deadline - time.monotonic()))
            job.outlives_requests = True
        finally:
            job.waiting -= 1
            if not (job.waiting or job.outlives_requests):  # every client that wanted it has left
                self._jobs.pop(key, None)
                job.task.cancel()
        if job.covers < len(order.digests):
            return Found("failed", job.text, job.covers, job.store_is_down)
        return Found("cached" if job.was_ready else "fresh", job.text, job.covers, job.store_is_down)

    def prefetch(self, order: Order) -> None:
        key = order.key()
        is_wanted = key not in self._jobs and self._texts.get(key) is None and not self._is_backed_off(order)
        if is_wanted and (job := self._start(key, order)):
            job.outlives_requests = True

    async def close(self) -> None:
        tasks = [job.task for job in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: bytes, order: Order) -> _Job | None:
        if sum([job.size for job in self._jobs.values()]) > JOBS_BYTES:
            return None
        keys, now = order.keys(), time.monotonic()
        earlier = next(filter(None, map(self._jobs.get, reversed(keys.values()))), None)
        job = self._jobs[key] = _Job(now + order.writer.rules.timeout, order.size + JOB_UPKEEP)
        if earlier:
            earlier.outlives_requests = True
            job.text, job.covers = earlier.text, earlier.covers
            job.deadline = earlier.deadline if earlier.deadline < now else job.deadline
        job.task = asyncio.create_task(self._run(key, job, order, keys, earlier))
        return job

    async def _run(self, key: bytes, job: _Job, order: Order, keys: dict[int, bytes], earlier: _Job | None) -> None:
        try:
            if earlier:
                job.was_ready = False
                await asyncio.wait([earlier.task])
            await self._catch_up(job, keys)
            if job.covers < len(order.digests) and not self._is_backed_off(order):
                job.was_ready = False
                await self._write_or_await(key, job, order, keys)
        except Exception:
            log.exception("A summary failed.")
            self._back_off(order)
        finally:
            if self._jobs.get(key) is job:
                del self._jobs[key]

    async def _write_or_await(self, key: bytes, job: _Job, order: Order, keys: dict[int, bytes]) -> None:
        while not await self._claim(key, job, max(SHORTEST_LEASE, 2 * order.writer.rules.timeout)):
            await asyncio.sleep(POLL_SECONDS)
            await self._catch_up(job, {len(order.digests): key})
            if job.covers == len(order.digests):
                return
        try:
            while job.covers < len(order.digests):
                written = await order.writer.extend(job.text, order.message, job.covers, len(order.digests))
                if written is None:
                    log.warning("The summariser %r failed. The extract stands in for now.", order.writer.route.model)
                    self._back_off(order)
                    return
                await self._keep(job, keys.get(written[1]), *written)
            self._back_offs.put(order.author(), (0, 0), 200)
        finally:
            if self._stored and job.covers < len(order.digests):
                with suppress(StoreDown):
                    await self._stored.release(key)

    async def _catch_up(self, job: _Job, keys: dict[int, bytes]) -> None:
        """Moves the job on to the latest summary that memory or the store has."""
        for covers, key in reversed(keys.items()):
            if covers > job.covers and (text := self._texts.get(key)) is not None:
                job.text, job.covers = text, covers
                break
        later = [covers for covers in keys if covers > job.covers]
        try:
            found = self._stored and await self._stored.latest([keys[covers] for covers in later])
        except StoreDown:
            job.store_is_down = True
        else:
            if found:
                job.covers, job.text = later[found[0]], found[1]
                self._remember(keys[job.covers], found[1])

    async def _claim(self, key: bytes, job: _Job, seconds: float) -> bool:
        try:
            return self._stored is None or await self._stored.claim(key, seconds)
        except StoreDown:
            job.store_is_down = True
            return True

    async def _keep(self, job: _Job, key: bytes | None, text: str, covers: int) -> None:
        if key:
            try:
                text = await self._stored.put(key, text) if self._stored else text
            except StoreDown:
                job.store_is_down = True
            self._remember(key, text)
        job.text, job.covers = text, covers

    def _remember(self, key: bytes, text: str) -> None:
        self._texts.put(key, text, 300 + 4 * len(text))

    def _is_backed_off(self, order: Order) -> bool:
        return time.monotonic() < (self._back_offs.get(order.author()) or (0, 0))[0]

    def _back_off(self, order: Order) -> None:
        _, last = self._back_offs.get(order.author()) or (0, 0)
        seconds = min(max(2 * last, FIRST_BACK_OFF), LONGEST_BACK_OFF)
        self._back_offs.put(order.author(), (time.monotonic() + seconds, seconds), 200)
