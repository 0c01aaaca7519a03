"""The store: transactions on threads of their own, with a time limit, on SQLite or PostgreSQL."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection, Engine, Table, bindparam, select
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from trimproxy.refusal import SetupError
from trimproxy.store.backend import Backend
from trimproxy.store.errors import Rejected, StoreDown
from trimproxy.store.health import Health
from trimproxy.store.lane import Abandoned, Lane
from trimproxy.store.postgres import Postgres
from trimproxy.store.schema import counters
from trimproxy.store.sqlite import Sqlite

__all__ = ["Rejected", "Store", "StoreDown", "add_to_counter", "insert"]

T = TypeVar("T")
_COUNTER = select(counters.c.value).where(counters.c.name == bindparam("name"))

REQUEST_SECONDS = 1.0
OPEN_SECONDS = 5.0
CLOSE_SECONDS = 2.0


class Store:
    def __init__(self, location: str) -> None:
        on_server = "://" in location
        self._backend: Backend = Postgres(location) if on_server else Sqlite(location)
        self.name = self._backend.name  # holds no password
        self._health = Health(self.name)
        self._lanes = {  # by (write, urgent), so that no kind of call queues behind another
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
        opening = self._lanes[True, False].run(lambda _: self._prepare(None), None)
        try:
            # A long migration is not broken off: it goes on behind a server that has started.
            await asyncio.wait_for(opening, OPEN_SECONDS)
        except TimeoutError:
            self._health.failed(False, self._too_slow())
        except StoreDown as error:
            self._health.failed(False, str(error))

    async def close(self) -> None:
        await asyncio.to_thread(self.close_sync)

    def close_sync(self) -> None:
        deadline = time.monotonic() + CLOSE_SECONDS
        for lane in self._lanes.values():
            lane.stop(deadline)
        if self._engine is not None:
            self._engine.dispose()

    async def run(
        self, work: Callable[[Connection], T], *, write: bool = False, timeout: float | None = REQUEST_SECONDS
    ) -> T:
        """Runs `work` in one transaction, which is committed only if `write` is set. Raises StoreDown.

        With the default time-out the call is urgent: it fails at once while the store is known to be down. Pass a
        longer one, or None, for work that no chat request waits for. A write whose caller has given up is rolled
        back, unless its commit had begun.
        """
        urgent = timeout is not None and timeout <= REQUEST_SECONDS
        if urgent:
            self._health.admit(write)
        try:
            result = await self._lanes[write, urgent].run(
                lambda abandoned: self._transact(work, write, timeout, abandoned), timeout
            )
        except Rejected:
            raise
        except (TimeoutError, SetupError) as error:
            reason = str(error) or self._too_slow()
            if urgent or write:  # a slow report says nothing about the store's health
                self._health.failed(write, reason)
            raise StoreDown(reason) from None
        self._health.worked(write)
        return result

    def refuse_if_down(self) -> None:
        """Raises StoreDown if the last read failed."""
        self._health.refuse_if_down()

    def run_sync(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        """For commands: blocks, and needs no `open`. Raises SetupError, of which StoreDown is a kind."""
        return self._transact(work, write, None, lambda: False)

    def _transact(self, work: Callable[[Connection], T], write: bool, seconds: float | None, abandoned: Abandoned) -> T:
        engine = self._prepare(seconds)
        try:
            with engine.connect() as connection:
                self._backend.begin(connection, write, seconds)
                result = work(connection)
                if write and not abandoned():
                    connection.commit()
                return result
        except (DataError, IntegrityError) as error:  # their messages quote values
            raise Rejected(f"The store {self.name} rejected a value: {type(error.orig).__name__}.") from None
        except (DBAPIError, sqlite3.Error, StoreDown) as error:
            self._checked = False  # what comes back may be another database
            raise self._explain(error) from None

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
                if self._backend.is_lasting(cause := _cause(error)):
                    reason = self._backend.reason(cause)
                    raise SetupError(f"Cannot use the store {self.name}: {reason}. Check `store`.") from None
                raise self._explain(error) from None
            self._checked = True
            return self._engine

    def _explain(self, error: Exception) -> StoreDown:
        if isinstance(error, StoreDown):
            return error
        return StoreDown(f"The store {self.name} is down: {self._backend.reason(_cause(error))}.")

    def _too_slow(self) -> str:
        return f"The store {self.name} did not answer in time: it is locked, overloaded or out of reach."


def _cause(error: Exception) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error


def insert(connection: Connection, table: Table) -> sqlite.Insert:
    """An insert with `on_conflict_do_nothing`, `on_conflict_do_update` and `excluded`, which both dialects share."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def add_to_counter(connection: Connection, name: str, amount: int) -> int:
    """Returns the new value. Other transactions that add to this counter wait until this one ends."""
    statement = insert(connection, counters).values(name=name, value=amount)
    added = statement.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + amount})
    return int(connection.execute(added.returning(counters.c.value)).scalar_one())


def revisions_since(connection: Connection, name: str, seen: int) -> tuple[int, int | None]:
    """Returns a counter of writes, and the revision after which to read. That is None if nothing has been written."""
    revision = connection.scalar(_COUNTER, {"name": name}) or 0
    if revision == seen:
        return seen, None
    return revision, seen if revision > seen else 0  # A store that was restored from a backup has gone back.
