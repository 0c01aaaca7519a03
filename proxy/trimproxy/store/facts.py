"""The rows that hold users' facts, and their quotas. A document is one user's facts, encoded."""

from collections.abc import Callable, Collection, Sequence
from hashlib import sha256

from sqlalchemy import Connection, bindparam, select

from trimproxy.refusal import Refusal
from trimproxy.store.schema import counters, facts
from trimproxy.store.statements import add_to_counter, upsert

MAX_TENANT_BYTES = 64 << 20
MAX_TOTAL_BYTES = 512 << 20
ROW_BYTES = 256  # Each row is charged this for its keys and upkeep, so that the quotas also bound the number of rows.
KEYS_A_QUERY = 500

_BY_KEY = select(facts.c.key, facts.c.document).where(facts.c.key.in_(bindparam("keys")))


def key_of(tenant: str, user: str) -> bytes:
    return sha256(_encoded(f"{len(tenant)}:{tenant}{user}")).digest()


def read(connection: Connection, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """Returns the document under each of these keys that has one."""
    return {
        key: document
        for start in range(0, len(keys), KEYS_A_QUERY)
        for key, document in connection.execute(_BY_KEY, {"keys": keys[start : start + KEYS_A_QUERY]})
    }


def read_tenant(connection: Connection, tenant: str) -> dict[str, bytes]:
    """Returns every document of a tenant, by user."""
    rows = connection.execute(select(facts.c.user, facts.c.document).where(facts.c.tenant == tenant))
    return dict(sorted((user, document) for user, document in rows))


def rewrite(
    connection: Connection, tenant: str, users: Collection[str], edit: Callable[[str, bytes | None], bytes | None]
) -> None:
    """Gives each user the document that `edit` makes of the present one; None is no document. Raises Refusal."""
    quota = f"facts:{tenant}"
    add_to_counter(connection, quota, 0)  # The tenant's other writers wait here, before they read.
    keys = {user: key_of(tenant, user) for user in users}
    before = read(connection, list(keys.values()))
    growth, written, deleted = 0, [], []
    for user, key in keys.items():
        old = before.get(key)
        new = edit(user, old)
        growth += _charge(user, new) - _charge(user, old)
        if new is None:
            deleted.append({"deleted": key})
        else:
            written.append({"key": key, "tenant": tenant, "user": user, "document": new})
    _account(connection, quota, growth)
    if deleted:
        connection.execute(facts.delete().where(facts.c.key == bindparam("deleted")), deleted)
    if written:
        connection.execute(upsert(connection, facts, "document"), written)


def _account(connection: Connection, quota: str, growth: int) -> None:
    own, total = add_to_counter(connection, quota, growth), add_to_counter(connection, "facts", growth)
    if growth > 0 and own > MAX_TENANT_BYTES:
        message = f"One key's facts may take {MAX_TENANT_BYTES >> 20} MiB in all. Delete those of some users."
        raise Refusal(413, message, "facts_quota_exceeded")
    if growth > 0 and total > MAX_TOTAL_BYTES:
        message = f"The store holds its limit of {MAX_TOTAL_BYTES >> 20} MiB of facts. Delete those of some users."
        raise Refusal(507, message, "facts_quota_exceeded")
    if own == 0:
        connection.execute(counters.delete().where(counters.c.name == quota))


def _charge(user: str, document: bytes | None) -> int:
    return 0 if document is None else ROW_BYTES + len(_encoded(user)) + len(document)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
