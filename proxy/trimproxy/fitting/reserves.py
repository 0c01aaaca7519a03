"""Turns a policy and a budget into the limits of a cut, and decides what the policy leaves unset."""

from functools import lru_cache

from trimproxy.content import Counter
from trimproxy.dialects.outgoing import JSON_REMINDER
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.fitting.quoting import block_frame, quote_frame
from trimproxy.policy.schema import ModelPolicy, Summary
from trimproxy.trimming.cut import Limits
from trimproxy.trimming.ladder import rung_below

NOMINAL_ROOM = 8000  # Where there is no budget, shares are taken of this.
DEFAULT_STEP = 0.5
SMALLEST_STEPPED_BUDGET = 2048

EXTRACT_SHARE, SMALLEST_EXTRACT = 0.2, 600
SUMMARY_LABEL_TOKENS = 24  # A summary has tags, and a message may have to be made for it.
RECORD_CAP, RECALL_CAP, RESERVES_CAP = 0.45, 0.6, 0.75  # These are shares of the room.


def wants_extract(rules: ModelPolicy, budget: Budget) -> bool:
    return rules.summary == "extract" or (rules.summary is None and not textbook_setting(rules, budget))


def limits_for(prompt: Prompt, rules: ModelPolicy, budget: Budget, room: int) -> Limits:
    """`room` is what the budget leaves for the history while nothing is dropped."""
    if prompt.dialect.writing.must_mention_json(prompt.request):
        room -= prompt.counter.text(JSON_REMINDER) + prompt.joining_tokens()
    return _limits(rules, budget, room, prompt.counter, prompt.sizer.message_frame)


@lru_cache(maxsize=1024)  # All the requests of a conversation have the same limits, as a rule.
def _limits(rules: ModelPolicy, budget: Budget, room: int, counter: Counter, message_frame: int) -> Limits:
    is_textbook, has_extract = bool(textbook_setting(rules, budget)), wants_extract(rules, budget)
    keeps_first = not is_textbook if rules.keep_first is None else rules.keep_first

    basis = room if budget.ours is not None else NOMINAL_ROOM
    recall = min(int(rules.recall * (budget.ours or NOMINAL_ROOM)), _coarse(RECALL_CAP * basis))
    record = 0
    if isinstance(rules.summary, Summary):
        record = min(rules.summary.max_tokens + SUMMARY_LABEL_TOKENS, _coarse(RECORD_CAP * room))
    elif has_extract:
        least = 0 if rules.summary is None else SMALLEST_EXTRACT
        record = min(max(int(rung_below(EXTRACT_SHARE * basis, 16)), least), _coarse(RECORD_CAP * basis))

    return Limits(
        room=room,
        step=_step(rules, budget),
        keeps_context=not is_textbook and bool(keeps_first or record),
        keeps_first=keeps_first,
        record=record,
        is_summarised=isinstance(rules.summary, Summary),
        recall=max(0, min(recall, _coarse(RESERVES_CAP * room) - record)),
        block_frame=block_frame(counter, has_extract) + message_frame + 2 * BLANK_LINE_TOKENS,
        quote_frame=quote_frame(counter, False),
    )


def _step(rules: ModelPolicy, budget: Budget) -> float:
    if rules.step is not None:
        return rules.step
    return DEFAULT_STEP if (budget.tokens or 0) >= SMALLEST_STEPPED_BUDGET else 0


def textbook_setting(rules: ModelPolicy, budget: Budget) -> str | None:
    """Names the setting, if any, under which a cut does what a textbook says, and adds nothing unless asked."""
    if rules.max_turns is not None:
        return "`max_turns`"
    if rules.step == 0:
        return "`step: 0`"
    is_small = budget.tokens is not None and budget.tokens < SMALLEST_STEPPED_BUDGET
    return f"a budget under {SMALLEST_STEPPED_BUDGET:,}" if is_small else None


def _coarse(tokens: float) -> int:
    """A reserve is rounded, so that a clock in the instructions does not change it."""
    return int(rung_below(tokens, 4))
