"""The statements that SQLite and PostgreSQL spell differently, and the counters that are built on them."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select
from sqlalchemy.dialects import sqlite

from trimproxy.store.schema import counters

_COUNTER = select(counters.c.value).where(counters.c.name == bindparam("name"))

Values = tuple[Any, ...]  # A row holds numbers and text, in the order of the table's columns.


class BulkUpsert:
    """Writes many rows at once through the driver, since SQLAlchemy's work on each row would slow the ledger."""

    def __init__(self, table: Table, merge: Mapping[str, str] | None = None) -> None:
        """`merge` says what to do with a row that exists.

        It gives SQL for each column that is to change, in which `old` is the stored row and `excluded` is the new one.
        """
        self._names = [column.name for column in table.columns]
        conflict = ""
        if merge:
            key = ", ".join(f'"{column.name}"' for column in table.primary_key)
            changes = ", ".join(f'"{name}" = {value}' for name, value in merge.items())
            conflict = f"ON CONFLICT ({key}) DO UPDATE SET {changes}"
        into = f"INSERT INTO {table.name} AS old"
        # The columns are named, since a migrated table has its newer ones last.
        columns = ", ".join(f'"{name}"' for name in self._names)
        self._sqlite = f"{into} ({columns}) VALUES ({', '.join('?' * len(self._names))}) {conflict}"
        self._postgres = f"{into} SELECT * FROM json_populate_recordset(NULL::{table.name}, %s::json) {conflict}"

    def write(self, connection: Connection, rows: list[Values]) -> None:
        """Inserts or merges the rows. No two of them may have the same key."""
        if not rows:
            return
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(self._sqlite, rows)
        else:
            objects = [dict(zip(self._names, row, strict=True)) for row in rows]
            connection.exec_driver_sql(self._postgres, (msgspec.json.encode(objects).decode(),))


def fetch(connection: Connection, table: Table, keys: Iterable[int]) -> Sequence[Sequence[Any]]:
    """Returns the rows with these primary keys."""
    (key,) = table.primary_key
    listed = msgspec.json.encode(sorted(keys)).decode()
    query = f'SELECT * FROM {table.name} WHERE "{key.name}"'
    if connection.dialect.name == "sqlite":
        return connection.exec_driver_sql(f"{query} IN (SELECT value FROM json_each(?))", (listed,)).all()
    return connection.exec_driver_sql(f"{query} = ANY(%s::bigint[])", (f"{{{listed[1:-1]}}}",)).all()


def take_turn(connection: Connection, lock: int) -> None:
    """Takes a lock until the transaction ends. SQLite needs none, since it has one writer at a time."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock})")


def upsert(connection: Connection, table: Table, *replaced: str, only_if: Any = None, **changed: Any) -> sqlite.Insert:
    """Makes an insert that changes the stored row instead, if there is one with the same key and `only_if` holds.

    The `replaced` columns then take the new row's values, and those in `changed` take the values given there.
    """
    insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert  # A SQLite user loads only its own.
    statement: sqlite.Insert = insert(table)
    changes = {name: statement.excluded[name] for name in replaced} | changed
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=only_if)


def add_to_counter(connection: Connection, name: str, amount: int) -> int:
    """Returns the new value. Other transactions that add to this counter wait until this one ends."""
    added = upsert(connection, counters, value=counters.c.value + amount).values(name=name, value=amount)
    return int(connection.execute(added.returning(counters.c.value)).scalar_one())


def revisions_since(connection: Connection, name: str, seen: int) -> tuple[int, int | None]:
    """Returns a counter of writes, and the revision after which to read. That is None if nothing has been written."""
    revision = connection.scalar(_COUNTER, {"name": name}) or 0
    if revision == seen:
        return seen, None
    return revision, seen if revision > seen else 0  # A store that was restored from a backup has gone back.
