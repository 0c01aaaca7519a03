"""What the proxy adds to a prompt: facts, pins, a summary or the extract, and recall. Each is a `Memory`."""

from collections.abc import Sequence
from typing import Protocol

from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.upstream.call import Call


class Memory(Protocol):
    @property
    def source(self) -> Source: ...

    def applies(self, plan: Plan) -> bool:
        """Says at once whether the policy and the cut call for this memory."""

    async def block(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Block | None:
        """Returns text that fits the plan's allowance, and its place. `earlier` is what other memories have added."""
