"""Hashes a request's history, and what it was before each of its last few steps. Stores hold these hashes."""

from collections.abc import Callable, Hashable
from hashlib import sha256
from typing import TYPE_CHECKING

from trimproxy.cache import Cache
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.table import DIGEST_BYTES
from trimproxy.ledger.record import Lineage
from trimproxy.trimming.history import History

if TYPE_CHECKING:
    from _hashlib import HASH

EARLIER_STEPS = 4
ENTRY_BYTES = 1200

# A request is mostly the last one with a step more, so its hashing goes on from where that one's ended.
_recent: "Cache[Hashable, tuple[HASH, Lineage]]" = Cache(4 << 20)


def lineage_of(tenant: str, prompt: Prompt) -> Lineage:
    """Leading system messages are left out, because they often hold a clock."""
    history, table = prompt.history, prompt.table
    first, end = history.systems, len(history)
    step = history.last_step(first + 1, end)
    if step and (known := _recent.get((tenant, prompt.dialect, table.hash_of(first, step)))):
        running, earlier = known[0].copy(), (known[1].own, *known[1].earlier)[:EARLIER_STEPS]
    else:
        running, earlier = _hashed_until(step, tenant, history, table.fingerprints)
        if prompt.sizer.row_maker.has_lasting_digests:  # A ledger of schema 1 knew a history by these.
            earlier += _hashed_until(step, tenant, history, table.content)[1]
    running.update(table.fingerprints(step or first, end))
    lineage = Lineage(running.digest()[:DIGEST_BYTES], earlier)
    _recent.put((tenant, prompt.dialect, table.hash_of(first, end)), (running, lineage), ENTRY_BYTES)
    return lineage


def _hashed_until(
    step: int | None, tenant: str, history: History, hashes_in: Callable[[int, int], bytes]
) -> "tuple[HASH, tuple[bytes, ...]]":
    """Returns the running hash ahead of this step, and what it was at that and a few earlier steps, newest first."""
    start, steps = history.systems, list[int]()
    while step is not None and len(steps) < EARLIER_STEPS:
        steps.append(step)
        step = history.last_step(start + 1, step)
    running, hashes = sha256(tenant.encode() + b"\0"), []
    for end in reversed(steps):
        running.update(hashes_in(start, end))
        hashes.append(running.digest()[:DIGEST_BYTES])
        start = end
    return running, tuple(reversed(hashes))
