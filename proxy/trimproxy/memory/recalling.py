"""Recall as a memory: finds the newest question, and adds the quotes that bear on it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.trimming.history import SPOKEN, last_of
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

    async def block(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Block | None:
        prompt = plan.prompt
        history, request, head = prompt.history, prompt.request, prompt.history.head
        asked = len(history)
        while (asked := last_of(SPOKEN, history.kinds, head, asked)) >= 0 and not prompt.table[asked].has_words:
            pass
        if asked < 0 or not (asked >= plan.cut.start or asked in plan.cut.carried):
            return None
        if obstacle := prompt.dialect.writing.recall_obstacle(request, asked):
            return Block("recall", state=obstacle)
        # The search covers what had been dropped when the question was asked, so the block lasts through its rounds.
        then = plan.cut_as_of(asked + 1)
        cut = then if then.dropped(history) else plan.cut
        recall = self._recall = self._recall or await offload(True, _load)
        from trimproxy.memory.recall import Source

        shown = frozenset(at - head for at in cut.carried)
        digests = prompt.table.digests(head, cut.start)
        source = Source(call.caller.tenant, digests, lambda at: request.message(head + at), shown)
        allowance = plan.allowances().recall - BLANK_LINE_TOKENS
        search = partial(recall.quote, source, "\n".join(request.message(asked).texts), allowance, prompt.counter)
        quotes = await offload(len(request.body) > LARGE_TO_SCAN or recall.pending(source) > FEW_TO_INDEX, search)
        return Block("recall", quotes.text, asked, quotes.messages) if quotes else None


def _load() -> "Recall":
    """Recall needs numpy and a stemmer, which are slow to import."""
    from trimproxy.memory.recall import Recall

    return Recall()
