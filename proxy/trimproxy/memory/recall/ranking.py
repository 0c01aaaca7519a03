"""Orders passages by how much they bear on a question.

The score is BM25 twice over: on the passage's own words, and on the words around it, since an answer seldom repeats
what was asked and a subject lasts several messages. It is then weighed by how much the passage tells for its size.
"""

import numpy as np
from numpy.typing import NDArray

from trimproxy.memory.recall.index import Index
from trimproxy.memory.recall.terms import TERM

Scores = NDArray[np.float32]

MOST_TERMS = 48  # of a long question, the rarest
COMMON_SHARE = 1 / 3  # a term in more of the passages than this says nothing,
NEVER_COMMON = 10  # unless they are so few
OWN_SATURATION = 2.0  # BM25's k1
LENGTH_EFFECT = 0.5  # BM25's b
AROUND_SATURATION = 0.8
RARITY_POWER = 1.5  # over 1, so that one rare word beats several ordinary ones
REACH = 8  # passages on each side
FADING = np.exp(-abs(np.arange(-REACH, REACH + 1)) / 3).astype(np.float32)
SPEAKER_BASE = 0.1  # whatever a named speaker said bears on the question a little,
SPEAKER_BOOST = 2.5  # and where it matches, more than what others said
NOVELTY_POWER = 0.2
DATED_BOOST = 1.3
SIZE_POWER = 0.3
FAINTEST = 0.05  # of the best score

_BUCKETS = 1 << 16  # tables by a term's low bits stand in for sorting all the terms


def rank(index: Index, asked: bytes) -> NDArray[np.intp]:
    """The numbers of the relevant passages, best first. Of two that tie, the later wins."""
    terms = np.unique(np.frombuffer(asked, TERM))
    buckets = (index.terms % _BUCKETS).astype(np.intp)
    counts = _counts(index, buckets, terms)
    named = np.isin(index.speakers, terms)
    if not named.any() and not _shares_a_word(counts, len(terms)):
        return np.empty(0, np.intp)
    scores = _matches(index, counts) if len(counts) else np.zeros(index.size, np.float32)
    scores[named] = (scores[named] + SPEAKER_BASE) * SPEAKER_BOOST
    relevant = np.flatnonzero(scores >= FAINTEST * scores.max())[::-1]
    return relevant[np.argsort(-(scores * _worth(index, buckets))[relevant], kind="stable")]


def _counts(index: Index, buckets: NDArray[np.intp], terms: NDArray[np.uint32]) -> Scores:
    """How often each passage holds each term that is worth seeking: a row for a term, a column for a passage."""
    wanted = np.zeros(_BUCKETS, bool)
    wanted[terms % _BUCKETS] = True
    likely = np.flatnonzero(wanted[buckets])
    rows = np.searchsorted(terms[:-1], index.terms[likely])
    cells = (rows * index.size + index.owners[likely])[terms[rows] == index.terms[likely]]
    cells, times = np.unique(cells, return_counts=True)
    rows, columns = np.divmod(cells, index.size)

    holders = np.bincount(rows, minlength=len(terms))
    telling = np.flatnonzero((holders > 0) & (holders <= max(NEVER_COMMON, COMMON_SHARE * index.size)))
    sought = np.sort(telling[np.argsort(holders[telling], kind="stable")[:MOST_TERMS]])
    kept = np.isin(rows, sought)
    counts = np.zeros((len(sought), index.size), np.float32)
    counts[np.searchsorted(sought, rows[kept]), columns[kept]] = times[kept]
    return counts


def _shares_a_word(counts: Scores, asked: int) -> bool:
    """A word is two terms. One alone, a loose stem or an ideograph, is chance unless the question is short."""
    return bool(np.count_nonzero(counts, axis=0).max(initial=0) >= min(2, asked / 5))


def _matches(index: Index, counts: Scores) -> Scores:
    """From 0 to 1."""
    holders = np.count_nonzero(counts, axis=1)
    rarity = (np.log1p((index.size - holders + 0.5) / (holders + 0.5)) ** RARITY_POWER).astype(np.float32)
    length = (1 - LENGTH_EFFECT + LENGTH_EFFECT * index.lengths / index.lengths.mean()).astype(np.float32)
    own = counts / (counts + OWN_SATURATION * length)
    around = np.array([np.convolve(row, FADING)[REACH:-REACH] for row in own])
    # Not a matrix product: that would wake BLAS's threads, and round differently from one machine to another.
    scores: Scores = (rarity[:, None] * (own + around / (around + AROUND_SATURATION))).sum(axis=0)
    scores /= scores.max()
    return scores


def _worth(index: Index, buckets: NDArray[np.intp]) -> NDArray[np.float64]:
    """Whatever the question, facts tend to be where words are used for the first time, and where a time is given."""
    first_holder = np.full(_BUCKETS, index.size)
    np.minimum.at(first_holder, buckets, index.owners)
    new_terms = np.bincount(first_holder[first_holder < index.size], minlength=index.size)
    worth: NDArray[np.float64] = (1.0 + new_terms) ** NOVELTY_POWER / (index.chars + 10) ** SIZE_POWER
    return np.where(index.dated, DATED_BOOST * worth, worth)
