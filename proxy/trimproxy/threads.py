"""Lets blocking code and async code call each other.

Every thread here is a daemon, unlike an executor's. So a database that hangs, or a summary that nobody waits for,
never keeps a program from ending.
"""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

CLEAN_UP_SECONDS = 1

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # Each process has its own, since a fork keeps no thread.
_lock = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        with _lock:
            if os.getpid() not in _loops:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="trimproxy-loop", daemon=True).start()
                _loops[os.getpid()] = loop
    return _loops[os.getpid()]


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs the work on an event loop in the background, and waits for it. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def clean_up(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Starts the work, and waits only briefly. The garbage collector may call this, even on the loop's own thread."""
    if not sys.is_finalizing():
        wait([asyncio.run_coroutine_threadsafe(work(), _loop())], CLEAN_UP_SECONDS)


class Lane:
    """A few threads that take blocking jobs in order. They have the context variables of the first job's caller."""

    def __init__(self, width: int = 1) -> None:
        self.width = width
        self.jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Queues a job. It is skipped if its future is cancelled before a thread is free for it."""
        while len(self._threads) < self.width:
            thread = threading.Thread(target=copy_context().run, args=[self._work], name="trimproxy-call", daemon=True)
            self._threads.append(thread)
            thread.start()
        future: Future[T] = Future()
        self.jobs.put((future, job))
        return asyncio.wrap_future(future)

    def stop(self, deadline: float = 0) -> None:
        """Has the threads end after the queued jobs, and waits for that until `deadline` on the monotonic clock."""
        for _ in self._threads:
            self.jobs.put(None)
        while self._threads:
            self._threads.pop().join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        for future, job in iter(self.jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)
