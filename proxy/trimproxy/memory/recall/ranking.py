"""Orders passages by how much they bear on a question.

A passage's **relevance** is BM25 on its own words, plus some of its neighbours', since an answer seldom repeats what
was asked and a subject lasts several messages. Its **worth** is that relevance, weighed by how much it tells for its
size. Relevance decides whether a passage may be quoted, and worth decides which goes first.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimproxy.memory.recall.index import Columns, Index, Numbers, Scores, Terms
from trimproxy.memory.recall.passages import Passage
from trimproxy.memory.recall.questions import Search
from trimproxy.memory.recall.terms import TERMS_A_WORD

# The rarest of a question's terms are sought, within these limits. They keep a long history from slowing the search.
MOST_TERMS = 48
MOST_POSTINGS = 8192
# A term says nothing if over this share of the passages hold it, unless those are very few.
COMMON_SHARE = 1 / 3
FEW_PASSAGES = 10
# A question is about the history if one passage holds this share of its terms, each counted by its rarity.
LEAST_COVERED = 1 / 6
STRONGLY_COVERED = 1 / 3
LONG_QUESTION_WORDS = 12  # A longer question needs no more of a match than one of this length.

SATURATION = 1.2  # This is BM25's k1.
LENGTH_EFFECT = 0.5  # This is BM25's b.
RARITY_POWER = 1.5  # It is over 1, so that one rare word beats several ordinary ones.
# A passage lends its score to its neighbours, fading with the distance.
REACH = 8
LENDING = np.exp(-abs(np.arange(-REACH, REACH + 1)) / 3)
# Whatever a named speaker said bears on the question a little, and where it matches, more than what others said.
SPEAKER_BASE = 0.1
SPEAKER_BOOST = 2.5
LEAST_RELEVANCE = 1 / 12  # A passage with less than this share of the best one's relevance is never quoted.
MOST_CANDIDATES = 512
READ_TOGETHER = 32

Candidate = tuple[float, float, Passage]  # These are its worth and its relevance, which is 1 for the most relevant.


class Ranking(NamedTuple):
    output: Iterator[Candidate]  # These two yield the best candidate first.
    talk: Iterator[Candidate]
    is_strong: bool  # A question names a speaker, or one passage holds much of it.


def rank(index: Index, searches: Sequence[Search]) -> Ranking | None:
    """Returns None if none of the questions is about the history."""
    if not (index.columns and index.size):
        return None
    columns, relevance, most_covered = index.columns, np.zeros(index.size), 0.0
    for terms, weight in searches:
        scores, covered = _relevance(index, columns, terms)
        if covered >= LEAST_COVERED:
            relevance += weight * scores / scores.max()
            most_covered = max(most_covered, covered)
    if not relevance.any():
        return None
    relevance /= relevance.max()
    output = _best_first(columns, relevance, columns.is_output)
    talk = _best_first(columns, relevance, ~columns.is_output)
    return Ranking(output, talk, most_covered >= STRONGLY_COVERED)


def _best_first(columns: Columns, relevance: Scores, is_wanted: NDArray[np.bool_]) -> Iterator[Candidate]:
    """Yields the most relevant of the wanted passages, in order of worth. Of two that tie, the later comes first."""
    numbers = (is_wanted & (relevance >= LEAST_RELEVANCE)).nonzero()[0]
    if not len(numbers):
        return
    if len(numbers) > MOST_CANDIDATES:
        least = np.partition(relevance[numbers], -MOST_CANDIDATES)[-MOST_CANDIDATES]
        numbers = numbers[relevance[numbers] >= least]
    # The best match comes first however long it is, or else its neighbours could fill the block without it.
    worth = np.where(relevance[numbers] == 1, np.inf, relevance[numbers] * columns.telling[numbers])
    order = worth.argsort(kind="stable")[::-1][:MOST_CANDIDATES]
    # Most blocks are full after a few dozen passages, so the rest are not turned into Python's objects.
    for done in range(0, len(order), READ_TOGETHER):
        batch = order[done : done + READ_TOGETHER]
        places = columns.places[numbers[batch]].T.tolist()
        yield from zip(worth[batch].tolist(), relevance[numbers[batch]].tolist(), map(Passage, *places), strict=True)


def _relevance(index: Index, columns: Columns, terms: Terms) -> tuple[Scores, float]:
    """Scores each passage for one question. One that names a speaker is about the history, however little matches."""
    scores, covered = _matches(index, columns, terms)
    if not (names := index.speakers.intersection(terms.tolist())):
        return scores, covered
    scores = scores / scores.max() if covered else scores
    is_named = reduce(or_, [columns.speakers == name for name in names])
    return np.where(is_named, (scores + SPEAKER_BASE) * SPEAKER_BOOST, scores), 1


def _matches(index: Index, columns: Columns, terms: Terms) -> tuple[Scores, float]:
    """Scores each passage on its words and its neighbours'. Also returns the most of the question that one covers."""
    holders = index.holders(terms)
    if not len(sought := _rarest(holders, max(FEW_PASSAGES, COMMON_SHARE * index.size))):
        return np.zeros(index.size), 0
    which, passages, times = index.postings(terms[sought])
    rarity = _rarity(holders[sought], index.size)

    # A word that the history lacks counts against the question, as much as the rarest word could count for it.
    unknown = float(_rarity(0, index.size))
    asked = min(rarity.sum() + unknown * np.count_nonzero(holders == 0), unknown * TERMS_A_WORD * LONG_QUESTION_WORDS)

    length = 1 - LENGTH_EFFECT + LENGTH_EFFECT * columns.lengths[passages] / index.mean_length
    weights = (rarity**RARITY_POWER)[which] * times / (times + SATURATION * length)
    own = np.bincount(passages, weights, index.size).astype(np.float64, copy=False)
    borrowed = np.convolve(own, LENDING)[REACH:-REACH] * columns.borrowing
    return borrowed + own, float(np.bincount(passages, rarity[which]).max() / asked)


def _rarest(holders: Numbers, most_holders: float) -> Numbers:
    """Picks the places of the rarest terms that the history has, in order, as far as the limits allow."""
    telling = ((holders > 0) & (holders <= most_holders)).nonzero()[0]
    if len(telling) <= MOST_TERMS and holders[telling].sum() <= MOST_POSTINGS:
        return telling
    order = telling[holders[telling].argsort(kind="stable")][:MOST_TERMS]
    return np.sort(order[holders[order].cumsum() <= MOST_POSTINGS])


def _rarity(holders: Numbers | int, passages: int) -> Scores:
    """Returns BM25's inverse document frequency. A short history is padded, or none of its words would seem rare."""
    rarity: Scores = np.log1p((passages + FEW_PASSAGES - holders + 0.5) / (holders + 0.5))
    return rarity
