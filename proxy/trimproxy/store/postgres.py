"""The store in PostgreSQL, shared by replicas."""

import re

from sqlalchemy import URL, Connection, Engine, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from trimproxy.refusal import SetupError
from trimproxy.store import migrations
from trimproxy.store.errors import LOCK_SECONDS

SCHEMA_LOCK = int.from_bytes(b"trimprox")
# The URL's own query overrides these. The last four notice a server that vanished without closing its connections.
CONNECTION = {
    "application_name": "trimproxy",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# These errors show a mistake that waiting will not mend. A failed connection has no SQLSTATE, so its words are matched.
LASTING = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|permission denied|not permitted"
    r"|no schema has been selected|invalid .*(option|value)|bad value for"
)


class Postgres:
    """It has the same methods as `Sqlite`, which explains them."""

    def __init__(self, location: str) -> None:
        self._url = _parse(location)
        self.name = self._url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    def engine(self, connections: int) -> Engine:
        try:
            return create_engine(
                self._url, pool_size=connections, isolation_level="READ COMMITTED", hide_parameters=True
            )
        except ImportError:
            raise SetupError("A PostgreSQL store needs its driver: pip install 'trimproxy[postgres]'") from None
        except ArgumentError:
            raise SetupError(f"The store {self.name} has hosts or ports in its query that do not pair up.") from None

    def prepare(self, engine: Engine, seconds: float | None) -> None:
        with engine.connect() as connection:
            self.begin(connection, False, seconds)
            if migrations.stored_version(connection, self.name) < migrations.current_version():
                connection.execute(select(func.pg_advisory_xact_lock(SCHEMA_LOCK)))
                migrations.upgrade(connection, self.name)
                connection.commit()

    def begin(self, connection: Connection, write: bool, seconds: float | None) -> None:
        # The limits hold for the transaction and not for the session, which a pooler may hand to someone else.
        limit = int(1000 * (seconds or 0))
        limits = (
            f"SET LOCAL statement_timeout = {limit}; SET LOCAL lock_timeout = {limit or int(1000 * LOCK_SECONDS)}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {limit}"
        )
        try:
            connection.exec_driver_sql(limits)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # The pooled connection had gone stale. No work was done on it, so a new one can take over.
            connection.rollback()
            connection.exec_driver_sql(limits)

    def is_lasting(self, error: BaseException) -> bool:
        return LASTING.search(str(error)) is not None


def _parse(location: str) -> URL:
    mistake = SetupError(
        "`store` must be a file or a URL like postgresql://user:password@host:5432/database, "
        "with any @ in the user or password written as %40."
    )
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise mistake from None
    # After a stray @, the rest of the password would be printed as the host.
    if url.get_backend_name() not in ("postgresql", "postgres") or location.count("@") > 1:
        raise mistake
    return url.set(drivername="postgresql+psycopg", query={**CONNECTION, **url.query})
