"""What SQLite and PostgreSQL each supply to the store. Everything here blocks."""

from typing import Protocol

from sqlalchemy import Connection, Engine

LOCK_SECONDS = 30.0  # the longest that a call with no time-out waits for a lock


class Backend(Protocol):
    name: str  # safe to print

    def engine(self, connections: int) -> Engine:
        """Does not connect. Raises SetupError for a location that cannot work."""

    def prepare(self, engine: Engine, seconds: float | None) -> None:
        """Checks the schema, and creates or migrates it, while other processes may be doing the same."""

    def begin(self, connection: Connection, write: bool, seconds: float | None) -> None:
        """Starts a transaction that the database itself breaks off after `seconds`."""

    def reason(self, error: BaseException) -> str:
        """One line about a driver's error, safe to print."""

    def is_lasting(self, error: BaseException) -> bool:
        """Whether a driver's error on opening is a mistake that waiting will not mend."""
