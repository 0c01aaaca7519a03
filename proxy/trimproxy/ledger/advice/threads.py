"""Reads a model's latest requests from the ledger, and sorts them into threads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Row, func, select

from trimproxy.content import Usage
from trimproxy.ledger.booking import DAY
from trimproxy.store import schema

MOST_REQUESTS = 5000  # Advice rests on this many of a model's requests, the latest.
MOST_OPEN_THREADS = 8
LEAST_AFTER_SHRINKING = 0.8  # An edit, or the loss of old reasoning, leaves at least this share of a history.
LONGEST_USUAL_OPENER = 2000
MOST_COUNTING_ERROR = 1.1
# No two tokenizers differ by this factor. An upstream that bills that much more than was sent holds a history itself.
MOST_BILLED_TO_SENT = 4
LEAST_WARM_HIT_RATE = 0.5
SHORTEST_HUMAN_PAUSE = 5  # A program that waits for nobody asks again within this many seconds.
# Recall quotes at most this share of a budget. A larger difference comes from a correction of the proxy's count.
MOST_QUOTED = 1 / 4
LEAST_FILL_FOR_A_CUT = 0.9  # A budget makes no cut in a request that would fill less of it.


CallRow = Row[Any]  # It has the columns of `ledger_calls`.


class AnsweredRequest(Struct, gc=False):
    """An answered request. Its sizes are in the upstream's tokens."""

    whole: int  # This is its size before trimming.
    hit_rate: float  # The upstream's cache gave back this share of what it could have held.
    is_counted: bool  # It is in the period. An earlier request is read only to place the later ones' cuts.
    is_estimated: bool
    billed: Usage  # This and the rest say what really became of it.
    budget: int | None
    is_trimmed: bool
    is_cut: bool
    is_over_budget: bool
    summaries: Sequence[Usage]


class Thread(Struct, gc=False):
    conversation: int
    tenant: str
    head: int
    is_held_upstream: bool  # The upstream keeps its history, so no budget can trim it.
    has_outgrown_limits: bool  # Something of it was trimmed, or would have been but for shadow mode.
    is_cut_by_turns: bool  # No budget explains most of its cuts, so `max_turns` made them.
    recalled_tokens: int  # Recall added this much to a trimmed request, on average.
    is_chat: bool  # The ledger sees no tools, so this goes by recall's quotes, or else by the pauses between requests.
    requests: list[AnsweredRequest]


def latest_threads(connection: Connection, model: str, since: int) -> list[Thread]:
    """Returns the threads of the model's latest requests, each from its beginning."""
    call, days = schema.calls.c, schema.periods.c
    days_in_use = select(func.min(days.start), func.max(days.start)).where(days.span == DAY, days.model == model)
    first_day, last_day = connection.execute(days_in_use).one()
    if first_day is None:
        return []
    is_answer = (call.model == model) & (call.tokens_before > 0)
    latest = select(call.conversation, call.at).where(is_answer, call.at >= max(since, first_day))
    counted = latest.where(call.at < last_day + DAY).order_by(call.at.desc()).limit(MOST_REQUESTS)
    if not (found := connection.execute(counted).all()):
        return []

    query = select(*call).where(is_answer, call.conversation.in_({row.conversation for row in found}))
    conversations: dict[int, list[CallRow]] = defaultdict(list)
    for row in connection.execute(query.order_by(call.conversation, call.at)):
        conversations[row.conversation].append(row)
    summaries = _summaries(connection, set(conversations))
    return [thread for rows in conversations.values() for thread in _threads_of(rows, summaries, found[-1].at)]


def _summaries(connection: Connection, conversations: set[int]) -> dict[str, list[Usage]]:
    """Returns the usage of each summary, by the id of the request that needed it. Release 0.1 kept no ids."""
    call, found = schema.calls.c, defaultdict(list)
    query = select(call.id, call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
    is_summary = (call.summariser_calls > 0) & (call.input_tokens > 0) & (call.id != "")
    for id, *usage in connection.execute(query.where(is_summary, call.conversation.in_(conversations))):
        found[id].append(Usage(*usage))
    return found


def _threads_of(rows: Sequence[CallRow], summaries: Mapping[str, list[Usage]], counted_from: float) -> Iterator[Thread]:
    for run in _runs(rows):
        if run[-1].at < counted_from:
            continue
        requests = list(_requests_of(run[-2 * MOST_REQUESTS :], summaries, counted_from))
        head = min(_head_of(rows[0], run), requests[0].whole)
        is_held = run[-1].input_tokens > MOST_BILLED_TO_SENT * run[-1].tokens_after + LONGEST_USUAL_OPENER
        has_outgrown = any(row.trimmed or row.shadow_removed_tokens for row in run)
        are_forced = [_fills_budget(row, last) for last, row in pairwise(run) if row.cuts]
        is_by_turns = are_forced.count(False) > are_forced.count(True)
        recalled, pauses = _recalled_tokens(run), [row.at - last.at - last.seconds for last, row in pairwise(run)]
        is_chat = recalled > 0 or median(pauses or [0]) >= SHORTEST_HUMAN_PAUSE
        tenant = run[0].tenant
        yield Thread(run[0].conversation, tenant, head, is_held, has_outgrown, is_by_turns, recalled, is_chat, requests)


def _recalled_tokens(run: Sequence[CallRow]) -> int:
    """Estimates the tokens that recall added to a trimmed request, on average.

    Quotes are sent only once. So the request after them seems to be trimmed by that much more, though it makes no cut.
    """
    quoted = []
    for last, row in pairwise(run):
        if last.trimmed and not row.cuts:
            gone = (row.tokens_before - row.tokens_after) - (last.tokens_before - last.tokens_after)
            quoted.append(gone if 0 < gone <= MOST_QUOTED * row.budget else 0)
    return sum(quoted) // max(1, len(quoted))


def _fills_budget(row: CallRow, last: CallRow) -> bool:
    uncut = last.tokens_after + row.tokens_before - last.tokens_before
    return bool(row.budget) and uncut >= LEAST_FILL_FOR_A_CUT * row.budget


def _head_of(first: CallRow, run: Sequence[CallRow]) -> int:
    """Returns the head. Where the ledger has none, as from release 0.1, it is the smallest prompt less an opener."""
    if run[-1].fixed_tokens:
        return int(run[-1].fixed_tokens)
    smallest: int = min([row.tokens_after - row.shadow_removed_tokens for row in (first, *run)])
    return smallest - min(smallest // 2, LONGEST_USUAL_OPENER)


def _runs(rows: Sequence[CallRow]) -> list[list[CallRow]]:
    """Sorts a conversation's requests into threads, by their sizes alone.

    A request joins the thread whose last request is nearest to it in size. If it is too small to extend any thread, it
    begins a new one.
    """
    runs: list[list[CallRow]] = []
    open_runs: list[list[CallRow]] = []  # The one that was extended last comes last.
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


def _requests_of(
    run: Sequence[CallRow], summaries: Mapping[str, list[Usage]], counted_from: float
) -> Iterator[AnsweredRequest]:
    """Works out each request's untrimmed size, and how well the cache served it."""
    hit_rate, untrimmed_rate, whole = 1.0, 1.0, 0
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
        if extends_last and not row.estimated:  # Only such a request shows the hit rate. Others keep the last one.
            hit_rate = min(1.0, row.cache_read_tokens / min(last_billed, billed))
            if hit_rate >= LEAST_WARM_HIT_RATE:  # What a warm cache misses of a trimmed request may be recall's quotes.
                untrimmed_rate = hit_rate if removed <= 0 else untrimmed_rate
                hit_rate = untrimmed_rate
        budget = None if row.shadowed else row.budget or None
        yield AnsweredRequest(
            whole=whole,
            hit_rate=hit_rate,
            is_counted=row.at >= counted_from,
            is_estimated=bool(row.estimated),
            billed=Usage(billed, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens),
            budget=budget,
            is_trimmed=bool(row.trimmed),
            is_cut=bool(row.cuts),
            is_over_budget=budget is not None and sent > budget,
            summaries=summaries.get(row.id, ()),
        )
        last_before, last_removed, last_billed = before, removed, billed
