"""Keeps each model's window at hand, so that only the first requests for a model wait for a look-up, and briefly."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

from trimproxy.budgets.discovery import Fetch, discover, lists_windows
from trimproxy.budgets.known_windows import Window, known_window
from trimproxy.cache import Cache
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Caller

log = logging.getLogger(__name__)

REFRESH_SECONDS = 60
WAIT_SECONDS = 3.0  # from the start of a look-up; a slower one goes on with no request waiting
LOOK_UP_SECONDS = 30.0
FIRST_RETRY_SECONDS = 1.0  # soon, since Ollama and LM Studio load a model on its first use; it then doubles
OTHER_CALLER_RETRY_SECONDS = 5  # the failure may have been one caller's bad key
MOST_LOOK_UPS = 64
CACHE_BYTES = 4 << 20
ENTRY_BYTES = 700


@dataclass(slots=True)
class Served:
    """One model on one upstream."""

    name: str  # a digest, since a URL may hold credentials
    window: Window | None
    due: float  # when to ask the upstream again
    times_asked: int = 0
    wait_until: float = -math.inf
    failed_for: str | None = None
    due_for_others: float = math.inf
    retry_seconds: float = FIRST_RETRY_SECONDS
    look_up: asyncio.Task[None] | None = None


class Windows:
    def __init__(self, fetch: Fetch | None, clock: Callable[[], float]) -> None:
        self._fetch = fetch
        self._clock = clock
        self._served: Cache[tuple[str, str], Served] = Cache(CACHE_BYTES)
        self._look_ups: set[asyncio.Task[None]] = set()

    def served(self, route: Route) -> Served:
        key = (route.upstream.url, route.model)
        served = self._served.get(key)
        if served is None:
            name = hashlib.sha256(ascii(key).encode()).hexdigest()[:24]
            due = -math.inf if route.model and lists_windows(route.upstream.url) else math.inf
            served = Served(name, known_window(route.model), due)
            self._served.put(key, served, ENTRY_BYTES + 4 * len(route.model))
        return served

    async def refresh(self, served: Served, route: Route, caller: Caller) -> None:
        """Starts a look-up if one is due."""
        now = self._clock()
        is_due = now >= served.due or (now >= served.due_for_others and caller.tenant != served.failed_for)
        if is_due and self._fetch and not served.look_up and len(self._look_ups) < MOST_LOOK_UPS:
            served.look_up = asyncio.create_task(self._look_up(self._fetch, served, route, caller))
            self._look_ups.add(served.look_up)
            served.look_up.add_done_callback(self._look_ups.discard)
            # The second may be the first to find the model loaded, and Ollama truncates without a word.
            if served.times_asked < (1 if served.window else 2):
                served.wait_until = now + WAIT_SECONDS
        if served.look_up and now < served.wait_until:
            # Unlike a plain await, this leaves it running if the request is cancelled.
            await asyncio.wait([served.look_up], timeout=served.wait_until - now)

    async def close(self) -> None:
        self._fetch = None
        for task in self._look_ups:
            task.cancel()
        await asyncio.gather(*self._look_ups, return_exceptions=True)

    async def _look_up(self, fetch: Fetch, served: Served, route: Route, caller: Caller) -> None:
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                window = await discover(fetch, route, caller)
        except Exception as error:  # the request can do without; the error's text might hold a key
            log.warning("Could not look up the window of %r: %s", route.model, type(error).__name__)
            window = None
        now = self._clock()
        served.times_asked += 1
        served.look_up, served.wait_until = None, -math.inf
        if window:
            served.window, served.retry_seconds = window, FIRST_RETRY_SECONDS
            served.due, served.due_for_others = now + REFRESH_SECONDS, math.inf
        else:
            served.due, served.due_for_others = now + served.retry_seconds, now + OTHER_CALLER_RETRY_SECONDS
            served.failed_for = caller.tenant
            served.retry_seconds = min(2 * served.retry_seconds, REFRESH_SECONDS)
