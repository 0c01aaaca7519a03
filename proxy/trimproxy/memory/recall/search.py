"""From a question to its quotes."""

from trimproxy.content import Counter
from trimproxy.memory.recall.index import Indexer, Source
from trimproxy.memory.recall.quoting import Quotes, quote_best
from trimproxy.memory.recall.ranking import rank
from trimproxy.memory.recall.terms import terms_of, without_speaker

CACHE_BYTES = 128 << 20
QUESTION_CHARS = 4000


class Recall:
    """One for a process. Threads may share it, and what it has cached never changes an answer."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self._indexer = Indexer(cache_bytes)

    def pending(self, source: Source) -> int:
        """How many of the source's messages `quote` would have to index first."""
        return self._indexer.pending(source)

    def quote(self, source: Source, question: str, allowance: int, counter: Counter) -> Quotes | None:
        """The best passages in a block of at most `allowance` tokens, or None if none is relevant or none fits."""
        asked = terms_of(_ends_of(without_speaker(question)))
        if not asked:
            return None
        index = self._indexer.index(source)
        return quote_best(index.passages(rank(index, asked), source.shown), source.message, allowance, counter)


def _ends_of(question: str) -> str:
    """What is asked about a long paste comes before it or after it."""
    if len(question) <= QUESTION_CHARS:
        return question
    return f"{question[: QUESTION_CHARS // 2]} {question[-QUESTION_CHARS // 2 :]}"
