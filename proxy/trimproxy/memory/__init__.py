"""What the proxy adds to a prompt: facts, a summary, the history block, and recall."""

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

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        """Returns texts that fit the plan's allowance, each with its place. Other memories have added `earlier`."""


class StandingMemory(Protocol):
    """A memory that owes nothing to the cut, as facts do. It is asked first, and the plan makes room for it."""

    @property
    def source(self) -> Source: ...

    async def blocks(self, call: Call) -> Sequence[Block]: ...
