"""Quotes the pinned tool results and answers, which cannot cross a cut without their step."""

from collections.abc import Sequence

from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.quoting import pinned_block
from trimproxy.upstream.call import Call


class Pins:
    source: Source = "pins"

    def applies(self, plan: Plan) -> bool:
        return bool(plan.cut.quoted)

    async def block(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Block:
        quotes = map(pinned_block, map(plan.prompt.request.message, plan.cut.quoted))
        return Block("pins", "\n\n".join(filter(None, quotes)))
