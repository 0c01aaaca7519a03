"""`trimproxy replay`: saved conversations, run again request by request under several strategies, with nothing sent."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Config, policy_without_keys
from trimproxy.cli.printing import note
from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from trimproxy.cli.replay.conversations import Conversation
    from trimproxy.cli.replay.running import Strategy, StrategyBill
    from trimproxy.policy.rules import Policy


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Saved requests, lists of messages, agents' sessions, chat exports or folders of captures. Use - "
            "for standard input."
        ),
    ],
    config: Config = None,
    model: Annotated[str | None, typer.Option(help="Use this model in place of each conversation's.")] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOKENS",
            help="A budget to try: 8000, 8k, auto or none. Repeat it to compare several. By default, the policy's "
            "and a few that suit the files.",
        ),
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="TURNS",
            help="How many turns the sliding window keeps. By default, it has the same limits as your policy.",
        ),
    ] = None,
    api: Api = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare what budgets cost and lose, on saved conversations.

    Each is run turn by turn under full history, a sliding window and your policy. Nothing is sent anywhere.
    """
    import asyncio

    import msgspec

    from trimproxy.cli.replay import reporting
    from trimproxy.cli.replay.conversations import distinct
    from trimproxy.cli.replay.running import other_budgets, strategies
    from trimproxy.policy.loading import with_rules

    policy = with_rules(policy_without_keys(config), {})
    compared = strategies(budget or [], window)
    found = asyncio.run(_read(policy, files, api, model))
    conversations = distinct(found)
    bills = asyncio.run(_run(compared if budget else compared + other_budgets(conversations), conversations))
    merged = len(found) - len(conversations)
    if as_json:
        best, _ = reporting.verdict(bills)
        report = {"conversations": len(conversations), "merged": merged, "strategies": bills, "best": best}
        typer.echo(msgspec.json.encode(report))
    else:
        reporting.print_report(conversations, merged, bills)


async def _read(policy: "Policy", files: list[Path], api: str | None, model: str | None) -> "list[Conversation]":
    """Names each file or conversation that is of no use, and goes on. It raises only if none is left."""
    from trimproxy.cli.replay.conversations import conversation_of
    from trimproxy.cli.saved import UnreadableFile, conversations_at
    from trimproxy.pipeline import Pipeline
    from trimproxy.saved import FORMS
    from trimproxy.stub.sender import StubSender

    pipeline, conversations = Pipeline(StubSender()), []
    faults: list[SetupError] = []
    for path in files:
        try:
            in_file = conversations_at(path, policy.settings.max_body_mb)
        except UnreadableFile:
            raise
        except SetupError as fault:
            faults.append(fault)
            continue
        for saved in in_file:
            try:
                conversations.append(await conversation_of(pipeline, policy, saved, api, model))
            except SetupError as fault:
                faults.append(fault)
    for left_out in faults if conversations else faults[:-1]:
        note(f"Left out: {str(left_out).removesuffix(FORMS).strip()}")
    if not conversations:
        raise faults[-1]
    return conversations


async def _run(compared: "list[Strategy]", conversations: "list[Conversation]") -> "list[StrategyBill]":
    from rich.console import Console
    from rich.progress import Progress

    from trimproxy.cli.replay.running import run
    from trimproxy.offload import without_threads

    console = Console(stderr=True)
    with without_threads(), Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=len(compared) * sum(len(one.answers) for one in conversations))
        return [await run(strategy, conversations, lambda: bar.advance(task)) for strategy in compared]
