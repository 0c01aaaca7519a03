"""`trimproxy replay`: saved conversations, run again request by request under several strategies, with nothing sent."""

from pathlib import Path
from typing import Annotated

import typer

from trimproxy.cli.options import Api, Config, policy_without_keys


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
    from trimproxy.cli.replay.conversations import distinct, read_files
    from trimproxy.cli.replay.running import other_budgets, run_all, strategies
    from trimproxy.policy.loading import with_rules

    policy = with_rules(policy_without_keys(config), {})
    compared = strategies(budget or [], window)
    found = asyncio.run(read_files(policy, files, api, model))
    conversations = distinct(found)
    bills = asyncio.run(run_all(compared if budget else compared + other_budgets(conversations), conversations))
    merged = len(found) - len(conversations)
    if as_json:
        best, _ = reporting.verdict(bills)
        report = {"conversations": len(conversations), "merged": merged, "strategies": bills, "best": best}
        typer.echo(msgspec.json.encode(report))
    else:
        reporting.print_report(conversations, merged, bills)
