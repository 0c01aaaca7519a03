"""What became of a request."""

from collections.abc import Sequence

from msgspec import Struct

from trimproxy.dialects.dialect import HeaderList
from trimproxy.dialects.request import Piece
from trimproxy.fitting.block import Block
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import Prompt
from trimproxy.trimming.cut import Cut


class Result(Struct, frozen=True, kw_only=True):
    budget: Budget
    cut: Cut
    tokens_before: int  # These two are in the upstream's tokens, as far as those are known.
    tokens_after: int
    counted: int  # This is our own count of what is really sent.
    is_exact: bool  # No part of that count is an allowance.
    body: bytes | None = None  # With None, the request goes on as it came.
    pieces: Sequence[Piece] = ()  # The body's messages are these, and `sent` has their sizes.
    sent: Prompt | None = None
    flags: HeaderList = ()
    has_placed_mark: bool = False  # The body has a cache mark where the client put none.
    dropped: int = 0
    media_removed: int = 0  # These attachments gave way to a cap of the upstream's.
    blocks: tuple[Block, ...] = ()
    is_shadow: bool = False
    passes_whole: bool = False  # The server holds the history, and the request has only its end.

    @property
    def shortened(self) -> int:
        return len(self.cut.shortened)

    @property
    def over_budget(self) -> int:
        return 0 if self.budget.tokens is None else max(0, self.tokens_after - self.budget.tokens)

    @property
    def summary(self) -> str | None:
        """What stands in for the dropped messages, as `x-trim-summary` names it."""
        for block in self.blocks:
            if block.state and block.source in ("summary", "extract"):
                return block.state
        return None

    @property
    def recalled(self) -> int:
        return recall.messages if (recall := self._recall()) else 0

    @property
    def recall_skipped(self) -> str | None:
        return recall.state if (recall := self._recall()) else None

    @property
    def missing(self) -> list[str]:
        return [part for block in self.blocks for part in block.missing]

    def figures(self) -> dict[str, int | str]:
        """Returns what the `x-trim-*` headers and the log report, by name."""
        figures: dict[str, int | str] = {
            "tokens-before": self.tokens_before,
            "tokens-after": self.tokens_after,
            "dropped": self.dropped,
        }
        where_they_apply: dict[str, int | str | None] = {
            "budget": self.budget.tokens,
            "shortened": self.shortened,
            "over-budget": self.over_budget,
            "media-removed": self.media_removed,
        }
        if self.blocks:
            where_they_apply |= {
                "recalled": self.recalled,
                "recall-skipped": self.recall_skipped,
                "summary": self.summary,
                "missing": ", ".join(self.missing),
            }
        for name, value in where_they_apply.items():
            if value:
                figures[name] = value
        if self.is_shadow:
            figures["shadow"] = "true"
        return figures

    def _recall(self) -> Block | None:
        for block in self.blocks:
            if block.source == "recall":
                return block
        return None
