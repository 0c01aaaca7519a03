"""Recall: quotes the dropped messages that bear on the newest question.

A passage is a message, or a piece of a long one. A term is the hash of a word's stem. `terms` and `index` turn each
message into passages of terms, once; `ranking` orders them for a question; `quoting` writes out those that fit.
"""

from trimproxy.memory.recall.index import Source
from trimproxy.memory.recall.quoting import Quotes
from trimproxy.memory.recall.search import Recall

__all__ = ["Quotes", "Recall", "Source"]
