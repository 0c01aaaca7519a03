"""Turns a policy and a budget into the limits of a cut, and decides what the policy leaves unset."""

from trimproxy.dialects.outgoing import JSON_REMINDER
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.ladder import rung_below
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.fitting.quoting import block_frame
from trimproxy.policy.schema import ModelPolicy, Summary
from trimproxy.trimming.cut import Limits

NOMINAL_ROOM = 8000  # Where there is no budget, shares are taken of this.
DEFAULT_FREED_SHARE = 0.5
SMALLEST_STEPPED_BUDGET = 2048
ROOM_RUNGS = 32  # The room is rounded down by up to 2%, so that a clock in the instructions moves no cut.
WORKING_SHARE = 1 / 4  # Beside a question that exceeds the budget, the history gets this share of the budget.

EXTRACT_SHARE, SMALLEST_EXTRACT = 0.2, 600
DEFAULT_RECALL_SHARE = 1 / 8  # This is a share of the budget.
SUMMARY_LABEL_TOKENS = 24  # A summary has tags, and a message may have to be made for it.
SUMMARY_CAP, RECALL_CAP, RESERVES_CAP = 0.45, 0.6, 0.75  # These are shares of the room.


def textbook_setting(rules: ModelPolicy, budget: Budget) -> str | None:
    """Names the setting, if any, under which a cut does what a textbook says, and adds nothing unless asked."""
    if rules.max_turns is not None:
        return "`max_turns`"
    if rules.step == 0:
        return "`step: 0`"
    is_small = budget.tokens is not None and budget.tokens < SMALLEST_STEPPED_BUDGET
    return f"a budget under {SMALLEST_STEPPED_BUDGET:,}" if is_small else None


def wants_extract(rules: ModelPolicy, budget: Budget) -> bool:
    return rules.summary == "extract" or (rules.summary is None and not textbook_setting(rules, budget))


def recalls_by_default(prompt: Prompt, rules: ModelPolicy, budget: Budget) -> bool:
    """A chat does, wherever it gets the extract by default. An agent can look things up for itself."""
    is_unset = rules.recall is None and rules.summary is None
    return is_unset and not textbook_setting(rules, budget) and not prompt.is_agent()


def limits_for(prompt: Prompt, rules: ModelPolicy, budget: Budget, room: int) -> Limits:
    """`room` is what the budget leaves for the history while nothing is dropped."""
    is_over_anyway = (question := prompt.question_tokens()) > room
    if prompt.dialect.writing.must_mention_json(prompt.request):
        room -= prompt.counter.text(JSON_REMINDER) + prompt.joining_tokens()
    rounded = int(rung_below(room, ROOM_RUNGS)) if _freed_share(rules, budget) else room
    if is_over_anyway and rules.over_budget == "forward" and _keeps_context(rules, budget):
        rounded = max(rounded, _room_when_over(budget, room, question))
    return _limits(prompt, rules, budget, rounded)


def _room_when_over(budget: Budget, room: int, question: int) -> int:
    """The request exceeds its budget whatever is dropped, so it may as well hold enough for the model to go on."""
    working = int(WORKING_SHARE * (budget.ours or 0))
    # The question is rounded down, so that each new question of a chat does not move the cut.
    wanted = question - question % max(1, working // 8) + working
    if budget.spare_window is None:
        return wanted
    return min(wanted, int(rung_below(room + budget.spare_window / budget.scale, ROOM_RUNGS)))


def _limits(prompt: Prompt, rules: ModelPolicy, budget: Budget, room: int) -> Limits:
    """Sizes the **reserves**: the most that the summary, the extract and recall may each take of the room."""
    basis = room if budget.ours is not None else NOMINAL_ROOM
    summary = extract = 0
    if isinstance(rules.summary, Summary):
        summary = min(rules.summary.max_tokens + SUMMARY_LABEL_TOKENS, _coarse(SUMMARY_CAP * room))
    # The user's standing words are kept beside a summary too, except under the textbook settings.
    if wants_extract(rules, budget) or (summary and not textbook_setting(rules, budget)):
        least = SMALLEST_EXTRACT if rules.summary == "extract" else 0
        extract = min(max(int(EXTRACT_SHARE * basis), least), _coarse(SUMMARY_CAP * basis))
    recall_share = DEFAULT_RECALL_SHARE if recalls_by_default(prompt, rules, budget) else rules.recall or 0
    recall = min(int(recall_share * (budget.ours or NOMINAL_ROOM)), _coarse(RECALL_CAP * basis))
    return Limits(
        room=room,
        freed_share=_freed_share(rules, budget),
        keeps_context=_keeps_context(rules, budget),
        keeps_first=not textbook_setting(rules, budget) if rules.keep_first is None else rules.keep_first,
        extract=extract,
        summary=summary,
        recall=max(0, min(recall, _coarse(RESERVES_CAP * room) - (summary or extract))),
        block_frame=block_frame(prompt.counter, has_extract=bool(extract)) + BLANK_LINE_TOKENS,
        message_frame=prompt.sizer.message_frame,
    )


def _freed_share(rules: ModelPolicy, budget: Budget) -> float:
    if rules.step is not None:
        return rules.step
    return DEFAULT_FREED_SHARE if (budget.tokens or 0) >= SMALLEST_STEPPED_BUDGET else 0


def _keeps_context(rules: ModelPolicy, budget: Budget) -> bool:
    is_plain_dropping = rules.summary is False and rules.keep_first is False
    return not (is_plain_dropping or textbook_setting(rules, budget))


def _coarse(tokens: float) -> int:
    """A reserve is rounded, so that a clock in the instructions does not change it."""
    return int(rung_below(tokens, 4))
