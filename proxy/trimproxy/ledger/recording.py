"""Makes the ledger's record of one upstream call."""

import time
from hashlib import sha256

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from trimproxy.content import Usage
from trimproxy.counting.counters import tokens_in
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.table import DIGEST_BYTES, FINGERPRINT_BYTES
from trimproxy.ledger.record import Lineage, Record
from trimproxy.upstream.call import Call

EARLIER_STEPS = 4  # A request finds its conversation even if the ledger missed all but one of this many before it.


def record_of(call: Call, prompt: Prompt, status: int, tokens: int, usage: Usage | None, output_chars: int) -> Record:
    """Records that this many tokens were sent upstream on the call's behalf."""
    is_estimated = usage is None and (status < 300 or output_chars > 0)
    # Anthropic's streams open with a usage that has next to no answer. It is all there is of one that was cut short.
    if usage and status >= 400 and 2 * usage.output < tokens_in(output_chars):
        usage, is_estimated = replace(usage, output=tokens_in(output_chars)), True
    return Record(
        id=call.caller.request_id,
        at=time.time(),
        seconds=time.monotonic() - call.began,
        tenant=call.caller.tenant,
        user=call.user,
        session=call.session,
        lineage=lineage_of(call.caller.tenant, prompt),
        api=call.dialect.name,
        route=call.route,
        status=status,
        tokens_before=tokens,
        tokens_after=tokens,
        usage=usage or (Usage(tokens, tokens_in(output_chars)) if is_estimated else Usage()),
        estimated=is_estimated,
    )


def lineage_of(tenant: str, prompt: Prompt) -> Lineage:
    """Hashes a request's history, and what that was before each of its last few steps.

    Leading system messages are left out, because they often hold a clock. Stores hold these hashes, so a change here
    would split every chat that is under way in two.
    """
    history, start = prompt.history, prompt.history.systems
    ends = [len(history)]
    while len(ends) <= EARLIER_STEPS and (step := history.last_step(start + 1, ends[-1])):
        ends.append(step)
    running, hashes = sha256(tenant.encode() + b"\0"), []
    for end in reversed(ends):
        running.update(prompt.table.fingerprints(start, end))
        hashes.append(running.digest()[:DIGEST_BYTES])
        start = end
    return Lineage(hashes.pop(), tuple(reversed(hashes)))


def conversation_mark(record: Record, prompt: Prompt) -> str:
    """Names a conversation for the log: by its session header, or else by a hash of its owner and first message."""
    if record.session:
        return record.session
    owner = f"{record.tenant}\0{record.user}\0".encode(errors="backslashreplace")
    return xxh3_64_hexdigest(owner + prompt.conversation[:FINGERPRINT_BYTES])[:8]
