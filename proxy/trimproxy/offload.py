"""Keeps long work off the event loop, and spares short work the hop to a thread."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LARGE_TO_SCAN = 1 << 20  # bytes that take a few milliseconds to parse or copy
LARGE_TO_TOKENISE = 1 << 16
QUICK_TO_TOKENISE = 640 << 10  # for a built-in tokenizer: some 7 ms, to which a thread would add a third
MANY_ITEMS = 10_000


async def offload(is_long: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.to_thread(work, *args, **kwargs) if is_long else work(*args, **kwargs)
