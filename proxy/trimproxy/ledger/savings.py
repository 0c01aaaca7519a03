"""What one call adds to the totals. docs/ledger.md gives the formula for the saving.

A saving compares the prompt that was sent with the one that was not. Wherever the upstream did not say what it read
from its cache, one rule stands in on both sides: the cache holds the previous prompt, until a cut empties it.
"""

from msgspec.structs import replace

from trimproxy.content import Usage
from trimproxy.ledger.linking import KnownHistory
from trimproxy.ledger.priced_call import PricedCall
from trimproxy.store.schema import Tally

SUMMARISER_PROMPT_TOKENS = 150  # The summariser's instructions take about this many.
# A provider may cache no prompt that is smaller than this, so a miss on one says nothing of a larger one.
SMALLEST_CACHED = {"automatic": 1024, "marked": 4096}


def tally_of(call: PricedCall, begins_conversation: bool, previous: KnownHistory | None) -> Tally:
    """Returns what a call adds to the totals. `previous` is the conversation's last answered request."""
    is_answer = call.served and not call.summariser
    is_trimmed = is_answer and (call.dropped > 0 or call.tokens_after < call.tokens_before)
    is_cut = is_trimmed and call.dropped > (previous.dropped if previous else 0)

    usage, cost = call.usage, call.cost or 0.0
    if call.estimated and is_answer and previous and call.caching != "unmarked":
        held = previous.tokens_before if call.shadow else _cached_when_trimmed(call, previous, is_cut)
        usage = replace(usage, cache_read=min(held, usage.input))
        cost -= usage.cache_read * call.cache_discount

    tally = Tally(
        requests=int(not call.summariser),
        summariser_calls=int(call.summariser),
        conversations=int(begins_conversation),
        failed=int(call.status >= 400),
        estimated=int(call.estimated and call.served),
        unpriced=int(call.cost is None and call.served),
        tokens_before=call.tokens_before if is_answer else 0,
        tokens_after=call.tokens_after if is_answer else 0,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cost_usd=cost,
    )
    if call.summariser:
        return tally._replace(summariser_usd=cost, saved_usd=-cost)
    if call.shadow and is_answer:
        summary_cost = _summary_cost(call, previous) if is_cut else 0.0
        saved = cost - _trimmed_cost(call, usage, previous, is_cut) - summary_cost if is_trimmed else 0.0
        return tally._replace(
            tokens_after=call.tokens_before,  # The request went whole.
            shadowed=1,
            shadow_trimmed=int(is_trimmed),
            shadow_cuts=int(is_cut),
            shadow_removed_tokens=call.tokens_before - call.tokens_after,
            shadow_summariser_usd=summary_cost,
            shadow_saved_usd=saved,
        )
    if is_trimmed:
        return tally._replace(trimmed=1, cuts=int(is_cut), saved_usd=_untrimmed_cost(call, usage, previous) - cost)
    return tally


def _cached_when_trimmed(call: PricedCall, previous: KnownHistory | None, is_cut: bool) -> int:
    """Says how many tokens of the trimmed prompt the cache would hold, by our count.

    After a cut, it holds only the instructions and tools.
    """
    if is_cut or previous is None:
        return call.fixed_tokens
    return previous.tokens_after


def _untrimmed_cost(call: PricedCall, usage: Usage, previous: KnownHistory | None) -> float:
    """Returns what a trimmed request would have cost had it gone whole."""
    if _has_no_cache(call, usage, previous):
        cached = 0
    elif previous and previous.tokens_before:
        cached = max(previous.tokens_before * usage.input // max(1, call.tokens_after), usage.cache_read)
    else:  # The history is new to the ledger, so all that was dropped counts as cached, on top of what really was.
        cached = max(0, call.unsent_tokens - usage.input) + usage.cache_read
    return _unsent_cost(call, cached)


def _has_no_cache(call: PricedCall, usage: Usage, previous: KnownHistory | None) -> bool:
    """Says whether no cache is in use. A miss after a cut does not show that, since the cut may be what caused it."""
    if usage.cache_read or usage.cache_write:
        return False
    if call.caching == "unmarked":
        return True
    if previous is None or call.dropped != previous.dropped:
        return False
    return call.tokens_after >= previous.tokens_after >= SMALLEST_CACHED[call.caching]


def _trimmed_cost(call: PricedCall, usage: Usage, previous: KnownHistory | None, is_cut: bool) -> float:
    """Returns what a shadow request would have cost trimmed.

    It is taken to hit the cache no more than the whole one did.
    """
    cached = _cached_when_trimmed(call, previous, is_cut) * usage.input // max(1, call.tokens_before)
    return _unsent_cost(call, min(cached, usage.cache_read))


def _unsent_cost(call: PricedCall, cached: int) -> float:
    """Returns the cost of the same answer to the prompt that was not sent, with `cached` tokens in the cache."""
    if call.unsent_rates is None:
        return 0.0
    read = min(cached, call.unsent_tokens)
    written = call.unsent_tokens - read if call.usage.cache_write else 0
    for_an_hour = written * call.usage.hour_write // max(1, call.usage.cache_write)
    return call.unsent_rates.cost(Usage(call.unsent_tokens, call.usage.output, read, written, for_an_hour))


def _summary_cost(call: PricedCall, previous: KnownHistory | None) -> float:
    """Returns what the summariser would have cost at a shadow cut.

    It would have read its last summary, and the messages that the cut removes.
    """
    if call.summariser_rates is None:
        return 0.0
    summary = min(call.summary_tokens, call.tokens_after)  # The summary is part of the trimmed prompt.
    read = call.tokens_before - call.tokens_after
    if previous and previous.dropped:
        read -= previous.tokens_before - previous.tokens_after
    # The summariser reads a summary's worth more than `read`. At a first cut, that is because the new summary hides as
    # many removed tokens from the difference. At a later cut, it is because it reads the last summary again.
    return call.summariser_rates.cost(Usage(SUMMARISER_PROMPT_TOKENS + summary + max(0, read), summary))
