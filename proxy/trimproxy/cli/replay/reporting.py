"""Prints the strategies' bills as a table, names a budget, and says what limits the figures."""

from collections.abc import Sequence

from trimproxy.cli.printing import counted, print_table
from trimproxy.cli.replay.conversations import Conversation
from trimproxy.cli.replay.running import OTHER_BUDGET, OWN_POLICY, StrategyBill
from trimproxy.ledger.printing import dollars

LEAST_EDITS = 20  # With fewer edits than this, the share that is blind says too little.
MOST_BLIND = 0.1


def verdict(bills: Sequence[StrategyBill]) -> tuple[int | None, str]:
    """Returns the cheapest budget at which few edits are blind, if there is one, and a sentence on the choice."""
    full = bills[0]
    if full.edits < LEAST_EDITS:
        return None, f"No budget is named: that takes {LEAST_EDITS} edits to judge by, and there are {full.edits}."
    is_priced = all(bill.cost_usd for bill in bills)

    def cost(bill: StrategyBill) -> float:
        return bill.cost_usd if is_priced and bill.cost_usd else bill.input_tokens

    fitting = [bill for bill in _of_policy(bills) if len(bill.budgets) == 1 and not bill.is_often_over_budget()]
    best = min([full, *[bill for bill in fitting if bill.blind_edits <= MOST_BLIND * bill.edits]], key=cost)
    limit = f"at most {MOST_BLIND:.0%} of edits are blind"
    if (budget := best.budgets[0]) is None:
        return None, f"No budget here at which {limit} is cheaper than full history."
    saving = f"{1 - cost(best) / cost(full):.0%} of the {'cost' if is_priced else 'tokens'}"
    return budget, f"Of these budgets, {budget:,} is the cheapest at which {limit}. It saves {saving}."


def print_report(conversations: Sequence[Conversation], merged: int, bills: Sequence[StrategyBill]) -> None:
    full = bills[0]
    edits = f", {counted(full.edits, 'edit')}" if full.edits else ""
    print(f"{counted(len(conversations), 'conversation')}, {counted(full.requests, 'request')}{edits}.\n")
    rows = [_row(bill, full) for bill in bills]
    print_table(list(rows[0]), [list(row.values()) for row in rows], right=range(1, len(rows[0])))
    notes = _notes(conversations, merged, bills)
    if full.edits or bills[-1].strategy == OTHER_BUDGET:
        notes.insert(0, verdict(bills)[1])
    if notes:
        print("", *notes, sep="\n")


def _row(bill: StrategyBill, full: StrategyBill) -> dict[str, str]:
    change = f"{bill.cost_usd / full.cost_usd - 1:+.0%}" if bill.cost_usd and full.cost_usd else ""
    return {
        "strategy": bill.strategy,
        "budget": _span(bill.budgets),
        "tokens": f"{bill.input_tokens:,}",
        "uncached": f"{bill.input_tokens - bill.cache_read_tokens:,}",
        "largest": f"{bill.peak_tokens:,}",
        "cuts": f"{bill.cuts:,}",
        "cost": dollars(bill.cost_usd),
        "vs full": "" if bill is full else change,
        "user's words": f"{bill.user_words_kept:.0%}",
    } | ({"blind edits": f"{bill.blind_edits / bill.edits:.0%}"} if bill.edits else {})


def _of_policy(bills: Sequence[StrategyBill]) -> list[StrategyBill]:
    return [bill for bill in bills if bill.strategy in (OWN_POLICY, OTHER_BUDGET)]


def _span(budgets: list[int | None]) -> str:
    shown = [f"{budget:,}" for budget in sorted(filter(None, budgets))] + ["none"] * (None in budgets)
    return shown[0] if len(shown) == 1 else f"{shown[0]} to {shown[-1]}"


def _notes(conversations: Sequence[Conversation], merged: int, bills: Sequence[StrategyBill]) -> list[str]:
    own, routes = _of_policy(bills), [conversation.call.route for conversation in conversations]
    notes = [
        f"At {_span(bill.budgets)}, what cannot be dropped is too large in {counted(bill.over_budget, 'request')}."
        for bill in own
        if bill.over_budget
    ]
    unsaved = " or ".join(sorted({part for conversation in conversations for part in conversation.unsaved()}))
    strangers = sorted({ascii(route.model) for route in routes if route.model and route.entry == "defaults"})
    conditional = {
        f"Where a file saves no {unsaved}, they come on top: add their size to the budget.": unsaved,
        f"Left out, as a longer or equal one holds all their messages: {counted(merged, 'saved request')}.": merged,
        "The stub wrote the summaries. Their cost is included; a real model's may be longer, and keep more.": any(
            bill.summariser_calls for bill in own
        ),
        "Your policy trims nothing here. Try a smaller --budget.": all(
            bill.input_tokens == bills[0].input_tokens and not (bill.cuts or bill.over_budget) for bill in own
        ),
        "Where no model is named, `defaults` apply. Name one with --model.": not all(route.model for route in routes),
        f"The policy has no entry for {', '.join(strangers[:5])}, so `defaults` apply.": strangers,
        "A price is unknown: set `price` in the policy, or compare the uncached tokens.": any(
            bill.cost_usd is None for bill in bills
        ),
    }
    return notes + [note for note, applies in conditional.items() if applies]
