"""The store in a private file, in WAL mode, shared by the workers of one machine."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Engine, QueuePool, create_engine

from trimproxy.refusal import SetupError
from trimproxy.store import migrations
from trimproxy.store.errors import LOCK_SECONDS, StoreDown

SMALLEST_PAGE = 512
STEPS_BETWEEN_CLOCK_CHECKS = 200_000
LASTING = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY}


class Sqlite:
    """Every method blocks. `Postgres` has the same ones, and `Store` uses either."""

    def __init__(self, path: str) -> None:
        self.name = path
        self._inode: int | None = None

    def engine(self, connections: int) -> Engine:
        """Makes the pool of connections, but does not connect yet."""
        return create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, pool_size=connections, hide_parameters=True
        )

    def prepare(self, engine: Engine, seconds: float | None) -> None:
        """Checks the schema, and creates or migrates it, while other processes may be doing the same."""
        if self._inode is None:
            self._create_file()
        found = self._stat()
        if found.st_ino != self._inode:
            engine.dispose()
            self._inode = found.st_ino
        # SQLite would take a file of one byte for an empty one, and overwrite it.
        if 0 < found.st_size < SMALLEST_PAGE:
            raise SetupError(f"{self.name} is not a trimproxy store. Point `store` at a new file.")
        with engine.connect() as connection:
            self.begin(connection, False, seconds)
            version = migrations.stored_version(connection, self.name)
            _driver(connection).rollback()
            _use_wal(_driver(connection), seconds or LOCK_SECONDS)
            if version < migrations.current_version():
                self.begin(connection, True, seconds)
                migrations.upgrade(connection, self.name)
                connection.commit()

    def begin(self, connection: Connection, write: bool, seconds: float | None) -> None:
        """Starts a transaction that the database itself breaks off after `seconds`."""
        # An open file that was deleted still takes writes, and loses them.
        if self._stat().st_ino != self._inode:
            raise StoreDown(f"The store {self.name} was replaced while in use.")
        driver = _driver(connection)
        if connection.info.get("seconds", 0) != seconds:
            driver.execute(f"PRAGMA busy_timeout = {int(1000 * (seconds or LOCK_SECONDS))}")
            connection.info["seconds"] = seconds
        deadline = time.monotonic() + (seconds or float("inf"))
        driver.set_progress_handler(lambda: time.monotonic() > deadline, STEPS_BETWEEN_CLOCK_CHECKS)
        # A writer takes its lock first: SQLite does not wait for one that is asked for after a read.
        driver.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def is_lasting(self, error: BaseException) -> bool:
        """Says whether a driver's error on opening is a mistake that waiting will not mend."""
        return _code(error) in LASTING

    def _connect(self) -> sqlite3.Connection:
        uri = f"{Path(self.name).absolute().as_uri()}?mode=rw"
        driver = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            driver.execute("PRAGMA synchronous = FULL")
            driver.execute("PRAGMA fullfsync = ON")  # Without this, macOS does not flush to the disk.
            driver.execute("PRAGMA secure_delete = ON")
            driver.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        except sqlite3.Error:
            driver.close()
            raise
        return driver

    def _create_file(self) -> None:
        """Creates the file for its owner alone. SQLite gives its -wal and -shm files the same mode."""
        path = Path(os.path.realpath(self.name))
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A file that exists is never opened here, because closing it would drop SQLite's locks.
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
            if not path.is_file():
                raise SetupError(f"The store {self.name} is not a file. Name one, such as trimproxy.sqlite.")
            if path.stat().st_size == 0:
                path.chmod(0o600)
        except OSError as error:
            raise SetupError(
                f"Cannot create the store {self.name}: {error.strerror}. Point `store` into a writable folder."
            ) from None

    def _stat(self) -> os.stat_result:
        try:
            return os.stat(self.name)
        except OSError as error:
            raise StoreDown(
                f"The store {self.name} is gone: {error.strerror}. Put it back, or restart for an empty one."
            ) from None


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _use_wal(driver: sqlite3.Connection, seconds: float) -> None:
    """Switches to WAL mode. It must retry, since SQLite ignores the busy time-out if workers switch at once."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            driver.execute("PRAGMA journal_mode = WAL").close()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
