"""A record, priced and reduced to values that any store takes."""

from msgspec import Struct

from trimproxy.content import Caching, Usage
from trimproxy.ledger import prices
from trimproxy.ledger.prices import MILLION, Rates
from trimproxy.ledger.record import Record
from trimproxy.policy import names
from trimproxy.policy.schema import Summary

MOST_TOKENS = 1 << 40  # Counts are capped at this, so that no column can overflow.


class PricedCall(Struct, gc=False, array_like=True):
    """One call, ready to be booked.

    Held calls are stored by position, so a new field must go last and have a default.
    """

    at: float  # This is when it started. A turn always starts after the one before it, but may be recorded first.
    seconds: float
    tenant: str
    user: str  # It is empty if there is none, as are `session` and `summary`.
    session: str
    own: int  # This is the key of its history.
    earlier: tuple[int, ...]  # These are the keys of the histories that it may extend, newest first.
    session_key: int | None
    api: str
    model: str
    status: int
    summariser: bool
    shadow: bool
    tokens_before: int
    tokens_after: int
    budget: int  # It is 0 if there was no budget.
    dropped: int
    summary: str
    usage: Usage
    estimated: bool
    cost: float | None  # This is what `usage` costs in dollars, or None if the price is unknown.
    # This is the size of the prompt that was not sent: the untrimmed one, or in shadow mode the trimmed one.
    unsent_tokens: int
    unsent_rates: Rates | None
    id: str = ""
    fixed_tokens: int = 0
    cache_discount: float = 0  # A token costs this many dollars less when it is read from the cache.
    summariser_rates: Rates | None = None  # They are set in shadow mode, if a cut would have called a summariser.
    summary_tokens: int = 0  # That summariser would have written this many at most.
    caching: Caching = "automatic"

    @property
    def served(self) -> bool:
        """Says whether the upstream did the work. A client that leaves early is still billed for it."""
        return self.status < 400 or self.usage.input > 0


def priced(record: Record) -> PricedCall:
    route, usage, lineage = record.route, record.usage, record.lineage
    user, session = names.storable(record.user or ""), names.storable(record.session or "")
    salt = _key(user)  # With this, two users never share a history.
    rates, unsent_tokens = prices.rates(route, usage.input, record.at), _unsent_tokens(record)
    call = PricedCall(
        id=record.id,
        at=record.at - record.seconds,
        seconds=record.seconds,
        tenant=names.storable(record.tenant),
        user=user,
        session=session,
        own=int.from_bytes(lineage.own[:8], signed=True) ^ salt,
        earlier=tuple([int.from_bytes(digest[:8], signed=True) ^ salt for digest in lineage.earlier]),
        session_key=_key(f"{record.tenant!r} {session}") if session else None,
        api=record.api,
        model=names.storable(route.name),
        status=record.status,
        summariser=record.summariser,
        shadow=record.shadow,
        tokens_before=record.tokens_before,
        tokens_after=record.tokens_after,
        fixed_tokens=record.fixed_tokens,
        budget=min(record.budget or 0, MOST_TOKENS),
        dropped=record.dropped,
        summary=record.summary or "",
        usage=usage,
        estimated=record.estimated,
        caching=record.caching,
        cost=rates.cost(usage) if rates else None,
        cache_discount=(rates.input - rates.cache_read) / MILLION if rates else 0,
        unsent_tokens=unsent_tokens,
        unsent_rates=prices.rates(route, unsent_tokens, record.at),
    )
    if record.shadow and isinstance(route.rules.summary, Summary):
        call.summariser_rates = prices.rates(record.summariser_route or route, 1, record.at)
        call.summary_tokens = route.rules.summary.max_tokens
    return call


def _unsent_tokens(record: Record) -> int:
    """Returns our count of the prompt that was not sent, scaled by how the upstream counted the one that was."""
    sent, unsent = record.tokens_after, record.tokens_before
    if record.shadow:
        sent, unsent = unsent, sent
    return min(MOST_TOKENS, round(record.usage.input * unsent / sent)) if sent else record.usage.input


def _key(name: str) -> int:
    return int.from_bytes(names.digest(name), signed=True)
