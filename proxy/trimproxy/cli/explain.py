"""`trimproxy explain`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Budget, Config
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.explaining import Explanation
    from trimproxy.saved import SavedConversation


def explain(
    file: Annotated[Path, typer.Argument(help="A request, messages, an agent's session or an export; - for stdin.")],
    conversation: Annotated[
        str | None,
        typer.Option(metavar="WHICH", help="Of a file with several: a number, or words of a title. Unset: the newest."),
    ] = None,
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
    from trimproxy.cli.saved import admit, conversations_at
    from trimproxy.policy.loading import Overrides, load

    policy = load(config, Overrides(budget=budget, needs_keys=False))
    chosen = _chosen(conversations_at(file, policy.settings.max_body_mb), conversation)
    admit(chosen, policy.settings.max_body_mb)
    dialect, body = chosen.as_request(api, model)
    overrides = {"budget": budget} if budget else {}
    try:
        explanation = asyncio.run(explaining.explain_request(policy, dialect, body, overrides))
    except Refusal as refusal:
        raise SetupError(f"{chosen.where}: {refusal.message}") from None
    if as_json:
        fields = msgspec.structs.asdict(explanation) | {"body": msgspec.Raw(explanation.body)}
        typer.echo(msgspec.json.encode(fields))
    else:
        _print(explanation)


def _chosen(conversations: "list[SavedConversation]", wanted: str | None) -> "SavedConversation":
    from trimproxy.cli.saved import note
    from trimproxy.saved import choose, label

    at = choose(conversations, wanted)
    if len(conversations) > 1:
        others = " Pick another with --conversation." if wanted is None else ""
        note(f"Of {len(conversations):,} conversations, this is number {label(conversations, at)}.{others}")
    return conversations[at]


def _print(explanation: "Explanation") -> None:
    from trimproxy.cli.tables import print_table

    rows: list[tuple[float, list[str]]] = []
    for at, line in enumerate(explanation.messages):
        size = f"{line.tokens:,} -> {line.tokens_sent:,}" if line.fate == "shortened" else f"{line.tokens:,}"
        rows.append((at, [str(at + 1), line.role, size, line.fate, line.preview]))
    for block in explanation.blocks:
        text = " ".join(block.text[:400].split())
        rows.append((block.before - 0.5, ["", block.source, f"{block.tokens:,}", "added", text]))
    table = [cells for _, cells in sorted(rows, key=lambda row: row[0])]
    if explanation.overhead:
        table.append(["", "", f"{explanation.overhead:,}", "kept", "(tools, schemas and framing)"])
    print_table(("#", "role", "tokens", "fate", "text"), table, right={0, 2}, clip=True)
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
