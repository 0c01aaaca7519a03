"""Keeps long work out of the way of requests: computing goes to a thread, and look-ups to background tasks."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LARGE_TO_SCAN = 1 << 20  # This many bytes take a few milliseconds to parse or copy.
LARGE_TO_TOKENISE = 1 << 16
QUICK_TO_TOKENISE = 640 << 10  # A built-in tokenizer takes some 7 ms for this, and a thread would add a third.
MANY_ITEMS = 10_000
MANY_TO_RANK = 300  # The extract takes some 10 ms to rank this many messages of the user's.

_uses_threads = ContextVar("uses_threads", default=True)


async def offload(is_long: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Does long work on a thread. Short work is done in place, since the hop to a thread would cost more."""
    if is_long and _uses_threads.get():
        return await asyncio.to_thread(work, *args, **kwargs)
    return work(*args, **kwargs)


@contextmanager
def without_threads() -> Iterator[None]:
    """Has `offload` do all work in place, for a caller that has nobody else to serve meanwhile."""
    token = _uses_threads.set(False)
    try:
        yield
    finally:
        _uses_threads.reset(token)


def run_in_place(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that does no I/O as a plain call, with no event loop and no thread."""
    try:
        with closing(work), without_threads():
            work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("The work waited for I/O, so it needs an event loop.")


@dataclass(slots=True)
class LookUp:
    """A question to an upstream that is asked again from time to time. Requests wait only briefly for the answer."""

    due: float = -math.inf  # The upstream is asked again from this time on.
    wait_until: float = -math.inf  # After this time, requests go on with the last answer.
    task: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        """A forked child has a new event loop, so a task that it inherits never ends, and does not count."""
        return self.task is not None and not self.task.done() and self.task.get_loop() is asyncio.get_running_loop()

    async def wait(self, now: float) -> None:
        """Waits for a running task until `wait_until`. The task goes on even if the waiting request is cancelled."""
        if now < self.wait_until and self.task and self.is_running:
            await asyncio.wait([self.task], timeout=None if self.wait_until == math.inf else self.wait_until - now)


class RunningLookUps(set[asyncio.Task[None]]):
    """Holds the tasks of look-ups until they end, so that they can be counted and cancelled."""

    def start(self, look_up: LookUp, work: Coroutine[None, None, None], wait_until: float) -> None:
        look_up.task, look_up.wait_until = asyncio.create_task(work), wait_until
        self.add(look_up.task)
        look_up.task.add_done_callback(self.discard)

    async def cancel(self) -> None:
        own = [task for task in self if task.get_loop() is asyncio.get_running_loop()]
        for task in own:
            task.cancel()
        await asyncio.gather(*own, return_exceptions=True)
