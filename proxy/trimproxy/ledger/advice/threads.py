"""Reads a model's latest requests from the ledger, and sorts them into threads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, func, select

from trimproxy.ledger.booking import DAY
from trimproxy.store import ledger_tables as tables

MOST_REQUESTS = 5000  # Advice rests on this many of a model's requests, the latest.
MOST_OPEN_THREADS = 8
LEAST_AFTER_SHRINKING = 0.8  # An edit, or reasoning that lapses, leaves at least this share of a history.
LONGEST_USUAL_OPENER = 2000
MOST_COUNTING_ERROR = 1.1
MOST_BILLED_TO_SENT = 4  # No tokenizer differs this much, so the upstream has added a history of its own.


class CallColumns(NamedTuple):
    """The columns that are read of a call."""

    conversation: int
    at: float
    tokens_before: int
    tokens_after: int
    shadow_removed_tokens: int
    fixed_tokens: int
    estimated: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class AnsweredRequest(Struct, gc=False):
    """An answered request. Its sizes are in the upstream's tokens."""

    whole: int  # This is its size before trimming.
    hit_rate: float  # The upstream's cache gave back this share of what it could have held.
    is_counted: bool  # An earlier request only sets the stage for the later ones.
    is_estimated: bool
    output: int
    cache_read: int
    cache_write: int


class Thread(Struct, gc=False):
    conversation: int
    head: int
    is_held_upstream: bool  # The upstream keeps its history, so no budget can trim it.
    requests: list[AnsweredRequest]


def latest_threads(connection: Connection, model: str, since: int) -> list[Thread]:
    """Returns the threads of the model's latest requests, each from its beginning."""
    call, days = tables.calls.c, tables.periods.c
    days_in_use = select(func.min(days.start), func.max(days.start)).where(days.span == DAY, days.model == model)
    first_day, last_day = connection.execute(days_in_use).one()
    if first_day is None:
        return []
    is_answer = (call.model == model) & (call.tokens_before > 0)
    latest = select(call.conversation, call.at).where(is_answer, call.at >= max(since, first_day))
    counted = latest.where(call.at < last_day + DAY).order_by(call.at.desc()).limit(MOST_REQUESTS)
    if not (found := connection.execute(counted).all()):
        return []

    query = select(*call[CallColumns._fields]).where(
        is_answer, call.conversation.in_({row.conversation for row in found})
    )
    conversations: dict[int, list[CallColumns]] = defaultdict(list)
    for row in map(CallColumns._make, connection.execute(query.order_by(call.conversation, call.at))):
        conversations[row.conversation].append(row)
    return [thread for rows in conversations.values() for thread in _threads_of(rows, found[-1].at)]


def _threads_of(rows: Sequence[CallColumns], counted_from: float) -> Iterator[Thread]:
    for run in _runs(rows):
        if run[-1].at < counted_from:
            continue
        requests = list(_requests_of(run[-2 * MOST_REQUESTS :], counted_from))
        head = min(_head_of(rows[0], run), requests[0].whole)
        is_held = run[-1].input_tokens > MOST_BILLED_TO_SENT * run[-1].tokens_after + LONGEST_USUAL_OPENER
        yield Thread(run[0].conversation, head, is_held, requests)


def _head_of(first: CallColumns, run: Sequence[CallColumns]) -> int:
    """Returns the head. Where the ledger has none, as from release 0.1, it is the smallest prompt less an opener."""
    if run[-1].fixed_tokens:
        return run[-1].fixed_tokens
    smallest = min([row.tokens_after - row.shadow_removed_tokens for row in (first, *run)])
    return smallest - min(smallest // 2, LONGEST_USUAL_OPENER)


def _runs(rows: Sequence[CallColumns]) -> list[list[CallColumns]]:
    """Puts each request after the one that is nearest in size, unless it is too small to extend any."""
    runs: list[list[CallColumns]] = []
    open_runs: list[list[CallColumns]] = []  # The one that was extended last comes last.
    for row in rows:
        size = row.tokens_before
        gaps = [
            (abs(size - run[-1].tokens_before), at)
            for at, run in enumerate(open_runs)
            if size >= LEAST_AFTER_SHRINKING * run[-1].tokens_before
        ]
        if gaps:
            run = open_runs.pop(min(gaps)[1])
        else:
            runs.append(run := [])
        run.append(row)
        open_runs = [*open_runs[1 - MOST_OPEN_THREADS :], run]
    return runs


def _requests_of(run: Sequence[CallColumns], counted_from: float) -> Iterator[AnsweredRequest]:
    """Works out each request's untrimmed size, and how well the cache served it."""
    hit_rate, whole = 1.0, 0
    last_before = last_removed = last_billed = 0
    for row in run:
        before, sent, billed = row.tokens_before, row.tokens_after, row.input_tokens or row.tokens_after
        removed, scale = before - sent, billed / max(1, sent)
        extends_last = bool(last_billed) and removed == last_removed
        if removed <= 0 or not last_billed:
            whole = round(before * scale)
        elif extends_last:
            whole += billed - last_billed
        else:
            # Across a cut, only the proxy's count shows the growth. That count also jumps when the proxy corrects it.
            most = MOST_COUNTING_ERROR * before * scale - whole
            whole += round(max(0, min((before - last_before) * scale, most)))
        if extends_last and not row.estimated:  # Any other request says nothing of the cache, so the last rate stays.
            hit_rate = min(1.0, row.cache_read_tokens / min(last_billed, billed))
        usage = row.output_tokens, row.cache_read_tokens, row.cache_write_tokens
        yield AnsweredRequest(whole, hit_rate, row.at >= counted_from, bool(row.estimated), *usage)
        last_before, last_removed, last_billed = before, removed, billed
