"""A record, priced and reduced to values that any store takes."""

from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.ledger.prices import Rates
from trimproxy.ledger.record import Record

LONGEST_NAME = 200
MOST_TOKENS = 1 << 40  # so that no column can overflow


class Entry(Struct, gc=False, array_like=True):
    at: float  # its start: a turn always starts after the one before it, but may be recorded first
    seconds: float
    tenant: str
    user: str  # "" for none, as are `session` and `summary`
    session: str
    own: int
    earlier: tuple[int, ...]
    session_key: int | None
    api: str
    model: str
    status: int
    summariser: bool
    shadow: bool
    tokens_before: int
    tokens_after: int
    budget: int  # 0 for none
    dropped: int
    summary: str
    usage: Usage
    estimated: bool
    cost: float | None
    unsent_tokens: int  # of the prompt that was not sent: the untrimmed one, or in shadow mode the trimmed one
    unsent_rates: Rates | None

    @property
    def served(self) -> bool:
        """A client that leaves early is still billed, and may still use what it got."""
        return self.status < 400 or self.usage.input > 0


def entry_of(record: Record) -> Entry:
    route, usage, lineage = record.route, record.usage, record.lineage
    before, after = record.tokens_before, record.tokens_after
    sent, unsent = (before, after) if record.shadow else (after, before)
    unsent = min(MOST_TOKENS, round(usage.input * unsent / sent)) if sent else usage.input  # in the upstream's tokens
    user, session = _storable(record.user or ""), _storable(record.session or "")
    salt = _key(user)  # two users never share a history
    return Entry(
        record.at - record.seconds,
        record.seconds,
        _storable(record.tenant),
        user,
        session,
        int.from_bytes(lineage.own[:8], signed=True) ^ salt,
        tuple([int.from_bytes(digest[:8], signed=True) ^ salt for digest in lineage.earlier]),
        _key(f"{record.tenant!r} {session}") if session else None,
        record.api,
        _storable(route.model),
        record.status,
        record.summariser,
        record.shadow,
        before,
        after,
        min(record.budget or 0, MOST_TOKENS),
        record.dropped,
        record.summary or "",
        usage,
        record.estimated,
        prices.cost(route, usage, record.at),
        unsent,
        prices.rates(route, unsent, record.at),
    )


def shortened(name: str) -> str:
    """Long names that differ only near their ends still differ."""
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 17]}…{_digest(name).hex()}"


def _storable(name: str) -> str:
    """Text columns refuse NUL and lone surrogates, and terminals obey control characters: all are spelt out."""
    if name.isprintable():
        return shortened(name)
    return shortened("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name))


@lru_cache(maxsize=4096)
def _key(name: str) -> int:
    return int.from_bytes(_digest(name), signed=True)


def _digest(name: str) -> bytes:
    return blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest()
