"""The tables, their version, and the way from an older version to this one.

To change a table, the ledger's included: edit it, and add a step to migrations.py that alters an existing store alike.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    inspect,
    select,
)

from trimproxy.refusal import SetupError
from trimproxy.store import ledger_tables
from trimproxy.store.migrations import MIGRATIONS


class AnyText(TypeDecorator[str]):
    """Any Python string, kept as bytes: text columns refuse lone surrogates, and PostgreSQL's refuse NUL."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode("utf-8", "surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode("utf-8", "surrogatepass")


metadata = MetaData()

versions = Table("trimproxy_schema", metadata, Column("version", Integer, nullable=False))

counters = Table(
    "counters",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

summaries = Table(
    "summaries",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("used", Double, nullable=False, index=True),
    Column("text", AnyText, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),
)

facts = Table(
    "facts",
    metadata,
    Column("key", LargeBinary, primary_key=True),  # a hash of tenant and user
    Column("tenant", AnyText, nullable=False, index=True),
    Column("user", AnyText, nullable=False),
    Column("document", LargeBinary, nullable=False),  # a JSON object
)

learnt = Table(
    "learnt",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("value", Double, nullable=False),
    Column("written", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)

spending = Table(
    "spending",
    metadata,
    Column("day", BigInteger, primary_key=True),  # the second at which it began
    Column("tenant", Text, primary_key=True),
    Column("user", Text, primary_key=True),  # "" for the whole tenant
    Column("worker", BigInteger, primary_key=True),
    Column("usd", Double, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("ix_spending_revision", "day", "revision"),
)

for table in ledger_tables.tables.sorted_tables:
    table.to_metadata(metadata)


def current_version() -> int:
    return 1 + len(MIGRATIONS)


def stored_version(connection: Connection, name: str) -> int:
    """Reads the schema's version, which is 0 for no store yet. Refuses a database that this program must not touch."""
    tables = set(inspect(connection).get_table_names())
    if versions.name not in tables:
        # A PostgreSQL database may be shared with other programs. A file is not.
        if foreign := tables if connection.dialect.name == "sqlite" else tables & set(metadata.tables):
            raise SetupError(
                f"{name} is not a trimproxy store: it has another program's table {min(foreign)!r}. "
                "Point `store` at a new file or an empty database."
            )
        return 0
    version = connection.scalar(select(versions.c.version))
    if not isinstance(version, int) or version < 1:
        raise SetupError(f"The store {name} has lost its schema version. Restore it, or point `store` elsewhere.")
    if version > current_version():
        raise SetupError(
            f"The store {name} has schema version {version}, and this trimproxy knows up to {current_version()}. "
            "Upgrade trimproxy, or point `store` elsewhere."
        )
    return version


def upgrade(connection: Connection, name: str) -> None:
    """Creates or migrates the tables. The caller keeps other processes from doing so at the same time."""
    version = stored_version(connection, name)
    if version == 0:
        metadata.create_all(connection)
        connection.execute(versions.insert().values(version=current_version()))
    elif version < current_version():
        for step in MIGRATIONS[version - 1 :]:
            step(connection)
        connection.execute(versions.update().values(version=current_version()))
