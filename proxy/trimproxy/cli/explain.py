"""`trimproxy explain`: what the pipeline does to each message of one saved or captured request."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Api, Budget, Config, policy_without_keys
from trimproxy.cli.printing import CONTROLS, counted, note, print_table
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.explaining.explanation import Explanation
    from trimproxy.policy.rules import Policy
    from trimproxy.saved import SavedConversation

MOST_CUTS_LISTED = 30


def explain(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A saved request, list of messages, agent's session, chat export or folder of captures. Use - for "
            "standard input."
        ),
    ] = None,
    id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="Show what the proxy really sent for the request with this x-trim-id. The policy must set `capture`.",
        ),
    ] = None,
    conversation: Annotated[
        str | None,
        typer.Option(
            metavar="WHICH",
            help="Which conversation, if the file has several: its number, or words of its title. By default, the "
            "newest.",
        ),
    ] = None,
    request: Annotated[
        int | None,
        typer.Option(min=1, metavar="NUMBER", help="Show this earlier request of the conversation. The first is 1."),
    ] = None,
    config: Config = None,
    model: Annotated[str | None, typer.Option(help="Use this model in place of the request's.")] = None,
    budget: Budget = None,
    api: Api = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the body that would be sent.")] = False,
    as_text: Annotated[bool, typer.Option("--text", help="Print the prompt as the model would read it.")] = False,
) -> None:
    """Show what trimming does to each message of a saved conversation. Nothing is sent anywhere."""
    import asyncio

    import msgspec

    from trimproxy.cli.saved import admit, conversations_at

    if as_json and as_text:
        raise SetupError("Pass either --json or --text.")
    policy = policy_without_keys(config, budget=budget)
    if id is not None:
        if conversation or request or model or budget or api:
            raise SetupError("--id shows what the server did. To try other settings, name the capture's file instead.")
        _show_captured(_capture_folder(policy, file), id, as_json=as_json, as_text=as_text)
        return
    if file is None:
        raise SetupError("Name a file of saved conversations, or a captured request with --id.")
    chosen = _chosen(conversations_at(file, policy.settings.max_body_mb), conversation)
    admit(chosen, policy.settings.max_body_mb)
    try:
        explanation, requests, cuts = asyncio.run(_explain(policy, chosen, request, api, model, budget))
    except Refusal as refusal:
        raise SetupError(f"{chosen.where}: {refusal.message}") from None
    if as_json:
        fields = msgspec.structs.asdict(explanation) | {"body": msgspec.Raw(explanation.body)}
        typer.echo(msgspec.json.encode(fields | {"requests": requests, "cuts": cuts}))
    elif as_text:
        _print_text(explanation)
    else:
        _print(explanation, "a summary by the stub")
        _print_cuts(requests, cuts, request)


async def _explain(
    policy: "Policy",
    saved: "SavedConversation",
    number: int | None,
    api: str | None,
    model: str | None,
    budget: str | None,
) -> "tuple[Explanation, int, list[int]]":
    """Explains the request with this number, or else the whole conversation.

    It also returns how many requests the conversation has, and the numbers of those at which a cut falls.
    """
    from contextlib import aclosing

    from trimproxy.cli.replay.conversations import Conversation
    from trimproxy.cli.replay.running import own_rules
    from trimproxy.explaining.trial import TrialPipeline, explain_request
    from trimproxy.offload import without_threads
    from trimproxy.policy.loading import with_rules

    dialect, body = saved.as_request(api, model, policy)
    overrides = {"budget": budget} if budget else {}
    with without_threads():
        async with aclosing(TrialPipeline(real=saved.real_call)) as pipeline:
            call, prompt = await pipeline.read(with_rules(policy, overrides), dialect, body)
            conversation = Conversation(call, prompt, saved.inherited_steps)
            if number and number > len(conversation.answers):
                has = counted(len(conversation.answers), "request")
                raise SetupError(f"{saved.where} has only {has}. Pass a smaller --request, or none.")
            are_cuts = [one.is_cut async for one in conversation.replayed(pipeline, own_rules(None, call.route.rules))]
        if number:  # An alias was renamed when the body was read, and its entry is found by the name that it had.
            body = conversation.body_of(conversation.answers[number - 1])
            body = dialect.read(body).with_model(call.route.name).body if call.route.alias else body
        explanation = await explain_request(policy, dialect, body, overrides, real=saved.real_call)
    return explanation, len(are_cuts), [at for at, is_cut in enumerate(are_cuts, 1) if is_cut]


def _print_cuts(requests: int, cuts: list[int], shown: int | None) -> None:
    if shown:
        print(f"This is request {shown} of {requests}.")
    if cuts:
        listed = ", ".join(map(str, cuts[:MOST_CUTS_LISTED]))
        listed += f" and {len(cuts) - MOST_CUTS_LISTED} more (see --json)" if len(cuts) > MOST_CUTS_LISTED else ""
        print(f"Of {counted(requests, 'request')}, a cut falls at {listed}. See one with --request {cuts[0]}.")


def _print_text(explanation: "Explanation") -> None:
    from trimproxy.dialects import DIALECTS
    from trimproxy.explaining.explanation import as_text

    text = as_text(DIALECTS[explanation.api].read(explanation.body.encode())).replace("\r\n", "\n")
    typer.echo(CONTROLS.sub(lambda control: ascii(control[0]).strip("'"), text))
    if explanation.shadow:
        note("In shadow mode the prompt goes whole, as it is shown here.")
    if explanation.refusal:
        note(explanation.refusal)


def _capture_folder(policy: "Policy", named: Path | None) -> Path:
    if named is not None:
        return named
    if policy.settings.capture is None:
        raise SetupError(f"{policy.source} sets no `capture`. Set it, or name the folder: explain FOLDER --id ID.")
    return Path(policy.settings.capture.folder)


def _show_captured(folder: Path, id: str, *, as_json: bool, as_text: bool) -> None:
    from datetime import UTC, datetime

    from trimproxy.captures.capture import find
    from trimproxy.dialects import raw
    from trimproxy.policy.names import shown_tenant

    capture = find(folder, id)
    if as_json:
        typer.echo(raw.with_members(capture.report(), {"request": capture.request, "body": capture.sent}))
        return
    if as_text:
        _print_text(capture.explanation())
        return
    about = capture.about
    caller = shown_tenant(about.tenant) + (f", user {about.user}" if about.user else "")
    print(f"{datetime.fromtimestamp(about.at, UTC):%Y-%m-%d %H:%M:%S} UTC, {caller}: {about.status}")
    print(f"Model {about.figures.model!a}, conversation {about.conversation}\n")
    _print(capture.explanation(), f"summary {about.figures.summary}")


def _chosen(conversations: "list[SavedConversation]", wanted: str | None) -> "SavedConversation":
    from trimproxy.saved import choose, label

    at = choose(conversations, wanted)
    if len(conversations) > 1:
        others = " Pick another with --conversation." if wanted is None else ""
        note(f"Of {len(conversations):,} conversations, this is number {label(conversations, at)}.{others}")
    return conversations[at]


def _print(explanation: "Explanation", summary_note: str) -> None:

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
    for remark in explanation.notes:
        print(remark)
    if explanation.refusal:
        print(explanation.refusal)
