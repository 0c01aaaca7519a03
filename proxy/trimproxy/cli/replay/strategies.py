"""What is compared. Each strategy is a change to the rules of the conversation's own model."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.cli.replay.conversations import Conversation
from trimproxy.ledger.bill import suited_budgets
from trimproxy.policy.checking import model_policy
from trimproxy.policy.schema import ModelPolicy, Summary

OWN_POLICY, OTHER_BUDGET = "your policy", "other budget"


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
        chosen.append(Strategy(OWN_POLICY, partial(own_rules, budget)))
    return chosen


def other_budgets(conversations: Sequence[Conversation]) -> list[Strategy]:
    """Returns the policy at a few budgets that suit these conversations, largest first."""
    prompts = [conversation.prompt for conversation in conversations]
    head = median([prompt.overhead.tokens + prompt.history.head_tokens for prompt in prompts])
    budgets = suited_budgets(head, max(prompt.tokens for prompt in prompts))
    own = {conversation.call.route.rules.budget for conversation in conversations}
    return [Strategy(OTHER_BUDGET, partial(own_rules, budget)) for budget in reversed(budgets) if {budget} != own]


def own_rules(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    """With no prefetch, whose calls would depend on timing."""
    summary = replace(rules.summary, prefetch=False) if isinstance(rules.summary, Summary) else rules.summary
    return replace(rules, budget=budget or rules.budget, summary=summary, shadow=False)


def _sliding(budget: int | str | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(own_rules(budget, rules), step=0, keep_turns=None, summary=False, keep_first=False, recall=0)


def _by_turns(turns: int | None, rules: ModelPolicy) -> ModelPolicy:
    return replace(_sliding("none", rules), max_turns=turns)
