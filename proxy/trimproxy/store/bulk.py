"""Many rows in one statement, at a fraction of the CPU time that SQLAlchemy and psycopg spend on each row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table

Values = tuple[Any, ...]  # numbers and text, in the order of the table's columns


class Upsert:
    def __init__(self, table: Table, merge: Mapping[str, str] | None = None) -> None:
        """Where a row exists, `merge` gives SQL for each column to change, from `old` and `excluded`."""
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
    """The rows with these primary keys."""
    (key,) = table.primary_key
    listed = msgspec.json.encode(sorted(keys)).decode()
    query = f'SELECT * FROM {table.name} WHERE "{key.name}"'
    if connection.dialect.name == "sqlite":
        return connection.exec_driver_sql(f"{query} IN (SELECT value FROM json_each(?))", (listed,)).all()
    return connection.exec_driver_sql(f"{query} = ANY(%s::bigint[])", (f"{{{listed[1:-1]}}}",)).all()


def take_turn(connection: Connection, lock: int) -> None:
    """Others that ask for this lock wait until the transaction ends. SQLite has one writer anyway."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock})")
