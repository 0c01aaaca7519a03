"""Says which passages hold a term. An index holds hashes and offsets, never text.

A conversation's index is kept between requests, and grows when the cut moves. Its postings, each of which pairs a term
with a passage, lie in a few sorted runs. New postings make a new run, and runs of like size are merged, so neither
growing nor searching reads the whole history.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimproxy.cache import Cache
from trimproxy.content import Message
from trimproxy.fitting.table import DIGEST_BYTES
from trimproxy.memory.recall.passages import ROW, SplitMessage, split
from trimproxy.memory.recall.terms import TERM, TIME_TERMS

Numbers = NDArray[np.intp]
Terms = NDArray[np.uint32]
Scores = NDArray[np.float64]
# A posting has its term in the high half. The low half has its passage, and then a byte that says how many times the
# passage holds the term.
Run = NDArray[np.uint64]

NAMING_MESSAGES = 4  # A conversation is known by this many of its first messages.
BATCH_MESSAGES = 64  # This many are decoded at once, which is faster than singly and holds little memory.
# In talk, facts tend to be where words are used for the first time, and where a time is given.
NOVELTY_POWER, TIME_BOOST = 0.2, 1.3
OUTPUT_WORTH = 1 / 3  # Output repeats and enlarges on what the user said, so it would crowd that out.
SIZE_POWER = 0.3
# Output mostly names its own subject, so only its start borrows relevance from its neighbours, and only a little. That
# is how a short result is found by the call that asked for it.
OUTPUT_BORROWING = 1 / 6
_LOW_HALF = np.uint64(0xFFFF_FFFF)
_TIMES_BITS, _MOST_TIMES = 8, 0xFF
_UPKEEP_BYTES = 400


@dataclass(frozen=True, slots=True)
class Source:
    """The messages that one request may quote from."""

    tenant: str
    digests: bytes  # These are the hashes of the messages' content, end to end.
    messages: Callable[[Sequence[int]], Sequence[Message]]  # This decodes those at the given places.
    shown: Collection[int] = ()  # The model sees these messages anyway, as messages or as whole quotes.
    is_agent: bool = False  # The assistant takes several steps for each message of the user's.


class Columns(NamedTuple):
    """What is known of the passages, with one value for each in every column."""

    places: NDArray[np.uint32]  # Each has the fields of a `Passage`.
    lengths: NDArray[np.uint32]  # These are in terms.
    speakers: Terms  # Each is the term of a name, or 0.
    is_output: NDArray[np.bool_]
    telling: Scores  # This says how much a passage tells for its size, whatever the question.
    borrowing: Scores  # A passage gains this share of what its neighbours lend.


@dataclass(frozen=True, slots=True)
class Index:
    """The passages of a conversation's first messages, numbered in order. Threads may share it: it never changes."""

    digests: bytes = b""
    runs: Sequence[Run] = ()
    columns: Columns | None = None
    speakers: frozenset[int] = frozenset()
    total_length: int = 0  # The passages have this many terms in all.

    @property
    def messages(self) -> int:
        return len(self.digests) // DIGEST_BYTES

    @property
    def size(self) -> int:
        return len(self.columns.lengths) if self.columns else 0

    @property
    def mean_length(self) -> float:
        return self.total_length / self.size

    def memory(self) -> int:
        return len(self.digests) + sum([array.nbytes for array in (*self.runs, *(self.columns or ()))]) + _UPKEEP_BYTES

    def holders(self, terms: Terms) -> Numbers:
        """Counts the passages that hold each term."""
        spans = [_spans(run, terms) for run in self.runs]
        return sum([ends - starts for starts, ends in spans], np.zeros(len(terms), np.intp))

    def postings(self, terms: Terms) -> tuple[Numbers, Numbers, Numbers]:
        """Finds each passage that holds one of the terms. Returns which term, which passage, and how often."""
        found = np.concatenate([_postings(run, terms) for run in self.runs])
        return terms.searchsorted(found >> 32), _passages(found), (found & _MOST_TIMES).astype(np.intp)

    def extended(self, digests: bytes, messages: Sequence[SplitMessage]) -> "Index":
        """Returns an index that also holds these messages. `digests` covers the old ones and the new."""
        rows = np.frombuffer(b"".join([message.rows for message in messages]), ROW)
        terms = np.frombuffer(b"".join([message.terms for message in messages]), TERM)
        numbers = np.arange(self.size, self.size + len(rows), dtype=np.uint32)
        run = terms.astype(np.uint64)
        run <<= 32
        run |= np.repeat(numbers << _TIMES_BITS, rows["terms"])
        run, times = np.unique(run, return_counts=True)
        run |= np.minimum(times, _MOST_TIMES).astype(np.uint64)

        def count_by_passage(postings: Run) -> Numbers:
            return np.bincount(_passages(postings) - self.size, minlength=len(rows))

        passages_in = [len(message.rows) // ROW.itemsize for message in messages]
        owners = np.repeat(np.arange(self.messages, self.messages + len(messages), dtype=np.uint32), passages_in)
        is_output, new_terms = rows["is_output"] > 0, count_by_passage(self._first_uses(run))
        gives_time = count_by_passage(_postings(run, np.frombuffer(TIME_TERMS, TERM))) > 0
        of_talk = (1.0 + new_terms) ** NOVELTY_POWER * np.where(gives_time, TIME_BOOST, 1)
        columns = Columns(
            places=np.column_stack((owners, rows["part"], rows["start"], rows["end"])),
            lengths=rows["terms"].copy(),
            speakers=rows["speaker"].copy(),
            is_output=is_output,
            telling=np.where(is_output, OUTPUT_WORTH, of_talk) / (rows["end"] - rows["start"] + 10) ** SIZE_POWER,
            borrowing=np.where(is_output, OUTPUT_BORROWING * (rows["start"] == 0), 1),
        )
        speakers = self.speakers.union(columns.speakers.tolist()) - {0}
        if self.columns:
            columns = Columns._make(np.concatenate((self.columns[at], columns[at])) for at in range(len(columns)))
        return Index(digests, _merged(self.runs, run), columns, speakers, self.total_length + len(terms))

    def _first_uses(self, run: Run) -> Run:
        """Picks the first posting of each term in a new run, if the index does not have that term yet."""
        terms = run.astype("<u8", copy=False).view(TERM)[1::2]  # These are the high halves, with no copy made.
        is_first = np.ones(len(run), bool)
        is_first[1:] = terms[1:] != terms[:-1]
        first_uses: Run = run[is_first][self.holders(terms[is_first]) == 0]
        return first_uses


class Indexer:
    """Keeps each conversation's latest index. It keeps each split message too, so an edit or a branch costs little."""

    def __init__(self, cache_bytes: int) -> None:
        self._indexes: Cache[tuple[str, bytes], Index] = Cache(cache_bytes // 2)
        self._messages: Cache[tuple[str, bytes], SplitMessage] = Cache(cache_bytes // 2)

    def known(self, source: Source) -> Index:
        """Returns the kept index if the source begins with its messages, or else an empty one."""
        index = self._indexes.get(_name(source))
        return index if index and source.digests.startswith(index.digests) else Index()

    def index(self, source: Source) -> Index:
        index = self.known(source)
        if index.digests != source.digests:
            places, messages = range(index.messages, len(source.digests) // DIGEST_BYTES), []
            for done in range(0, len(places), BATCH_MESSAGES):
                messages += self._split(source, places[done : done + BATCH_MESSAGES])
            index = index.extended(source.digests, messages)
            self._indexes.put(_name(source), index, index.memory())
        return index

    def _split(self, source: Source, places: range) -> list[SplitMessage]:
        keys = {at: (source.tenant, source.digests[at * DIGEST_BYTES : (at + 1) * DIGEST_BYTES]) for at in places}
        found = {at: message for at in places if (message := self._messages.get(keys[at]))}
        missing = [at for at in places if at not in found]
        for at, message in zip(missing, map(split, source.messages(missing)), strict=True):
            self._messages.put(keys[at], message, len(message.rows) + len(message.terms) + _UPKEEP_BYTES)
            found[at] = message
        return [found[at] for at in places]


def _name(source: Source) -> tuple[str, bytes]:
    return source.tenant, source.digests[: NAMING_MESSAGES * DIGEST_BYTES]


def _passages(postings: Run) -> Numbers:
    return (postings & _LOW_HALF).astype(np.intp) >> _TIMES_BITS


def _spans(run: Run, terms: Terms) -> tuple[Numbers, Numbers]:
    """Returns where each term's postings start and end in the run."""
    lowest = terms.astype(np.uint64) << 32
    return run.searchsorted(lowest), run.searchsorted(lowest | _LOW_HALF)


def _postings(run: Run, terms: Terms) -> Run:
    starts, ends = _spans(run, terms)
    return np.concatenate([run[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)])


def _merged(runs: Sequence[Run], new: Run) -> list[Run]:
    """Adds a run, and keeps each run over four times as long as the next, so that there are only a few."""
    kept = list(runs)
    while kept and len(kept[-1]) <= 4 * len(new):
        new = np.concatenate((kept.pop(), new))
        new.sort(kind="stable")  # This kind of sort merges sorted halves in one pass.
    return [*kept, new]
