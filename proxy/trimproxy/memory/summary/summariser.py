"""Has each summary written once, however many requests, workers and replicas want it."""

import asyncio
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Literal, NamedTuple

from trimproxy.cache import Cache
from trimproxy.content import Message
from trimproxy.fitting.table import Table
from trimproxy.ledger.record import Record
from trimproxy.memory.summary.archive import Archive, KeysByCovered, Progress
from trimproxy.memory.summary.writer import Failure, Writer
from trimproxy.offload import MANY_ITEMS, offload
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.call import Call

if TYPE_CHECKING:
    from trimproxy.store.summaries import StoredSummaries

DRAFTS_BYTES = 256 << 20  # No draft is started while those under way keep this much in memory.
DRAFT_UPKEEP_BYTES = 1 << 18
# A summary to extend is sought this many messages back from the cut: near by at first, since it is usually there.
NEAR_MESSAGES, FAR_MESSAGES = 200, 4000
POLL_SECONDS = 0.1

log = logging.getLogger("trimproxy")

# It takes the request, the summariser's route, and the tokens of the question and the most of the answer.
Admit = Callable[[Call, Route, int, int], AbstractContextManager[None]]


@dataclass(frozen=True, slots=True)
class Assignment:
    """One summary that is wanted."""

    key: bytes
    table: Table  # It has a row for each message to cover.
    message: Callable[[int], Message]
    writer: Writer
    request_bytes: int  # The request stays in memory for as long as its assignment does.

    def __len__(self) -> int:
        return len(self.table)

    def last_keys(self, count: int) -> KeysByCovered:
        """Returns the keys of the `count` longest beginnings of these messages, the last of which is all of them."""
        first = max(0, len(self) - count)
        running, keys = sha256(self.writer.author + self.table.content(0, first)), {}
        for covers, digest in enumerate(self.table.digests(first, len(self)), first + 1):
            running.update(digest)
            keys[covers] = running.digest()
        return keys


def key_of(author: bytes, table: Table) -> bytes:
    """Stores hold these keys, so any change here orphans every stored summary."""
    return sha256(author + table.content(0, len(table))).digest()


class Outcome(NamedTuple):
    state: Literal["cached", "fresh", "failed"]
    text: str | None  # After a failure, this is the last good summary, if there is one.
    covers: int
    store_is_down: bool = False


@dataclass(slots=True)
class _PendingSummary:
    """A draft: a summary that is on its way. All the requests that want it share it."""

    assignment: Assignment
    keys: KeysByCovered
    deadline: float  # Requests wait until then. The work goes on afterwards, for the next request.
    progress: Progress = field(default_factory=Progress)
    task: asyncio.Task[None] = field(init=False)
    was_stored: bool = True  # The summary was found in memory or in the store, so no model had to write it.
    requests_waiting: int = 0
    outlives_requests: bool = False

    @property
    def is_complete(self) -> bool:
        return self.progress.covers == len(self.assignment)

    def outcome(self) -> Outcome:
        text, covers, store_is_down = self.progress.text, self.progress.covers, self.progress.store_is_down
        if not self.is_complete:
            return Outcome("failed", text, covers, store_is_down)
        return Outcome("cached" if self.was_stored else "fresh", text, covers, store_is_down)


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
    """What is to be left alone for now: an author, or the key of messages that could not be summarised.

    A summariser that is down, out of quota or wrongly set up would fail any chat, so all of the tenant's chats leave it
    alone for a while. One that turns a transcript down would serve other chats, so only that chat waits.
    """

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


class Summariser:
    """Finds or writes summaries. With no store, they last as long as the process.

    Each call to a model is made within `admit`, which may raise a Refusal, and then `record` hears of it.
    """

    def __init__(
        self,
        stored: "StoredSummaries | None" = None,
        record: Callable[[Record], None] = lambda record: None,
        admit: Admit = lambda call, route, question_tokens, answer_tokens: nullcontext(),
    ) -> None:
        self.record, self.admit = record, admit
        self._archive, self._back_offs = Archive(stored), BackOffs()
        self._drafts_by_process: dict[int, dict[bytes, _PendingSummary]] = defaultdict(dict)

    @property
    def _drafts(self) -> dict[bytes, _PendingSummary]:
        """A forked child must not wait for its parent's drafts, since their tasks never run there."""
        return self._drafts_by_process[os.getpid()]

    def has(self, key: bytes) -> bool:
        """Says whether this summary is in memory or on its way."""
        return key in self._drafts or self._archive.in_memory(key) is not None

    async def summary(self, assignment: Assignment) -> Outcome:
        """Returns the summary, or the best that there is once it has failed or its time is up."""
        if (text := self._archive.in_memory(assignment.key)) is not None:
            return Outcome("cached", text, len(assignment))
        if (draft := await self._draft(assignment)) is None:
            return Outcome("failed", None, 0)
        draft.requests_waiting += 1
        try:
            await asyncio.wait([draft.task], timeout=max(0, draft.deadline - time.monotonic()))
            draft.outlives_requests = True
        finally:
            draft.requests_waiting -= 1
            if not (draft.requests_waiting or draft.outlives_requests):  # Every client that wanted it has left.
                self._forget(draft)
                draft.task.cancel()
        return draft.outcome()

    async def prefetch(self, assignment: Assignment) -> None:
        """Starts on a summary, and does not wait for it."""
        if self.has(assignment.key) or self._back_offs.is_waiting(assignment.writer.author):
            return
        if draft := await self._draft(assignment):
            draft.outlives_requests = True

    async def close(self) -> None:
        tasks = [draft.task for draft in self._drafts.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _draft(self, assignment: Assignment) -> _PendingSummary | None:
        """Returns the draft of this summary, which it starts if need be. Returns None if too many are under way."""
        if draft := self._drafts.get(assignment.key):
            return draft
        keys = await offload(len(assignment) > MANY_ITEMS, assignment.last_keys, NEAR_MESSAGES)
        if len(keys) < len(assignment) and not any(map(self.has, reversed(keys.values()))):
            keys = await offload(True, assignment.last_keys, FAR_MESSAGES)
        # Another request may have started it in the meantime.
        return self._drafts.get(assignment.key) or self._start(assignment, keys)

    def _start(self, assignment: Assignment, keys: KeysByCovered) -> _PendingSummary | None:
        if sum(draft.assignment.request_bytes + DRAFT_UPKEEP_BYTES for draft in self._drafts.values()) > DRAFTS_BYTES:
            return None
        now = time.monotonic()
        draft = _PendingSummary(assignment, keys, now + assignment.writer.rules.timeout)
        # If a summary of the first part of these messages is on its way, this one waits for it and extends it.
        forerunner = next(filter(None, map(self._drafts.get, reversed(keys.values()))), None)
        if forerunner:
            forerunner.outlives_requests = True
            draft.progress, draft.was_stored = Progress(forerunner.progress.text, forerunner.progress.covers), False
            if forerunner.deadline < now:  # No request waits behind a summary that is late already.
                draft.deadline = forerunner.deadline
        self._drafts[assignment.key] = draft
        draft.task = asyncio.create_task(self._complete(draft, forerunner))
        return draft

    def _forget(self, draft: _PendingSummary) -> None:
        if self._drafts.get(draft.assignment.key) is draft:
            del self._drafts[draft.assignment.key]

    async def _complete(self, draft: _PendingSummary, forerunner: _PendingSummary | None) -> None:
        try:
            if forerunner:
                await asyncio.wait([forerunner.task])
            await self._archive.catch_up(draft.progress, draft.keys)
            if not (draft.is_complete or self._is_backed_off(draft)):
                draft.was_stored = False
                if await self._wait_for_lease(draft):
                    async with self._archive.holding(draft.assignment.key):
                        await self._write(draft)
        except Refusal as refusal:  # No upstream was called, so the next request need not wait to try again.
            log.warning("The summariser was not called, and the extract stands in. %s", refusal.message)
        except Exception:
            log.exception("A summary failed.")
            self._back_off(draft, Failure("an error", is_the_summarisers=False, covers=len(draft.assignment)))
        finally:
            self._forget(draft)

    async def _wait_for_lease(self, draft: _PendingSummary) -> bool:
        """Waits until this process may write the summary. Returns False if another has written it instead."""
        key, has_waited = draft.assignment.key, False
        while not await self._archive.claim(draft.progress, key):
            has_waited = True
            await asyncio.sleep(POLL_SECONDS)
            await self._archive.catch_up(draft.progress, {len(draft.assignment): key})
            if draft.is_complete:
                return False
        if has_waited:  # The last holder may have got part of the way.
            await self._archive.catch_up(draft.progress, draft.keys)
        return True

    async def _write(self, draft: _PendingSummary) -> None:
        """Extends the summary by one chunk of messages after another, and keeps the summary of each."""
        assignment, progress, writer = draft.assignment, draft.progress, draft.assignment.writer
        while not draft.is_complete:
            written = await writer.extend(progress.text, assignment.message, range(progress.covers, len(assignment)))
            if isinstance(written, Failure):
                log.warning("The summariser %r failed: %s. The extract stands in.", writer.route.model, written.reason)
                self._back_off(draft, written)
                return
            self._back_offs.worked(writer.author)
            text = written.text
            if key := draft.keys.get(written.covers):
                text = await self._archive.add(progress, key, text)
            progress.text, progress.covers = text, written.covers

    def _failed_key(self, draft: _PendingSummary) -> bytes | None:
        """Returns the key of messages that have failed before, if the draft has yet to get past them."""
        return self._back_offs.first_failed([key for at, key in draft.keys.items() if at > draft.progress.covers])

    def _is_backed_off(self, draft: _PendingSummary) -> bool:
        if self._back_offs.is_waiting(draft.assignment.writer.author):
            return True
        failed = self._failed_key(draft)
        return failed is not None and self._back_offs.is_waiting(failed)

    def _back_off(self, draft: _PendingSummary, failure: Failure) -> None:
        """Has the chat wait, and the tenant's other chats too if the fault is the summariser's.

        The chat has a wait of its own even then. If it is this chat that makes the server fail, the others' successes
        keep their wait short, while its own grows.
        """
        key = self._failed_key(draft) or draft.keys.get(failure.covers, draft.assignment.key)
        if failure.is_the_summarisers:
            self._back_offs.failed(draft.assignment.writer.author, AFTER_AN_OUTAGE)
            self._back_offs.failed(key, AFTER_AN_OUTAGE)
        else:
            self._back_offs.failed(key, AFTER_A_REFUSAL)
