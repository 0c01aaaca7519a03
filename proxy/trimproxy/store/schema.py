"""The store's tables.

To change one, edit it here, and add a step to migrations.py that alters an existing store in the same way.
"""

from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class AnyText(TypeDecorator[str]):
    """Any Python string, kept as bytes. Text columns refuse lone surrogates, and PostgreSQL's refuse NUL."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode("utf-8", "surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode("utf-8", "surrogatepass")


class Tally(NamedTuple):
    """The figures that add up. A call, a conversation, a user's day and a model's hour each end with these columns."""

    requests: int = 0
    summariser_calls: int = 0
    conversations: int = 0  # This counts the conversations that began.
    failed: int = 0
    trimmed: int = 0
    cuts: int = 0
    shadowed: int = 0
    estimated: int = 0
    unpriced: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0
    summariser_usd: float = 0
    saved_usd: float = 0
    # What trimming would have done to the requests that went whole in shadow mode.
    shadow_saved_usd: float = 0  # The cost of the summaries is already taken off.
    shadow_trimmed: int = 0
    shadow_cuts: int = 0
    shadow_removed_tokens: int = 0
    shadow_summariser_usd: float = 0


def _columns(kind: Any, *names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, **options) for name in names]


def _tally() -> list[Column[Any]]:
    return [Column(name, Double if name.endswith("_usd") else BigInteger, nullable=False) for name in Tally._fields]


def _key(name: str) -> Column[int]:
    """A whole-number primary key. SQLite keeps rows in the order of an INTEGER key, and so needs no index for it."""
    return Column(name, BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False)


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
    Column("key", LargeBinary, primary_key=True),  # It is a hash of the tenant and the user.
    Column("tenant", AnyText, nullable=False, index=True),
    Column("user", AnyText, nullable=False),
    Column("document", LargeBinary, nullable=False),  # It is a JSON object.
)

learnt = Table(
    "learnt",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    *_columns(Double, "value", "written", "expires"),
    Column("revision", BigInteger, nullable=False, index=True),
)

spending = Table(
    "spending",
    metadata,
    Column("day", BigInteger, primary_key=True),  # This is the second at which the day began.
    *_columns(Text, "tenant", "user", primary_key=True),  # An empty user stands for the whole tenant.
    Column("worker", BigInteger, primary_key=True),
    Column("usd", Double, nullable=False),
    *_columns(BigInteger, "tokens", "revision"),
    Index("ix_spending_revision", "day", "revision"),
)


calls = Table(
    "ledger_calls",
    metadata,
    *_columns(Text, "id"),  # This is the request's x-trim-id.
    *_columns(Double, "at", "seconds"),
    *_columns(BigInteger, "conversation"),
    *_columns(Text, "tenant", "user", "api", "model", "summary"),
    *_columns(BigInteger, "status", "budget", "dropped"),
    *_columns(BigInteger, "fixed_tokens"),  # These are the tokens of the instructions and tools.
    *_tally(),
    Index("ledger_calls_by_time", "at"),
    Index("ledger_calls_by_conversation", "conversation", "at"),
)

conversations = Table(
    "ledger_conversations",
    metadata,
    _key("id"),
    *_columns(Text, "tenant", "user", "session", "model"),
    *_columns(Double, "first_at", "last_at"),
    *_columns(BigInteger, "peak_tokens"),
    *_tally(),
    Index("ledger_conversations_by_time", "last_at"),
    Index("ledger_conversations_by_cost", "cost_usd", "input_tokens"),
)

periods = Table(
    "ledger_periods",
    metadata,
    *_columns(BigInteger, "span", "start", primary_key=True),  # Both are in seconds.
    *_columns(Text, "model", primary_key=True),
    *_tally(),
    sqlite_with_rowid=False,
)

user_days = Table(
    "ledger_user_days",
    metadata,
    *_columns(BigInteger, "start", primary_key=True),
    *_columns(Text, "tenant", "user", primary_key=True),
    *_tally(),
    sqlite_with_rowid=False,
)

# Each history that a request has carried, and each session, by its hash. See ledger/linking.py.
histories = Table(
    "ledger_histories",
    metadata,
    _key("key"),
    *_columns(BigInteger, "at", "conversation"),
    *_columns(Text, "waiting"),
    *_columns(BigInteger, "unanswered", "tokens_before", "tokens_after", "dropped"),
)

# Batches of calls that wait a moment for an earlier turn which another worker may still hold.
held = Table(
    "ledger_held",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    *_columns(Double, "due", "oldest", "newest"),
    *_columns(Integer, "size"),
    *_columns(LargeBinary, "entries"),
)

# Each worker's latest batch, so that one whose commit went unconfirmed is not counted twice.
receipts = Table("ledger_receipts", metadata, _key("writer"), *_columns(BigInteger, "batch"), *_columns(Double, "at"))
