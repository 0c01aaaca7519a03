"""Decides what to search for. A follow-up such as "Are you sure?" has its subject in the question before it."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from trimproxy.memory.recall.index import Terms
from trimproxy.memory.recall.terms import TERM, TERMS_A_WORD, terms_of, without_speaker, words_of
from trimproxy.memory.recall.words import CLOSING_WORDS, POINTING_WORDS

QUESTION_CHARS = 4000
MOST_QUESTIONS = 4  # A run of follow-ups is traced back no further than this.
EARLIER_QUESTION = 1 / 2  # Each question counts this much as the one that follows it up.
PASTE_CHARS = 1000
LINE_CHARS = 300


class Search(NamedTuple):
    terms: Terms  # They are sorted, and each is there once.
    weight: float


def searches_for(questions: Iterable[str]) -> list[Search]:
    """Returns the searches for the newest question, which comes first, and for each one that it follows up."""
    searches = []
    for age, question in enumerate(islice(questions, MOST_QUESTIONS)):
        text = _ends_of(without_speaker(question))
        terms, weight = _distinct_terms(text), EARLIER_QUESTION**age
        searches.append(Search(terms, weight))
        searches += [Search(_distinct_terms(line), weight) for line in _lines_around_paste(text)]
        if not _is_follow_up(text, len(terms) / TERMS_A_WORD):
            break
    return [search for search in searches if len(search.terms)]


def _distinct_terms(text: str) -> Terms:
    return np.array(sorted(set(np.frombuffer(terms_of(text), TERM).tolist())), TERM)


def _lines_around_paste(text: str) -> list[str]:
    """Picks a long message's first and last lines, where short, since the paste between would drown what they ask."""
    if len(text) <= PASTE_CHARS:
        return []
    lines = text.strip().split("\n")
    return [line for line in (lines[0], lines[-1]) if len(line) <= LINE_CHARS]


def _is_follow_up(text: str, telling_words: float) -> bool:
    """A follow-up has at most one telling word, or two and a word that points back. Thanks alone are not one."""
    if telling_words > 2:
        return False
    words = words_of(text)
    if words & CLOSING_WORDS and not text.rstrip().endswith(("?", "？")):
        return False
    return telling_words <= 1 or bool(words & POINTING_WORDS)


def _ends_of(question: str) -> str:
    """Keeps the start and the end of a long question, because what is asked about a paste comes before or after it."""
    if len(question) <= QUESTION_CHARS:
        return question
    return f"{question[: QUESTION_CHARS // 2]} {question[-QUESTION_CHARS // 2 :]}"
