"""Recall quotes the dropped messages that bear on the newest question.

A **passage** is a message, or a piece of a long one. A **term** is the hash of a word's stem.
**Output** is what tools were asked and gave, and the assistant's long answers. All else is **talk**.

`passages` splits each message once, and `index` keeps their terms. `questions` says what to search for, `ranking`
orders the passages, and `quoting` writes out those that are worth their room.
"""

from trimproxy.memory.recall.index import Source
from trimproxy.memory.recall.quoting import Quotes
from trimproxy.memory.recall.search import Recall

__all__ = ["Quotes", "Recall", "Source"]
