"""How a request's budget is spent: on the head, on reserves for what the proxy adds, and on the history."""

from bisect import bisect_left

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.dialects.outgoing import JSON_REMINDER
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.shortening import shortened
from trimproxy.policy.schema import ModelPolicy
from trimproxy.trimming.cut import Cut, Limits, cut, first_turn_kept
from trimproxy.trimming.history import History
from trimproxy.trimming.ladder import rung_below

UNLIMITED = 1 << 50
NOMINAL_BUDGET = 8000  # what shares are taken of where there is no budget
DEFAULT_STEP = 0.5
SMALLEST_STEPPED_BUDGET = 2048

LABEL_TOKENS = 24  # a block's tags, and the message that may have to be made for it
SUMMARY_CAP, RECALL_CAP, RESERVES_CAP = 0.45, 0.6, 0.75  # shares of the room
EXTRACT_SHARE, SMALLEST_EXTRACT, LARGEST_EXTRACT = 0.15, 600, 8000
NOTICE_SHARE = 0.2  # of the room: with less than this left, the next cut is near


class Reserves(Struct, frozen=True):
    summary: int = 0
    recall: int = 0


def step_for(rules: ModelPolicy, budget: int | None) -> float:
    if rules.step is not None:
        return rules.step
    return DEFAULT_STEP if (budget or 0) >= SMALLEST_STEPPED_BUDGET else 0


def reserves_for(rules: ModelPolicy, limit: int | None, room: int) -> Reserves:
    if not (rules.summary or rules.recall):
        return Reserves()
    summary, recall = 0, min(int(rules.recall * (limit or NOMINAL_BUDGET)), rung_below(RECALL_CAP * room))
    if rules.summary == "extract":
        summary = min(max(rung_below(EXTRACT_SHARE * (limit or NOMINAL_BUDGET)), SMALLEST_EXTRACT), LARGEST_EXTRACT)
    elif rules.summary:
        summary = rules.summary.max_tokens + LABEL_TOKENS
    summary = min(summary, rung_below(SUMMARY_CAP * room))
    return Reserves(summary, max(0, min(recall, rung_below(RESERVES_CAP * room) - summary)))


class Plan:
    """What is kept of a prompt. `standing` is text that the proxy adds whether or not anything is dropped."""

    def __init__(self, prompt: Prompt, rules: ModelPolicy, budget: Budget, standing: str = "") -> None:
        self.prompt, self.rules, self.budget = prompt, rules, budget
        self.history = history = prompt.history
        limit, count = budget.ours, prompt.counter.text
        taken = prompt.overhead.tokens + (count(standing) + prompt.joining_tokens() if standing else 0)
        on_a_cut = 0
        if prompt.dialect.writing.must_mention_json(prompt.request):
            on_a_cut = count(JSON_REMINDER) + prompt.joining_tokens()
        self._room = (UNLIMITED if limit is None else limit) - taken - history.head_tokens
        step = step_for(rules, budget.tokens)
        self._limits = Limits(self._room - on_a_cut, step, rules.max_turns, rules.keep_turns, rules.keep_first)
        self._reserves = reserves_for(rules, limit, self._limits.room)
        self._reduced = replace(self._limits, room=self._limits.room - self._reserves.summary - self._reserves.recall)
        self.cut = self._cut(history)
        self.fits = self.cut.tokens <= self._room
        self.dropped = self.cut.dropped(history)
        self.trims = bool(self.dropped or self.cut.shortened)

    def _shorten(self, at: int, aim: int) -> int:
        return shortened(self.prompt, at, aim)[1]

    def allowances(self) -> Reserves:
        """The reserves, less what the messages that cannot be dropped have taken of them."""
        spare = max(0, self._limits.room - self.cut.tokens)
        summary = min(self._reserves.summary, spare)
        return Reserves(summary, min(self._reserves.recall, spare - summary))

    def cut_as_of(self, end: int) -> Cut:
        """The cut of the request that had this many messages."""
        return self.cut if end == len(self.history) else self._cut(self.history.until(end))

    def first_fresh(self) -> int:
        """The first step that the model wrote with the same messages ahead of it as it has now."""
        now, kinds = self.cut, self.history.kinds

        def is_fresh(step: int) -> bool:
            then = self.cut_as_of(step)
            shortened = {at: aim for at, aim in now.shortened.items() if at < step}
            return then == replace(now, tokens=then.tokens, shortened=shortened)

        steps = [at for at in range(now.start, len(kinds)) if kinds[at] == "A"]
        return [*steps, len(kinds)][bisect_left(steps, True, key=is_fresh)]

    def next_cut(self) -> tuple[Cut, Reserves] | None:
        """The cut that the next few turns will bring, if any. One that moves with every message cannot be foreseen."""
        room = self._reduced.room
        slack = (room if self.trims else self._room) - self.cut.tokens
        last_step = sum(self.history.sizes[max(self.history.head, self.history.kinds.rfind("A")) :])
        is_near = self._limits.step > 0 and slack < max(NOTICE_SHARE * room, min(2 * last_step, 0.4 * room))
        if not is_near and first_turn_kept(self.history, self._limits, 1) <= self.cut.start:
            return None
        ahead = max(0, slack) + last_step // 2 + 1 if is_near else 0
        coming = cut(self.history, self._reduced, self._shorten, tokens_ahead=ahead, turns_ahead=1)
        return (coming, self._reserves) if coming.start > self.cut.start and coming.tokens <= room else None

    def _cut(self, history: History) -> Cut:
        whole = history.tokens - history.head_tokens
        if history.head == len(history) or (
            whole <= self._room and first_turn_kept(history, self._limits) == history.head
        ):
            return Cut(history.head, whole)
        chosen = cut(history, self._reduced, self._shorten)
        if chosen.tokens <= self._reduced.room or self._reduced == self._limits:
            return chosen
        return cut(history, self._limits, self._shorten)  # the reserves yield to what cannot be dropped
