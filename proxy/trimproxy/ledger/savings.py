"""What one call adds to the totals. docs/ledger.md gives the formula for the saving."""

from trimproxy.content import Usage
from trimproxy.ledger.entry import Entry
from trimproxy.ledger.linking import History
from trimproxy.store.ledger_tables import Tally


def tally_of(entry: Entry, new: bool, previous: History | None) -> Tally:
    usage, cost, served = entry.usage, entry.cost or 0.0, entry.served
    counted = served and not entry.summariser
    trimmed = counted and (entry.dropped > 0 or entry.tokens_after < entry.tokens_before)
    cut = trimmed and entry.dropped > (previous.dropped if previous else 0)
    saved = shadow_saved = 0.0
    if entry.summariser:
        saved -= cost
    elif entry.shadow and trimmed:
        warm = 0 if cut or previous is None else previous.tokens_after
        shadow_saved = cost - _unsent_cost(entry, warm * usage.input // max(1, entry.tokens_before))
    elif trimmed:
        saved = _unsent_cost(entry, _warm_untrimmed(entry, previous)) - cost
    return Tally(
        int(not entry.summariser),
        int(entry.summariser),
        int(new),
        int(entry.status >= 400),
        int(trimmed),
        int(cut),
        int(entry.shadow and counted),
        int(entry.estimated and served),
        int(entry.cost is None and served),
        entry.tokens_before if counted else 0,
        entry.tokens_after if counted else 0,
        usage.input,
        usage.output,
        usage.cache_read,
        usage.cache_write,
        cost,
        cost if entry.summariser else 0.0,
        saved,
        shadow_saved,
    )


def _warm_untrimmed(entry: Entry, previous: History | None) -> int:
    usage = entry.usage
    if previous and previous.tokens_before:
        return max(previous.tokens_before * usage.input // max(1, entry.tokens_after), usage.cache_read)
    return max(0, entry.unsent_tokens - usage.input) + usage.cache_read  # all that was dropped, and what did hit


def _unsent_cost(entry: Entry, warm: int) -> float:
    """The same answer to the prompt that was not sent, had the cache held `warm` tokens of it."""
    if entry.unsent_rates is None:
        return 0.0
    read = min(warm, entry.unsent_tokens)
    written = entry.unsent_tokens - read if entry.usage.cache_write else 0
    return entry.unsent_rates.cost(Usage(entry.unsent_tokens, entry.usage.output, read, written))
