"""Keeps long work off the event loop, and spares short work the hop to a thread."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LARGE_TO_SCAN = 1 << 20  # This many bytes take a few milliseconds to parse or copy.
LARGE_TO_TOKENISE = 1 << 16
QUICK_TO_TOKENISE = 640 << 10  # A built-in tokenizer takes some 7 ms for this, and a thread would add a third.
MANY_ITEMS = 10_000

_uses_threads = ContextVar("uses_threads", default=True)


async def offload(is_long: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    if is_long and _uses_threads.get():
        return await asyncio.to_thread(work, *args, **kwargs)
    return work(*args, **kwargs)


@contextmanager
def without_threads() -> Iterator[None]:
    """For a caller that has nobody else to serve meanwhile."""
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
