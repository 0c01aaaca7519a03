"""Keeps each model's window at hand, so that only the first requests for a model wait for a look-up, and briefly.

Ollama's window is known only once the model is loaded. A request waits for that in full, as it would upstream.
"""

import asyncio
import hashlib
import logging
import math
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import TypeVar

from trimproxy.budgets.discovery import SHOWN, Fetch, OllamaModel, discover, lists_windows, load_in_ollama
from trimproxy.budgets.known_windows import Window, known_window
from trimproxy.cache import Cache
from trimproxy.dialects.ollama import OLLAMA
from trimproxy.json_values import Json
from trimproxy.offload import LookUp, RunningLookUps
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Caller

log = logging.getLogger(__name__)
T = TypeVar("T")

REFRESH_SECONDS = 60
WAIT_SECONDS = 3.0  # Requests wait this long from the start of a look-up. A slower one goes on without them.
LOOK_UP_SECONDS = 30.0
LOAD_SECONDS = 300.0  # Ollama itself gives up on a load after this long.
# The first retry comes soon, since LM Studio loads a model on its first use. The wait then doubles.
FIRST_RETRY_SECONDS = 1.0
# Another caller may try again sooner, since one caller's bad key may have caused the failure.
OTHER_CALLER_RETRY_SECONDS = 5
MOST_LOOK_UPS = 64
CACHE_BYTES = 4 << 20
ENTRY_BYTES = 700


@dataclass(slots=True)
class Served:
    """One model on one upstream."""

    name: str  # This is a digest, since a URL may hold credentials.
    window: Window | None
    look_up: LookUp
    times_asked: int = 0
    failed_for: str | None = None
    due_for_others: float = math.inf
    retry_seconds: float = FIRST_RETRY_SECONDS
    ollama: OllamaModel | None = None
    is_from_load: bool = False  # The window was read after the proxy's own load, so it is no other client's.
    needs_load: bool = False
    load: LookUp = field(default_factory=LookUp)

    def window_for(self, asked: int | None) -> Window | None:
        """Returns a request's window: the one that it asks for, as far as the model allows, or else the usual one."""
        if asked is None:
            return self.window
        most = self.window
        if self.ollama:
            most = Window(self.ollama.trained, SHOWN) if self.ollama.trained else None
        return most if most and most.tokens < asked else Window(asked, "the request's own window")


class ServedModels(Cache[tuple[str, str], Served]):
    """What has been found out, by an upstream's URL and a model's name. The server shares it with its playground."""

    def __init__(self) -> None:
        super().__init__(CACHE_BYTES)


class Windows:
    def __init__(self, fetch: Fetch | None, served: ServedModels | None) -> None:
        self._fetch = fetch
        self._served = ServedModels() if served is None else served
        self._running = RunningLookUps()

    def served(self, route: Route) -> Served:
        key = (route.upstream.url, route.model)
        served = self._served.get(key)
        if served is None:
            name = hashlib.sha256(ascii(key).encode()).hexdigest()[:24]
            due = -math.inf if route.model and lists_windows(route.upstream.url) else math.inf
            served = Served(name, known_window(route.model), LookUp(due))
            self._served.put(key, served, ENTRY_BYTES + 4 * len(route.model))
        return served

    async def refresh(self, served: Served, route: Route, caller: Caller) -> None:
        """Starts a look-up if one is due."""
        look_up, now = served.look_up, time.monotonic()
        is_due = now >= look_up.due or (now >= served.due_for_others and caller.tenant != served.failed_for)
        if is_due and self._fetch and not look_up.is_running and len(self._running) < MOST_LOOK_UPS:
            # Requests wait for the first look-up. If that found no window they wait for the second too, since the
            # model may have been loaded by then. They always wait for Ollama, which may have been restarted with a
            # smaller window, and would cut a long prompt without saying so.
            is_awaited = served.times_asked < (1 if served.window else 2) or _is_ollama(served, route)
            work = self._look_up(self._fetch, served, route, caller)
            self._running.start(look_up, work, now + WAIT_SECONDS if is_awaited else now)
        await look_up.wait(now)

    async def load(self, served: Served, route: Route, caller: Caller, options: Json) -> None:
        """Has Ollama load the model, to read its window. Requests that come meanwhile wait for the same load."""
        if self._fetch and not served.load.is_running:
            self._running.start(served.load, self._load(self._fetch, served, route, caller, options), math.inf)
        await served.load.wait(time.monotonic())

    async def close(self) -> None:
        self._fetch = None
        await self._running.cancel()

    async def _look_up(self, fetch: Fetch, served: Served, route: Route, caller: Caller) -> None:
        found = await _within(LOOK_UP_SECONDS, discover(fetch, route, caller), route)
        served.times_asked += 1
        if isinstance(found, OllamaModel):
            served.ollama = found
            if not served.is_from_load:
                served.window = found.likely_window()
            # Another size is either another client's, or that of a server that was restarted with new settings.
            served.needs_load = not (served.is_from_load and served.window and served.window.tokens == found.loaded)
        elif found:
            served.window, served.ollama, served.is_from_load, served.needs_load = found, None, False, False
        elif _is_ollama(served, route):  # Ollama may come up, or get the model, at any moment.
            served.retry_seconds = FIRST_RETRY_SECONDS
        self._plan_next_look_up(served, caller, has_failed=found is None)

    async def _load(self, fetch: Fetch, served: Served, route: Route, caller: Caller, options: Json) -> None:
        window = await _within(LOAD_SECONDS, load_in_ollama(fetch, route, caller, options), route)
        served.needs_load = False
        if window:
            served.window, served.is_from_load = window, True
        self._plan_next_look_up(served, caller, has_failed=window is None)

    def _plan_next_look_up(self, served: Served, caller: Caller, *, has_failed: bool) -> None:
        now = time.monotonic()
        if has_failed:
            served.look_up.due, served.due_for_others = now + served.retry_seconds, now + OTHER_CALLER_RETRY_SECONDS
            served.failed_for = caller.tenant
            served.retry_seconds = min(2 * served.retry_seconds, REFRESH_SECONDS)
            return
        served.look_up.due, served.due_for_others = now + REFRESH_SECONDS, math.inf
        if not served.needs_load:  # Loads that keep failing must come ever more rarely too.
            served.retry_seconds = FIRST_RETRY_SECONDS


def _is_ollama(served: Served, route: Route) -> bool:
    return served.ollama is not None or route.upstream.api == OLLAMA.name


async def _within(seconds: float, finding: Coroutine[None, None, T], route: Route) -> T | None:
    """Returns what was found, or None after any failure, since the request can do without."""
    try:
        async with asyncio.timeout(seconds):
            return await finding
    except Exception as error:  # Only its type is logged, since its text might hold a key.
        log.warning("Could not look up the window of %r: %s", route.model, type(error).__name__)
        return None
