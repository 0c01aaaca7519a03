"""Each account's spending on one day, in a row for each worker that counted some. Everything here blocks.

A worker writes its own totals, never an increase, so a write that is repeated after a time-out changes nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, func, select, tuple_

from trimproxy.store.database import add_to_counter, insert, revisions_since
from trimproxy.store.schema import spending

REVISION = "spending"  # Each write raises this counter, so that an idle worker reads one row.
USD_DIGITS = 12  # Rounding keeps the errors of floats from adding up.


class Account(NamedTuple):
    tenant: str
    user: str = ""  # With none, it is the whole tenant's.


class Spend(Struct, frozen=True, gc=False):
    usd: float
    tokens: int

    def plus(self, other: "Spend") -> "Spend":
        return Spend(round(self.usd + other.usd, USD_DIGITS), self.tokens + other.tokens)

    def minus(self, other: "Spend") -> "Spend":
        return self.plus(Spend(-other.usd, -other.tokens))


NOTHING = Spend(0.0, 0)


def save(connection: Connection, day: int, worker: int, totals: Mapping[Account, Spend]) -> None:
    shared = {"day": day, "worker": worker, "revision": add_to_counter(connection, REVISION, 1)}
    rows = [{**shared, **account._asdict(), "usd": own.usd, "tokens": own.tokens} for account, own in totals.items()]
    statement = insert(connection, spending)
    changes = {name: statement.excluded[name] for name in ("usd", "tokens", "revision")}
    connection.execute(statement.on_conflict_do_update(index_elements=spending.primary_key, set_=changes), rows)


def read_others(connection: Connection, day: int, worker: int, seen: int) -> tuple[int, dict[Account, Spend]]:
    """Returns the newest revision, and the other workers' sum for each account that they changed after `seen`."""
    revision, since = revisions_since(connection, REVISION, seen)
    if since is None:
        return seen, {}
    written = spending.alias("written")
    changed = select(written.c.tenant, written.c.user).where(
        written.c.day == day, written.c.revision > since, written.c.worker != worker
    )
    account = spending.c.tenant, spending.c.user
    sums = (
        select(*account, func.sum(spending.c.usd), func.sum(spending.c.tokens))
        .where(spending.c.day == day, spending.c.worker != worker, tuple_(*account).in_(changed))
        .group_by(*account)
    )
    rows = connection.execute(sums)
    return revision, {Account(tenant, user): Spend(usd, int(tokens)) for tenant, user, usd, tokens in rows}


def delete_before(connection: Connection, day: int) -> None:
    connection.execute(spending.delete().where(spending.c.day < day))
