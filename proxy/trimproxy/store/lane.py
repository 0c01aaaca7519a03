"""A few threads with a bounded queue, for one kind of blocking call."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Abandoned = Callable[[], bool]
Job = Callable[[Abandoned], T]

MAX_WAITING = 4096
TICKS = 4  # a time-out runs in ticks, so that a stall of this process uses up one and is not blamed on the store


class Lane:
    """Unlike an executor's, its threads are daemons: a database that hangs cannot keep the process from ending."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._jobs: SimpleQueue[tuple[Job[Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    async def run(self, job: Job[T], timeout: float | None) -> T:
        """Raises TimeoutError, at once if the queue is full. The job can ask whether its caller has given up."""
        if self._jobs.qsize() >= MAX_WAITING:
            raise TimeoutError
        while len(self._threads) < self.width:
            self._threads.append(threading.Thread(target=self._serve, name="store", daemon=True))
            self._threads[-1].start()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        try:
            for _ in range(TICKS):
                await asyncio.wait([future], timeout=timeout and timeout / TICKS)
                if future.done():
                    return future.result()
            raise TimeoutError
        finally:
            future.cancel()

    def stop(self, deadline: float) -> None:
        """Blocks until the queued jobs are done, or until `deadline` on the monotonic clock."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._threads = []

    def _serve(self) -> None:
        while entry := self._jobs.get():
            _perform(*entry)


def _perform(job: Job[T], future: asyncio.Future[T]) -> None:
    if future.done():
        return
    result, failure = None, None
    try:
        result = job(future.done)
    except Exception as error:
        failure = error
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


def _settle(future: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if future.done():
        return
    if failure is None:
        future.set_result(result)
    else:
        future.set_exception(failure)
