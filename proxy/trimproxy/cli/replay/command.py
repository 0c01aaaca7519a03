"""`trimproxy replay`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Config
from trimproxy.cli.wording import counted
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.cli.replay.conversations import Conversation
    from trimproxy.cli.replay.running import StrategyBill
    from trimproxy.cli.replay.strategies import Strategy
    from trimproxy.policy.rules import Policy
    from trimproxy.saved import SavedConversation

HEADINGS = ("strategy", "budget", "tokens", "uncached", "largest", "cuts", "cost", "vs full")


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="Requests, messages, agents' sessions or exports; - for stdin."),
    ],
    config: Config = None,
    model: Annotated[str | None, typer.Option(help="In place of each conversation's.")] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKENS", help="In place of the policy's: 8000, 8k, auto or none. Repeat it to compare."),
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(min=1, metavar="TURNS", help="The sliding window's turns. Unset: it has the policy's limits."),
    ] = None,
    api: Api = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare strategies and budgets on saved conversations.

    Each is run turn by turn under full history, a sliding window and your policy. Nothing is sent anywhere.
    """
    import asyncio

    import msgspec

    from trimproxy.cli.replay.conversations import distinct
    from trimproxy.cli.replay.strategies import strategies
    from trimproxy.cli.saved import conversations_at
    from trimproxy.policy.loading import Overrides, load
    from trimproxy.policy.overriding import with_rules

    policy = with_rules(load(config, Overrides(needs_keys=False)), {})
    compared = strategies(budget or [], window)
    saved = [found for path in files for found in conversations_at(path, policy.settings.max_body_mb)]
    conversations = distinct(asyncio.run(_read(policy, saved, api, model)))
    bills = asyncio.run(_run(compared, conversations))
    merged = len(saved) - len(conversations)
    if as_json:
        typer.echo(msgspec.json.encode({"conversations": len(conversations), "merged": merged, "strategies": bills}))
    else:
        _print(conversations, merged, bills)


async def _read(
    policy: "Policy", saved: "list[SavedConversation]", api: str | None, model: str | None
) -> "list[Conversation]":
    from trimproxy.cli.replay.conversations import Conversation
    from trimproxy.cli.saved import admit
    from trimproxy.pipeline import Pipeline
    from trimproxy.stub.sender import StubSender

    pipeline, conversations = Pipeline(StubSender()), []
    for found in saved:
        admit(found, policy.settings.max_body_mb)
        try:
            call, prompt = await pipeline.read(policy, *found.as_request(api, model, policy))
        except Refusal as refusal:
            raise SetupError(f"{found.where}: {refusal.message}") from None
        if not prompt.history.has_input():
            raise SetupError(f'{found.where} has no message with "role": "user". Check its roles, and --api.')
        conversations.append(Conversation(call, prompt, found.inherited_steps))
    return conversations


async def _run(compared: "list[Strategy]", conversations: "list[Conversation]") -> "list[StrategyBill]":
    from rich.console import Console
    from rich.progress import Progress

    from trimproxy.cli.replay.conversations import turns_of
    from trimproxy.cli.replay.running import run
    from trimproxy.offload import without_threads

    console = Console(stderr=True)
    with without_threads(), Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=len(compared) * sum(len(turns_of(one)) for one in conversations))
        return [await run(strategy, conversations, lambda: bar.advance(task)) for strategy in compared]


def _print(conversations: "list[Conversation]", merged: int, bills: "list[StrategyBill]") -> None:
    from trimproxy.cli.tables import print_table
    from trimproxy.ledger.printing import dollars

    full = bills[0]
    print(f"{counted(len(conversations), 'conversation')}, {counted(full.requests, 'request')}.\n")
    rows = [
        [
            bill.strategy,
            _span(bill.budgets),
            *[f"{n:,}" for n in (bill.input_tokens, bill.input_tokens - bill.cache_read_tokens, bill.peak_tokens)],
            f"{bill.cuts:,}",
            dollars(bill.cost_usd),
            f"{bill.cost_usd / full.cost_usd - 1:+.0%}" if bill is not full and bill.cost_usd and full.cost_usd else "",
        ]
        for bill in bills
    ]
    print_table(HEADINGS, rows, right=range(1, len(HEADINGS)))
    if notes := _notes(conversations, merged, bills):
        print("", *notes, sep="\n")


def _span(budgets: list[int | None]) -> str:
    shown = [f"{budget:,}" for budget in sorted(filter(None, budgets))] + ["none"] * (None in budgets)
    return shown[0] if len(shown) == 1 else f"{shown[0]} to {shown[-1]}"


def _notes(conversations: "list[Conversation]", merged: int, bills: "list[StrategyBill]") -> list[str]:
    own = [bill for bill in bills if bill.strategy == bills[-1].strategy]
    notes = [
        f"At {_span(bill.budgets)}, what cannot be dropped is too large in {counted(bill.over_budget, 'request')}."
        for bill in own
        if bill.over_budget
    ]
    strangers = sorted(
        {ascii(call.route.model) for call, *_ in conversations if call.route.model and call.route.entry == "defaults"}
    )
    conditional = {
        f"Left out, as a longer or equal one holds all their messages: {counted(merged, 'saved request')}.": merged,
        "The stub wrote the summaries. Their cost is included; a real model's may be longer.": any(
            bill.summariser_calls for bill in own
        ),
        "Your policy trims nothing here. Try a smaller --budget.": all(
            bill.input_tokens == bills[0].input_tokens and not (bill.cuts or bill.over_budget) for bill in own
        ),
        "Where no model is named, `defaults` apply. Name one with --model.": not all(
            call.route.model for call, *_ in conversations
        ),
        f"The policy has no entry for {', '.join(strangers[:5])}, so `defaults` apply.": strangers,
        "A price is unknown: set `price` in the policy, or compare the uncached tokens.": any(
            bill.cost_usd is None for bill in bills
        ),
    }
    return notes + [note for note, applies in conditional.items() if applies]
