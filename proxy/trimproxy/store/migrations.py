"""The version of a store's schema, and the steps from each released schema to the next.

A step spells out its tables, columns and rules, since those in the rest of the code will move on.
"""

import re
import sys
from collections.abc import Callable

from sqlalchemy import Connection, inspect, select, text

from trimproxy.refusal import SetupError
from trimproxy.store.schema import metadata, versions

# Each table of totals: its key, and how a call's row gives that key.
_TOTALS_IN_1 = {
    "ledger_conversations": {"id": "conversation"},
    "ledger_periods": {"span": "span", "start": "second - second % span", "model": "model"},
    "ledger_user_days": {"start": "second - second % 86400", "tenant": "tenant", '"user"': '"user"'},
}
_NAMES_IN_1 = {
    "ledger_calls": ("tenant", '"user"', "model"),
    "ledger_conversations": ("tenant", '"user"', "session", "model"),
    "ledger_periods": ("model",),
    "ledger_user_days": ("tenant", '"user"'),
}
_ESCAPE_CODE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
_STILL_ESCAPED_IN_2 = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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


def from_1_to_2(connection: Connection) -> None:
    """Adds spending and the calls' ids, keeps shadow figures apart from real ones, and restores escaped names."""
    _add_spending(connection)
    connection.execute(text("ALTER TABLE ledger_calls ADD COLUMN id TEXT NOT NULL DEFAULT ''"))
    connection.execute(text("ALTER TABLE ledger_calls ADD COLUMN fixed_tokens BIGINT NOT NULL DEFAULT 0"))
    for table in ("ledger_calls", *_TOTALS_IN_1):
        for column in (
            "shadow_trimmed BIGINT",
            "shadow_cuts BIGINT",
            "shadow_removed_tokens BIGINT",
            "shadow_summariser_usd DOUBLE PRECISION",
        ):
            connection.execute(text(f"ALTER TABLE {table} ADD COLUMN {column} NOT NULL DEFAULT 0"))
    _set_shadow_figures_apart(connection)
    _restore_names(connection)


def _add_spending(connection: Connection) -> None:
    statement = """
        CREATE TABLE spending (
            day BIGINT NOT NULL, tenant TEXT NOT NULL, "user" TEXT NOT NULL, worker BIGINT NOT NULL,
            usd DOUBLE PRECISION NOT NULL, tokens BIGINT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (day, tenant, "user", worker)
        )
    """
    connection.execute(text(statement))
    connection.execute(text("CREATE INDEX ix_spending_revision ON spending (day, revision)"))


def _set_shadow_figures_apart(connection: Connection) -> None:
    """Schema 1 counted what shadow mode would have trimmed as trimmed."""
    whole_seconds = "CAST(at AS BIGINT)" if connection.dialect.name == "sqlite" else "CAST(floor(at) AS BIGINT)"
    calls = f"(SELECT *, {whole_seconds} AS second FROM ledger_calls WHERE shadowed > 0) AS calls"
    spans = "(SELECT 60 AS span UNION ALL SELECT 3600 UNION ALL SELECT 86400) AS spans"
    for table, key in _TOTALS_IN_1.items():
        statement = f"""
            UPDATE {table} AS total SET
                trimmed = total.trimmed - moved.trimmed, shadow_trimmed = moved.trimmed,
                cuts = total.cuts - moved.cuts, shadow_cuts = moved.cuts,
                tokens_after = total.tokens_after + moved.removed, shadow_removed_tokens = moved.removed
            FROM (
                SELECT {", ".join(f"{value} AS {column}" for column, value in key.items())},
                    sum(trimmed) AS trimmed, sum(cuts) AS cuts, sum(tokens_before - tokens_after) AS removed
                FROM {calls} {f"CROSS JOIN {spans}" if "span" in key else ""} GROUP BY {", ".join(key.values())}
            ) AS moved
            WHERE {" AND ".join(f"total.{column} = moved.{column}" for column in key)}
        """
        connection.execute(text(statement))
    statement = """
        UPDATE ledger_calls SET
            trimmed = 0, shadow_trimmed = trimmed, cuts = 0, shadow_cuts = cuts,
            tokens_after = tokens_before, shadow_removed_tokens = tokens_before - tokens_after
        WHERE shadowed > 0
    """
    connection.execute(text(statement))


def _restore_names(connection: Connection) -> None:
    """Schema 1 wrote joiners, wide spaces and all else that Python calls unprintable as escape codes."""
    connection.execute(text("CREATE TEMPORARY TABLE restored (escaped TEXT PRIMARY KEY, name TEXT)"))
    columns = [(table, column) for table, names in _NAMES_IN_1.items() for column in names]
    stored: set[str] = set()
    for table, column in columns:
        with_backslash = text(f"SELECT DISTINCT {column} FROM {table} WHERE {column} LIKE :pattern ESCAPE '!'")
        stored.update(connection.scalars(with_backslash, {"pattern": "%\\%"}))
    pairs = [{"escaped": name, "name": _ESCAPE_CODE.sub(_character_if_safe, name)} for name in stored]
    if pairs:
        connection.execute(text("INSERT INTO restored VALUES (:escaped, :name)"), pairs)
        for table, column in columns:
            connection.execute(text(f"UPDATE {table} SET {column} = name FROM restored WHERE {column} = escaped"))
    connection.execute(text("DROP TABLE restored"))


def _character_if_safe(code: re.Match[str]) -> str:
    """Leaves a code that schema 1 would not have written: that one was part of the name."""
    character = chr(min(int(code[0][2:], 16), sys.maxunicode))
    was_escaped = not character.isprintable() and ascii(character)[1:-1] == code[0]
    return character if was_escaped and not _STILL_ESCAPED_IN_2.match(character) else code[0]


# Step n, counting from 1, takes a store from version n to n + 1. All steps run in one transaction.
MIGRATIONS: list[Callable[[Connection], object]] = [from_1_to_2]
