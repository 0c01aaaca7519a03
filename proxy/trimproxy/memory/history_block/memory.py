"""The history block as a memory: what it covers, how much room it has, and where it is cached."""

from collections.abc import Hashable, Sequence

from msgspec import msgpack

from trimproxy.cache import Cache
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.reserves import wants_extract
from trimproxy.memory.history_block.writing import write_blocks
from trimproxy.offload import offload
from trimproxy.policy.schema import Summary
from trimproxy.upstream.call import Call

CACHE_BYTES = 16 << 20
SLOW_TOKENS = 8000  # A block of this size takes some milliseconds to write.


class HistoryBlock:
    source: Source = "extract"

    def __init__(self) -> None:
        self._blocks: Cache[Hashable, Sequence[Block]] = Cache(CACHE_BYTES)

    def applies(self, plan: Plan) -> bool:
        return plan.trims

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        prompt, cut = plan.prompt, plan.cut
        start, allowance = _extract_span(plan, earlier)
        lost = [Block("pins", missing=("pin",))] if cut.loses_pin else []
        if not (cut.quoted_tokens or (allowance and plan.dropped)):
            return lost
        content = prompt.digest_until(cut.start)
        choices = msgpack.encode((cut.carried, cut.linked, cut.quotes, cut.quoted_tokens, start, allowance))
        key = call.caller.tenant, prompt.sizer.key(0), content, choices, prompt.history.starts_turn(cut.start)
        if (blocks := self._blocks.get(key)) is None:
            is_slow = cut.quoted_tokens + allowance > SLOW_TOKENS
            blocks = await offload(
                is_slow, write_blocks, prompt, cut, start, allowance, wants_extract(plan.rules, plan.budget)
            )
            self._blocks.put(key, blocks, 1000 + len(choices) + sum([4 * len(block.text) for block in blocks]))
        return [*blocks, *lost]


def _extract_span(plan: Plan, earlier: Sequence[Block]) -> tuple[int, int]:
    """Returns where the extract starts, and its allowance. It stands in for whatever a summary fails to cover."""
    head, allowance = plan.prompt.history.head, plan.allowances().record
    summary = next((block for block in earlier if block.source == "summary"), None)
    if summary is None:
        return head, 0 if isinstance(plan.rules.summary, Summary) and not plan.rules.shadow else allowance
    if summary.state != "failed":
        return head, 0
    taken = plan.prompt.counter.text(summary.text) + plan.prompt.joining_tokens() if summary.text else 0
    return head + summary.messages, max(0, allowance - taken)
