"""Keeps long work off the event loop, and spares short work the hop to a thread."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LARGE_TO_SCAN = 1 << 20  # This many bytes take a few milliseconds to parse or copy.
LARGE_TO_TOKENISE = 1 << 16
QUICK_TO_TOKENISE = 640 << 10  # A built-in tokenizer takes some 7 ms for this, and a thread would add a third.
MANY_ITEMS = 10_000

_has_loop = ContextVar("has_loop", default=True)


async def offload(is_long: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    if is_long and _has_loop.get():
        return await asyncio.to_thread(work, *args, **kwargs)
    return work(*args, **kwargs)


def run_in_place(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that does no I/O as a plain call, with no event loop and no thread."""
    token = _has_loop.set(False)
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        work.close()
        _has_loop.reset(token)
    raise RuntimeError("The work waited for I/O, so it needs an event loop.")
