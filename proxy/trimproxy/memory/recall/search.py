"""Leads from a question to its quotes."""

from collections.abc import Iterable

from trimproxy.content import Counter
from trimproxy.memory.recall.index import Indexer, Source
from trimproxy.memory.recall.questions import searches_for
from trimproxy.memory.recall.quoting import Quotes, quote_best
from trimproxy.memory.recall.ranking import rank

CACHE_BYTES = 128 << 20


class Recall:
    """A process needs only one. Threads may share it, and what it has cached never changes an answer."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self._indexer = Indexer(cache_bytes)

    def indexed(self, source: Source) -> int:
        """Says how many of the source's first messages are indexed. `quote` would have to index the rest."""
        return self._indexer.known(source).messages

    def quote(
        self, source: Source, questions: Iterable[str], allowance: int, counter: Counter, if_weak: int | None = None
    ) -> Quotes | None:
        """Returns the best passages in a block of at most `allowance` tokens, or None if none is relevant or fits.

        `questions` yields what the user has said, newest first. Mostly only the first is read. `if_weak` is the
        allowance for a question that no passage matches strongly.
        """
        searches = searches_for(questions)
        if not (ranking := rank(self._indexer.index(source), searches) if searches else None):
            return None
        return quote_best(ranking, source, allowance if ranking.is_strong or if_weak is None else if_weak, counter)
