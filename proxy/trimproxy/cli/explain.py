"""`trimproxy explain`"""

from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Budget, Config
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.explaining import Explanation


def explain(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A request body or a list of messages; - for stdin.")],
    config: Config = None,
    model: Annotated[str | None, typer.Option(help="In place of the request's.")] = None,
    budget: Budget = None,
    api: Api = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the body that would be sent.")] = False,
) -> None:
    """Show each message's tokens and fate. Nothing is sent anywhere."""
    import asyncio

    import msgspec

    from trimproxy import explaining
    from trimproxy.cli.saved import read_saved
    from trimproxy.policy.loading import Overrides, load

    policy = load(config, Overrides(budget=budget, needs_keys=False))
    saved = read_saved(file, policy.settings.max_body_mb)
    try:
        explanation = asyncio.run(explaining.explain(policy, saved, api, {"budget": budget} if budget else {}, model))
    except Refusal as refusal:
        raise SetupError(f"{file.name}: {refusal.message}") from None
    if not explanation.messages:
        raise SetupError(f'{file.name} has no messages. It should look like {{"model": "lab", "messages": […]}}.')
    if as_json:
        fields = msgspec.structs.asdict(explanation) | {"body": msgspec.Raw(explanation.body)}
        typer.echo(msgspec.json.encode(fields))
    else:
        _print(explanation)


def _print(explanation: "Explanation") -> None:
    from trimproxy.cli.tables import print_table

    rows = [[str(at), m.role, f"{m.tokens:,}", m.fate, m.preview] for at, m in enumerate(explanation.messages, 1)]
    if explanation.overhead:
        rows.append(["", "", f"{explanation.overhead:,}", "kept", "(tools, schemas and framing)"])
    print_table(("#", "role", "tokens", "fate", "text"), rows, right={0, 2}, clip=True)
    notes = {
        f"{explanation.dropped:,} dropped": True,
        f"{explanation.shortened:,} shortened": explanation.shortened,
        f"{explanation.recalled:,} recalled": explanation.recalled,
        "an extract added" if explanation.summary == "extract" else "a summary by the stub": explanation.summary,
        f"{explanation.over_budget:,} over budget": explanation.over_budget,
    }
    budget = "no budget (pass --budget to try one)" if explanation.budget is None else f"budget {explanation.budget:,}"
    print(
        f"\n{explanation.tokens_before:,} -> {explanation.tokens_after:,} tokens, {budget}, "
        + ", ".join(note for note, applies in notes.items() if applies)
    )
