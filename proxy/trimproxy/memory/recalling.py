"""Recall as a memory: finds the newest question, and adds the quotes that bear on it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.upstream.call import Call

if TYPE_CHECKING:
    from trimproxy.memory.recall import Recall

FEW_TO_INDEX = 8


class Recalling:
    source: Source = "recall"

    def __init__(self) -> None:
        self._recall: Recall | None = None

    def applies(self, plan: Plan) -> bool:
        return bool(plan.rules.recall and plan.dropped)

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        prompt = plan.prompt
        history, request, head = prompt.history, prompt.request, prompt.history.head
        cut, asked = plan.cut, history.last_spoken(head, len(history))
        while asked is not None and not prompt.table[asked].has_text:
            asked = history.last_spoken(head, asked)
        if asked is None or not cut.holds(asked):
            return []
        if obstacle := prompt.dialect.writing.recall_obstacle(request, asked):
            return [Block("recall", state=obstacle)]
        recall = self._recall = self._recall or await offload(True, _load)
        from trimproxy.memory.recall import Source

        shown = frozenset(at - head for at in cut.carried)
        digests = prompt.table.digests(head, cut.start)
        source = Source(call.caller.tenant, digests, lambda at: request.message(head + at), shown)
        allowance = plan.allowances().recall - BLANK_LINE_TOKENS
        search = partial(recall.quote, source, "\n".join(request.message(asked).texts), allowance, prompt.counter)
        quotes = await offload(len(request.body) > LARGE_TO_SCAN or recall.pending(source) > FEW_TO_INDEX, search)
        return [Block("recall", quotes.text, asked, quotes.messages)] if quotes else []


def _load() -> "Recall":
    """Recall needs numpy and a stemmer, which are slow to import."""
    from trimproxy.memory.recall import Recall

    return Recall()
