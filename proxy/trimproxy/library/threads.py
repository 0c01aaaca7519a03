"""Lets blocking code use the pipeline, whose summaries and timers need an event loop.

Every thread here is a daemon, so that a summary that nobody waits for never keeps a program from ending.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

CLEAN_UP_SECONDS = 1

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # They go by process, since a fork keeps no thread.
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
    """Runs the work on the library's event loop, and waits for it. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def clean_up(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Starts the work, and waits only briefly. The garbage collector may call this, even on the loop's own thread."""
    if not sys.is_finalizing():
        wait([asyncio.run_coroutine_threadsafe(work(), _loop())], CLEAN_UP_SECONDS)


class CallThread:
    """Takes the blocking steps of one upstream call in order, with the context variables of whoever made it."""

    def __init__(self) -> None:
        self._steps: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        threading.Thread(target=copy_context().run, args=[self._work], name="trimproxy-call", daemon=True).start()

    def run(self, step: Callable[[], T]) -> asyncio.Future[T]:
        future: Future[T] = Future()
        self._steps.put((future, step))
        return asyncio.wrap_future(future)

    def end(self) -> None:
        """Ends the thread, once it has taken the steps that it was given."""
        self._steps.put(None)

    def _work(self) -> None:
        for future, step in iter(self._steps.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(step())
                except BaseException as error:
                    future.set_exception(error)
