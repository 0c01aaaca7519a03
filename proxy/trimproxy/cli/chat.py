"""`trimproxy chat`: a chat in the terminal, which shows each turn's tokens and cost."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Budget, Config, Upstream, policy_without_keys
from trimproxy.cli.printing import CONTROLS
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.cli.chat_session import Session

PROMPT = "> "
LEAVE = ("/exit", "/quit")


def chat(
    model: Annotated[str, typer.Option(help="The model to chat with. The policy must route it.")] = "lab",
    system: Annotated[str | None, typer.Option(help="The system prompt.")] = None,
    config: Config = None,
    budget: Budget = None,
    upstream: Upstream = None,
    key_env: Annotated[
        str | None,
        typer.Option(
            metavar="VARIABLE",
            help="The variable that holds the API key. By default, the upstream's `api_key_env`, or else OpenAI's or "
            "Anthropic's usual one.",
        ),
    ] = None,
    script: Annotated[Path | None, typer.Option(help="A YAML or JSON list of replies for the stub.")] = None,
) -> None:
    """Chat with a model in the terminal, with trimming, and see each turn's tokens and cost.

    Each line is a message. Ctrl-C stops a reply, and Ctrl-D or /exit ends the chat.
    """
    import logging

    from trimproxy import threads
    from trimproxy.cli.chat_session import Session, with_keys
    from trimproxy.dialects import DIALECTS
    from trimproxy.policy.loading import with_rules
    from trimproxy.policy.schema import STUB_URL
    from trimproxy.stub import Stub, load_script

    policy = policy_without_keys(config, upstream, budget)
    route = policy.route(model)
    if route.upstream.url != STUB_URL and script:
        raise SetupError(f"--script is for the stub, and {model} is served elsewhere. Leave out one of them.")
    if route.upstream.url == STUB_URL and upstream and route.entry != "defaults":
        raise SetupError(f"{model} is always on the stub. Name one of that upstream's models with --model.")
    stub = Stub(script=load_script(script) if script else (), in_order=True)
    policy = with_keys(with_rules(policy, {"budget": budget}) if budget else policy, model, key_env)
    logging.getLogger("trimproxy").setLevel(logging.ERROR)  # The line after each turn says what the warnings would.
    sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")  # type: ignore[union-attr]

    async def start() -> Session:
        return Session(policy, DIALECTS[route.upstream.api], model, system, stub)

    session = threads.run(start())  # The event loop has its own thread, so summaries go on while the user types.
    try:
        if sys.stdin.isatty():
            _note(f"{model}, on {route.rules.upstream}. Ctrl-D or /exit ends the chat.")
        for line in _typed() if sys.stdin.isatty() else _piped():
            _take_turn(session, line)
    finally:
        threads.run(session.close())


def _typed() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing, wide characters included)
    try:
        while (line := input(PROMPT).strip()) not in LEAVE:
            if line:
                yield line
    except (EOFError, KeyboardInterrupt):
        print()
    except UnicodeError:
        raise SetupError("The terminal's input is not in the locale's encoding. Set both to UTF-8.") from None


def _piped() -> Iterator[str]:
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)  # type: ignore[union-attr]
    try:
        for line in filter(None, map(str.strip, sys.stdin)):
            if line in LEAVE:
                return
            if "\0" in line:  # The input is UTF-16 with no byte order mark.
                raise UnicodeError
            _show(f"{PROMPT}{line}\n")
            yield line
    except UnicodeError:
        raise SetupError("The input is not text in UTF-8. Save it as UTF-8.") from None


def _take_turn(session: "Session", line: str) -> None:
    """Sends a line and shows the answer.

    At a terminal, the chat goes on after a failure. Piped input stops there, since its next lines would make no sense
    without this turn.
    """
    from trimproxy import threads

    try:
        figures = threads.run(session.say(line, _show))
    except (Refusal, KeyboardInterrupt) as error:
        print()
        cause = CONTROLS.sub(" ", str(error)) or "Stopped."
        if not sys.stdin.isatty():
            raise SetupError(cause) from None
        _note(f"{cause} This turn is left out of the history.")
    else:
        print()
        _note(f"[{figures}]")


def _show(text: str) -> None:
    print(CONTROLS.sub("", text), end="", flush=True)


def _note(text: str) -> None:
    typer.secho(text, dim=True)
