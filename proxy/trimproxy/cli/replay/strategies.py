"""What is compared. Each strategy is a change to the rules of the conversation's own model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.policy.checking import model_policy
from trimproxy.policy.schema import ModelPolicy, Summary


class Strategy(NamedTuple):
    name: str
    rules: Callable[[ModelPolicy], ModelPolicy]


def strategies(budgets: Sequence[str], window_turns: int | None) -> list[Strategy]:
    """Full history comes first. Raises SetupError for a bad budget."""
    chosen = [Strategy("full history", partial(_by_turns, None))]
    if window_turns:
        chosen.append(Strategy(f"{window_turns}-turn window", partial(_by_turns, window_turns)))
    sizes = [model_policy({"budget": budget}, "The command line").budget for budget in budgets]
    for budget in dict.fromkeys(sizes) or [None]:
        if not window_turns:
            chosen.append(Strategy("sliding window", partial(_sliding, budget)))
        chosen.append(Strategy("your policy", partial(_own, budget)))
    return chosen


def _own(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    """With no prefetch, whose calls would depend on timing."""
    summary = replace(rules.summary, prefetch=False) if isinstance(rules.summary, Summary) else rules.summary
    return replace(rules, budget=budget or rules.budget, summary=summary, shadow=False)


def _sliding(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(_own(budget, rules), step=0, keep_turns=None, summary=False, keep_first=False, recall=0)


def _by_turns(turns: int | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(_sliding("none", rules), max_turns=turns)
