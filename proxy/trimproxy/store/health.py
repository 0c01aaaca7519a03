"""Remembers that the store is down, so that requests do not each wait to find out, and the log says it once."""

import logging
import time

from trimproxy.store.errors import StoreDown

log = logging.getLogger("trimproxy.store")

PAUSE_SECONDS = 1.0


class Health:
    """Reads and writes are judged apart: a store that is locked or full can still be read."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._next_try: dict[bool, float] = {}  # by `write`
        self._reason = ""

    def admit(self, write: bool) -> None:
        """While the store is down, lets one call through after each pause, to see whether it is back."""
        if write in self._next_try:
            if time.monotonic() < self._next_try[write]:
                raise StoreDown(self._reason)
            self._next_try[write] = time.monotonic() + PAUSE_SECONDS

    def refuse_if_down(self) -> None:
        if False in self._next_try:  # reads
            raise StoreDown(self._reason)

    def failed(self, write: bool, reason: str) -> None:
        if not self._next_try:
            log.warning("%s Requests go on without it until it is back.", reason)
        self._next_try[write] = time.monotonic() + PAUSE_SECONDS
        self._reason = reason

    def worked(self, write: bool) -> None:
        if not self._next_try:
            return
        self._next_try.pop(False, None)
        if write:
            self._next_try.pop(True, None)
        if not self._next_try:
            log.warning("The store %s is back.", self._name)
