"""The finished summaries, in memory and in the store, and the leases on those that are being written."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trimproxy.cache import Cache
from trimproxy.store.errors import StoreDown

if TYPE_CHECKING:
    from trimproxy.store.summaries import StoredSummaries

CACHE_BYTES = 16 << 20
# A lease is short and its holder keeps renewing it, so that of a process that was killed is soon free.
LEASE_SECONDS = 3.0
RENEWALS_A_LEASE = 3

KeysByCovered = dict[int, bytes]  # Each key stands under the number of messages that it covers, in rising order.


@dataclass(slots=True)
class Progress:
    """The best summary so far on the way to one that is wanted."""

    text: str | None = None
    covers: int = 0
    store_is_down: bool = False


class Archive:
    """The finished summaries. It goes on from memory alone while the store is down, or if there is none."""

    def __init__(self, stored: "StoredSummaries | None") -> None:
        self._stored = stored
        self._texts: Cache[bytes, str] = Cache(CACHE_BYTES)

    def in_memory(self, key: bytes) -> str | None:
        return self._texts.get(key)

    async def catch_up(self, progress: Progress, keys: KeysByCovered) -> None:
        """Moves `progress` on to the latest of these summaries that memory or the store has."""
        later = []
        for covers, key in reversed(keys.items()):
            if covers <= progress.covers:
                break
            if (text := self._texts.get(key)) is not None:
                progress.text, progress.covers = text, covers
                break
            later.append(covers)
        later.reverse()
        try:
            if self._stored and (found := await self._stored.latest([keys[covers] for covers in later])):
                progress.covers, progress.text = later[found[0]], found[1]
                self._remember(keys[progress.covers], progress.text)
        except StoreDown:
            progress.store_is_down = True

    async def add(self, progress: Progress, key: bytes, text: str) -> str:
        """Keeps a summary, and returns the text to use: another replica's, if that was stored first."""
        try:
            if self._stored:
                text = await self._stored.put(key, text)
        except StoreDown:
            progress.store_is_down = True
        self._remember(key, text)
        return text

    async def claim(self, progress: Progress, key: bytes) -> bool:
        """Tries to take the lease on a summary, and says whether this process may write it."""
        try:
            return self._stored is None or await self._stored.claim(key, LEASE_SECONDS)
        except StoreDown:
            progress.store_is_down = True
            return True

    @asynccontextmanager
    async def holding(self, key: bytes) -> AsyncIterator[None]:
        """Keeps a claimed lease alive, and ends it afterwards."""
        if self._stored is None:
            yield
            return
        renewing = asyncio.create_task(_keep_renewing(self._stored, key))
        try:
            yield
        finally:
            renewing.cancel()
            if self._texts.get(key) is None:  # Storing a summary has ended its lease already.
                with suppress(StoreDown):
                    await self._stored.release(key)

    def _remember(self, key: bytes, text: str) -> None:
        self._texts.put(key, text, 300 + 4 * len(text))


async def _keep_renewing(stored: "StoredSummaries", key: bytes) -> None:
    while True:
        await asyncio.sleep(LEASE_SECONDS / RENEWALS_A_LEASE)
        with suppress(StoreDown):
            await stored.renew(key, LEASE_SECONDS)
