"""`trimproxy explain`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Budget, Config
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.explaining import Explanation
    from trimproxy.policy.rules import Policy
    from trimproxy.saved import SavedConversation


def explain(
    file: Annotated[
        Path | None, typer.Argument(help="A request, messages, an agent's session, an export or captures; - for stdin.")
    ] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Show what the server sent for this captured x-trim-id.")
    ] = None,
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
    if id is not None:
        if conversation or model or budget or api:
            raise SetupError("--id shows what the server did. To try other settings, name the capture's file instead.")
        _show_captured(_capture_folder(policy, file), id, as_json=as_json)
        return
    if file is None:
        raise SetupError("Name a file of saved conversations, or a captured request with --id.")
    chosen = _chosen(conversations_at(file, policy.settings.max_body_mb), conversation)
    admit(chosen, policy.settings.max_body_mb)
    dialect, body = chosen.as_request(api, model, policy)
    overrides = {"budget": budget} if budget else {}
    try:
        explanation = asyncio.run(explaining.explain_request(policy, dialect, body, overrides))
    except Refusal as refusal:
        raise SetupError(f"{chosen.where}: {refusal.message}") from None
    if as_json:
        fields = msgspec.structs.asdict(explanation) | {"body": msgspec.Raw(explanation.body)}
        typer.echo(msgspec.json.encode(fields))
    else:
        _print(explanation, "a summary by the stub")


def _capture_folder(policy: "Policy", named: Path | None) -> Path:
    if named is not None:
        return named
    if policy.settings.capture is None:
        raise SetupError(f"{policy.source} sets no `capture`. Set it, or name the folder: explain FOLDER --id ID.")
    return Path(policy.settings.capture.folder)


def _show_captured(folder: Path, id: str, *, as_json: bool) -> None:
    from datetime import UTC, datetime

    from trimproxy.captures.capture import find
    from trimproxy.dialects import raw

    capture = find(folder, id)
    if as_json:
        typer.echo(raw.with_members(capture.report(), {"request": capture.request, "body": capture.sent}))
        return
    about = capture.about
    user = f", user {about.user}" if about.user else ""
    print(f"{datetime.fromtimestamp(about.at, UTC):%Y-%m-%d %H:%M:%S} UTC, {about.tenant}{user}: {about.status}")
    print(f"Model {about.figures.model!a}, conversation {about.conversation}\n")
    _print(capture.explanation(), f"summary {about.figures.summary}")


def _chosen(conversations: "list[SavedConversation]", wanted: str | None) -> "SavedConversation":
    from trimproxy.cli.saved import note
    from trimproxy.saved import choose, label

    at = choose(conversations, wanted)
    if len(conversations) > 1:
        others = " Pick another with --conversation." if wanted is None else ""
        note(f"Of {len(conversations):,} conversations, this is number {label(conversations, at)}.{others}")
    return conversations[at]


def _print(explanation: "Explanation", summary_note: str) -> None:
    from trimproxy.cli.tables import print_table

    rows: list[tuple[float, list[str]]] = []
    for at, line in enumerate(explanation.messages):
        size = f"{line.tokens:,} -> {line.tokens_sent:,}" if line.text_sent is not None else f"{line.tokens:,}"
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
        "an extract added" if explanation.summary == "extract" else summary_note: explanation.summary,
        f"{explanation.over_budget:,} over budget": explanation.over_budget,
    }
    budget = "no budget (pass --budget to try one)" if explanation.budget is None else f"budget {explanation.budget:,}"
    print(
        f"\n{explanation.tokens_before:,} -> {explanation.tokens_after:,} tokens, {budget}, "
        + ", ".join(note for note, applies in notes.items() if applies)
    )
    if explanation.api != "chat":
        print(f"Read as a request of the `{explanation.api}` API.")
    for note in explanation.notes:
        print(note)
    if explanation.refusal:
        print(explanation.refusal)
