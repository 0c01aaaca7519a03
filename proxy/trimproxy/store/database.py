"""The store: transactions on threads of their own, with a time limit, on SQLite or PostgreSQL."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection, Engine, Executable
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from trimproxy.refusal import SetupError
from trimproxy.store.errors import Health, Rejected, StoreDown
from trimproxy.store.postgres import Postgres
from trimproxy.store.sqlite import Sqlite
from trimproxy.threads import Lane

T = TypeVar("T")
Work = Callable[[Connection], T]

REQUEST_SECONDS = 1.0
OPEN_SECONDS = 5.0
CLOSE_SECONDS = 2.0
MOST_WAITING = 4096
# A time-out is waited out in this many parts. If this process itself stalls, that uses up only one part, so the store
# is not blamed for it.
TICKS = 4


class Store:
    def __init__(self, location: str) -> None:
        on_server = "://" in location
        self._backend = Postgres(location) if on_server else Sqlite(location)
        self.name = self._backend.name  # The name holds no password, so it is safe to print.
        self.health = Health(self.name)
        # The key says whether a call writes, and whether it is urgent. No kind of call queues behind another.
        self._lanes = {
            (False, True): Lane(3 if on_server else 1),
            (True, True): Lane(2 if on_server else 1),
            (False, False): Lane(2),
            (True, False): Lane(1),
        }
        self._engine: Engine | None = None
        self._checked = False
        self._checking = threading.Lock()

    async def open(self) -> None:
        """Raises SetupError for a lasting mistake. A store that is merely down is logged, and opened later."""
        opening = self._lanes[True, False].run(lambda: self._prepare(None))
        try:
            # A long migration is not broken off: it goes on behind a server that has started.
            await asyncio.wait_for(opening, OPEN_SECONDS)
        except TimeoutError:
            self.health.failed(False, self._too_slow())
        except StoreDown as error:
            self.health.failed(False, str(error))

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_SECONDS
        for lane in self._lanes.values():
            lane.stop(deadline)
        if self._engine is not None:
            self._engine.dispose()

    async def run(self, work: Work[T], *, write: bool = False, timeout: float | None = REQUEST_SECONDS) -> T:
        """Runs `work` in one transaction, which is committed only if `write` is set. Raises StoreDown.

        With the default time-out the call is urgent: it fails at once while the store is known to be down. Pass a
        longer one, or None, for work that no chat request waits for. A write whose caller has given up is rolled
        back, unless its commit had begun.
        """
        urgent = timeout is not None and timeout <= REQUEST_SECONDS
        if urgent:
            self.health.admit(write)
        try:
            result = await self._in_lane(self._lanes[write, urgent], work, write, timeout)
        except Rejected:
            raise
        except (TimeoutError, SetupError) as error:
            reason = str(error) or self._too_slow()
            if urgent or write:  # A slow report says nothing about the store's health.
                self.health.failed(write, reason)
            raise StoreDown(reason) from None
        self.health.worked(write)
        return result

    async def execute(self, statement: Executable, timeout: float = REQUEST_SECONDS) -> None:
        """Runs one statement that writes, as `run` would."""
        await self.run(lambda connection: connection.execute(statement).close(), write=True, timeout=timeout)

    def run_sync(self, work: Work[T], *, write: bool = False) -> T:
        """Runs `work` as `run` does, but blocks and has no time limit.

        Commands use it, and need no `open`. It raises SetupError, of which StoreDown is a kind.
        """
        return self._transact(work, write, None, threading.Event())

    async def _in_lane(self, lane: Lane, work: Work[T], write: bool, seconds: float | None) -> T:
        """Raises TimeoutError once the time is up, or at once if the lane's queue is full."""
        if lane.jobs.qsize() >= MOST_WAITING:
            raise TimeoutError
        abandoned = threading.Event()
        future = lane.run(lambda: self._transact(work, write, seconds, abandoned))
        try:
            for _ in range(TICKS):
                await asyncio.wait([future], timeout=seconds and seconds / TICKS)
                if future.done():
                    return future.result()
            raise TimeoutError
        finally:
            abandoned.set()
            future.cancel()

    def _transact(self, work: Work[T], write: bool, seconds: float | None, abandoned: threading.Event) -> T:
        engine = self._prepare(seconds)
        try:
            with engine.connect() as connection:
                self._backend.begin(connection, write, seconds)
                result = work(connection)
                if write and not abandoned.is_set():
                    connection.commit()
                return result
        except (DataError, IntegrityError) as error:  # Their messages quote values.
            raise Rejected(f"The store {self.name} rejected a value: {type(error.orig).__name__}.") from None
        except (DBAPIError, sqlite3.Error, StoreDown) as error:
            self._checked = False  # The store that comes back may be another database, so its schema is checked again.
            raise (error if isinstance(error, StoreDown) else self._down(error)) from None

    def _prepare(self, seconds: float | None) -> Engine:
        if self._engine is not None and self._checked:
            return self._engine
        with self._checking:
            if self._engine is None:
                self._engine = self._backend.engine(sum(lane.width for lane in self._lanes.values()))
            try:
                if not self._checked:
                    self._backend.prepare(self._engine, seconds)
            except (DBAPIError, sqlite3.Error) as error:
                if self._backend.is_lasting(_cause(error)):
                    raise SetupError(f"Cannot use the store {self.name}: {_reason(error)}. Check `store`.") from None
                raise self._down(error) from None
            self._checked = True
            return self._engine

    def _down(self, error: Exception) -> StoreDown:
        return StoreDown(f"The store {self.name} is down: {_reason(error)}.")

    def _too_slow(self) -> str:
        return f"The store {self.name} did not answer in time: it is locked, overloaded or out of reach."


def _cause(error: Exception) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error


def _reason(error: Exception) -> str:
    """Returns the first line of a driver's error. The next ones may quote rows, and so are not safe to print."""
    return " ".join(str(_cause(error)).partition("\n")[0].split())
