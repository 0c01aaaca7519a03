"""Has the planner cut a thread, of which only the sizes are known."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.dialects import CHAT
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import Sizers, prompt_of
from trimproxy.fitting.reserves import SUMMARY_LABEL_TOKENS, limits_for
from trimproxy.json_values import encode
from trimproxy.ledger.advice.threads import LONGEST_USUAL_OPENER, Thread
from trimproxy.policy.rules import Route
from trimproxy.trimming import kinds
from trimproxy.trimming.claims import cut_at
from trimproxy.trimming.cut import SMALLEST_SHORTENED, Line, LineWriter, Link, Part, Pin
from trimproxy.trimming.history import History, Words
from trimproxy.trimming.schedule import periods
from trimproxy.trimming.survey import Survey

TOKENS_A_STEP = 40  # The extract seldom needs more than this for one call.
UNGATED_RECALL_FILL = 0.75  # A `recall` that the policy sets quotes about this much of its share on every request.

# Limits need a prompt only to size the proxy's own few words, and to tell a chat from an agent's run.
_CHAT = [{"role": "user", "content": ""}]
_CALL = {"id": "1", "type": "function", "function": {"name": "any", "arguments": ""}}
_AGENT = [*_CHAT, {"role": "assistant", "tool_calls": [_CALL]}, {"role": "tool", "tool_call_id": "1", "content": ""}]


class Sent(NamedTuple):
    """What one request would have been under a budget."""

    tokens: int
    held: int  # The previous request began with this many of them.
    is_trimmed: bool = False
    is_cut: bool = False
    removed: int = 0  # A new cut takes out this many tokens that the one before it left in.


class Planner:
    """Cuts threads by one model's rules. A summary is taken to have `summary_tokens`, however much room it is given."""

    def __init__(self, route: Route, summary_tokens: int) -> None:
        self._summary_tokens = summary_tokens + SUMMARY_LABEL_TOKENS
        # The limits on turns are left out, because the ledger does not count turns.
        self._rules = replace(route.rules, tokenizer="chars4", max_turns=None, keep_turns=None)
        sizer = Sizers().load(CHAT, Route(route.model, route.entry, self._rules, route.upstream))
        self._chat, self._agent = (prompt_of(CHAT.read(encode({"messages": one})), sizer) for one in (_CHAT, _AGENT))

    def sent(self, thread: Thread, budget: int | None) -> Iterator[Sent]:
        """Says what each request of the thread would have been under this budget."""
        if budget is None or thread.is_held_upstream or all(request.whole <= budget for request in thread.requests):
            sizes = [request.whole for request in thread.requests]
            return map(Sent, sizes, [0, *sizes])  # Each goes whole, and so begins with all of the one before it.
        return self._cut(thread, budget)

    def _cut(self, thread: Thread, budget: int) -> Iterator[Sent]:
        history = _history_of(thread)
        prompt = self._chat if thread.is_chat else self._agent
        limits = limits_for(prompt, self._rules, Budget(budget), budget - history.head_tokens)
        recalled = int(UNGATED_RECALL_FILL * limits.recall) if self._rules.recall else thread.recalled_tokens
        survey = Survey(history, _Sizes(history), limits, history.head)
        points = [period.point for period in periods(survey)[1:]]
        made_at, held, start, removed = None, 0, history.head, 0
        for point, request in zip(range(4, len(history) + 1, 2), thread.requests, strict=True):
            if request.whole <= budget:
                yield Sent(request.whole, held)
                held = request.whole
                continue
            latest = points[passed - 1] if (passed := bisect_right(points, point)) else point
            is_cut, removed_before = made_at != latest, removed
            if is_cut:
                cut = cut_at(survey, latest, start, limits)
                kept = cut.tokens + min(cut.summary, self._summary_tokens)
                removed = history.tokens_in(history.head, latest, latest) - kept
                made_at, start, held = latest, cut.start, min(held, thread.head)
            tokens = history.totals[point] - removed
            quoted = max(0, min(recalled, limits.recall, budget - tokens))  # The next request does not repeat these.
            yield Sent(tokens + quoted, held, True, is_cut, max(0, removed - removed_before))
            held = tokens


def _history_of(thread: Thread) -> History:
    """Makes a head, an opener, and a step for each request: the answer before it, and all else that it added.

    The ledger cannot tell a user's message from a tool's result. A cut frees much the same for either.
    """
    requests = thread.requests
    total = requests[0].whole
    opener = min(total - thread.head, LONGEST_USUAL_OPENER)  # The rest is history, as in a session that was resumed.
    sizes = [thread.head, opener, 0, total - thread.head - opener]
    for previous, request in pairwise(requests):
        added = max(0, request.whole - total)
        answer = min(added, previous.billed.output)
        sizes += [answer, added - answer]
        total += added
    letters = kinds.SYSTEM + kinds.USER + (kinds.ASSISTANT + kinds.RESULTS) * len(requests)
    words = bytes([Words.NONE, Words.REQUEST]).ljust(len(sizes), bytes([Words.NONE]))
    return History(letters, sizes, [], words)


class _Sizes:
    """Stands in for the messages' text: nothing is pinned or linked, and any message can be shortened."""

    def __init__(self, history: History) -> None:
        self._sizes = history.sizes

    def pins(self) -> Sequence[Pin]:
        return ()

    def links(self) -> Sequence[Link]:
        return ()

    def discarded_reasoning(self) -> list[int]:
        return []

    def digest(self, at: int) -> bytes:
        return at.to_bytes(8)

    def own_words(self, at: int) -> Sequence[Part]:
        return [Part(at, 0, self._sizes[at])]

    def spoken_tokens(self, at: int) -> int:
        return self._sizes[at]

    def shortened_tokens(self, at: int, aim: int) -> int:
        return min(self._sizes[at], max(aim, SMALLEST_SHORTENED))

    def extract(self, dropped: range, point: int, shown: Collection[int]) -> LineWriter:
        def lines(source: str, most: int) -> list[Line]:
            tokens = min(most, TOKENS_A_STEP * len(dropped) // 2) if source == "other_words_and_trail" else 0
            return [Line(dropped.start + 1, 1, "", tokens)] if tokens else []

        return lines
