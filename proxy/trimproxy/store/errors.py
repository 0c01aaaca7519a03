"""The errors of the store, and its health. A failure is remembered, so that later requests need not wait to find out.

No message holds a password or a query's parameters.
"""

import logging
import time

from trimproxy.refusal import SetupError

log = logging.getLogger("trimproxy.store")

PAUSE_SECONDS = 1.0
LOCK_SECONDS = 30.0  # A call with no time-out of its own fails once it has waited this long for a lock.


class StoreDown(SetupError):
    """The store is locked, full, gone or too slow for now. A server carries on without it; a command stops."""


class Rejected(StoreDown):
    """The store works, but will never take these values. Trying again does not help."""


class Health:
    """Reads and writes are judged apart: a store that is locked or full can still be read."""

    def __init__(self, name: str) -> None:
        self._name = name
        # This says when to try again: under True for writes, and under False for reads. An entry means that they fail.
        self._next_try: dict[bool, float] = {}
        self._reason = ""

    def admit(self, write: bool) -> None:
        """Raises StoreDown while the store is down, but lets one call through after each pause to see if it is back."""
        if write in self._next_try:
            if time.monotonic() < self._next_try[write]:
                raise StoreDown(self._reason)
            self._next_try[write] = time.monotonic() + PAUSE_SECONDS

    def refuse_if_down(self) -> None:
        if False in self._next_try:  # The last read failed.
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
