"""Takes finished exchanges from the server, and writes their captures on a thread. No failure here fails a chat."""

import asyncio
import logging
import math
import time
from collections import deque
from pathlib import Path

from trimproxy.captures import folder
from trimproxy.captures.capture import file_for
from trimproxy.exchange import Exchange
from trimproxy.ledger.record import Record
from trimproxy.policy.schema import CaptureSettings

MOST_WAITING_BYTES = 256 << 20
UPKEEP_BYTES = 1 << 13  # An exchange holds about this much besides its bodies.
EXPIRY_SECONDS = 600
SHARE_BETWEEN_EXPIRIES = 0.025  # Expiry also runs once a worker has written this share of the folder's limit.

log = logging.getLogger("trimproxy")


class Recorder:
    """One worker's queue of captures. Use it from the event loop."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[CaptureSettings, Exchange, Record, str]] = deque()
        self._waiting_bytes = self._written_bytes = self._missed = 0
        self._expired_at = -math.inf
        self._flushing = asyncio.Lock()

    def record(self, settings: CaptureSettings, exchange: Exchange, record: Record, admin_key: str) -> None:
        if self._waiting_bytes > MOST_WAITING_BYTES:
            self._miss(record, "they come faster than the disk takes them")
        else:
            self._waiting.append((settings, exchange, record, admin_key))
            self._waiting_bytes += _size_of(exchange)

    async def flush(self, current: CaptureSettings | None) -> None:
        """Writes all that was recorded so far, and keeps the policy's current folder within its limits."""
        async with self._flushing:
            if batch := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                try:
                    await asyncio.to_thread(self._write_all, batch)
                finally:
                    self._waiting_bytes -= sum([_size_of(exchange) for _, exchange, *_ in batch])
            if current and time.monotonic() > self._expired_at + EXPIRY_SECONDS:
                await asyncio.to_thread(self._expire, current)

    def _write_all(self, batch: list[tuple[CaptureSettings, Exchange, Record, str]]) -> None:
        for settings, exchange, record, admin_key in batch:
            try:
                self._write(settings, record.id, file_for(exchange, record, admin_key))
            except OSError as error:
                self._miss(record, f"cannot write to {settings.folder}: {error.strerror}")
            except Exception as error:  # Its own words might quote a message.
                self._miss(record, type(error).__name__)

    def _write(self, settings: CaptureSettings, id: str, data: bytes) -> None:
        limit = settings.max_mb << 20
        if len(data) > folder.SHARE_AFTER_EXPIRY * limit:  # It would drive out all the others, and then itself.
            log.warning("Request %s is too large to capture. Raise `capture.max_mb`.", id)
            return
        folder.write(Path(settings.folder), id, data)
        if self._missed:
            log.warning("Requests are captured again. %d were missed.", self._missed)
            self._missed = 0
        self._written_bytes += folder.size_on_disk(len(data))
        if self._written_bytes > SHARE_BETWEEN_EXPIRIES * limit:
            self._expire(settings)

    def _expire(self, settings: CaptureSettings) -> None:
        self._written_bytes, self._expired_at = 0, time.monotonic()
        try:
            folder.expire(settings)
        except OSError as error:
            log.warning("Cannot expire the captures in %s: %s.", settings.folder, error.strerror)

    def _miss(self, record: Record, cause: str) -> None:
        if not self._missed:
            log.warning("Requests go uncaptured, from %s on: %s.", record.id, cause)
        self._missed += 1


def _size_of(exchange: Exchange) -> int:
    return UPKEEP_BYTES + len(exchange.prompt.request.body) + len(exchange.result.body or b"")
