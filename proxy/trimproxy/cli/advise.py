"""`trimproxy advise`: what each budget would have cost, read straight from the store."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Config, Last, policy_without_keys, seconds_back
from trimproxy.cli.printing import counted, print_table
from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from trimproxy.ledger.advice import Advice
    from trimproxy.ledger.advice.bills import BudgetBill

HEADINGS = ("budget", "cost", "vs none", "history sent", "tokens", "cached", "trimmed", "cuts", "")
MOST_MODELS = 10


def advise(
    model: Annotated[
        str | None, typer.Option(help=f"The model to advise on. By default, each of the {MOST_MODELS} costliest.")
    ] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOKENS",
            help="A budget to price, such as 8k. Repeat it to compare several. By default, a few that suit the "
            "traffic.",
        ),
    ] = None,
    last: Last = "all",
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each model.")] = False,
    config: Config = None,
) -> None:
    """Estimate what each budget would have cost, from the ledger's counts."""
    import msgspec

    from trimproxy.ledger import reading
    from trimproxy.ledger.advice import advise as advice_for
    from trimproxy.ledger.ledger import read_ledger

    since, span = reading.period(seconds_back(last), time.time())
    budgets = [_tokens_in(text) for text in budget or []]
    policy = policy_without_keys(config)

    def read(connection: "Connection") -> "tuple[list[str], list[Advice]]":
        known = [row["model"] for row in reading.by_model(connection, since, span, None) if row["tokens_before"]]
        wanted = [name for name in known if model is None or name.casefold() == model.casefold()]
        found = [advice_for(connection, policy, name, since, budgets) for name in wanted[:MOST_MODELS]]
        return known, [advice for advice in found if advice]

    known, found = read_ledger(policy.settings.store, read)
    if not found:
        raise SetupError(_why_nothing(model, known, last, is_recording=bool(policy.settings.ledger_days)))
    for at, advice in enumerate(found):
        if as_json:
            typer.echo(msgspec.json.encode(advice))
        else:
            _print(advice, is_first=not at)
    if model is None and len(known) > MOST_MODELS:
        typer.echo(f"\nLeft out: {counted(len(known) - MOST_MODELS, 'cheaper model')}. Use --model.", err=True)


def _tokens_in(text: str) -> int:
    from trimproxy.policy.checking import budget_option

    if not isinstance(tokens := budget_option(text), int):
        raise SetupError(f"--budget takes tokens here, such as 8000 or 8k, not {text!r}. No trimming is always shown.")
    return tokens


def _why_nothing(model: str | None, known: list[str], last: str, *, is_recording: bool) -> str:
    lack = "The ledger has no answered requests"
    lack += "" if model is None else f" for {model!r}"
    lack += "" if seconds_back(last) is None else f" from the last {last}"
    if known:
        return f"{lack}. It has some for {', '.join(known[:MOST_MODELS])}."
    if not is_recording:
        return f"{lack}. It is off, as the policy has `ledger_days: 0`."
    return f"{lack}. Send some through the proxy, with any budget or none, or try `trimproxy replay` on saved ones."


def _print(advice: "Advice", *, is_first: bool) -> None:

    if not is_first:
        typer.echo("\n")
    typer.echo(
        f"{advice.model}: {counted(advice.requests, 'request')} in {counted(advice.conversations, 'conversation')}, "
        f"of {advice.median_tokens:,} tokens at the median and {advice.peak_tokens:,} at most.\n"
    )
    rows = [_row(advice, bill) for bill in (advice.untrimmed, *advice.budgets)]
    print_table(HEADINGS, rows, right=range(len(HEADINGS) - 1))
    typer.echo("\n".join(["", advice.verdict, *advice.notes]))


def _row(advice: "Advice", bill: "BudgetBill") -> list[str]:
    from trimproxy.ledger.printing import dollars

    whole = advice.untrimmed.cost_usd
    marks = {"suggested": advice.best, "in shadow mode" if advice.shadow else "now": advice.current_budget}
    return [
        f"{bill.budget:,}" if bill.budget else "none",
        "unknown" if bill.cost_usd is None else "~" * bill.is_estimate + dollars(bill.cost_usd),
        f"{bill.cost_usd / whole - 1:+z.0%}" if bill.budget and bill.cost_usd is not None and whole else "",
        f"{bill.history_sent:.0%}",
        f"{bill.input_tokens:,}",
        f"{bill.cache_read_tokens / max(1, bill.input_tokens):.0%}",
        f"{bill.trimmed / advice.requests:.0%}",
        f"{bill.cuts:,}",
        ", ".join([mark for mark, budget in marks.items() if budget and budget == bill.budget]),
    ]
