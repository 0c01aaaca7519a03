"""The `trimproxy` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from trimproxy.cli import advise, chat, explain, facts, policy, replay, report, run, serve
from trimproxy.refusal import Refusal, SetupError

app = typer.Typer(
    help="A reverse proxy that fits LLM chat requests into a token budget.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings=run.CONTEXT_SETTINGS)(run.run)
for command in (
    serve.serve,
    policy.init,
    policy.check,
    explain.explain,
    replay.replay,
    chat.chat,
    serve.stub,
    report.report,
    advise.advise,
    report.dashboard,
):
    app.command()(command)
app.add_typer(facts.app, name="facts")


@app.callback(invoke_without_command=True)
def _options(wants_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if wants_version:
        from importlib.metadata import version

        print("trimproxy", version("trimproxy"))
        raise typer.Exit


def main() -> None:
    try:
        app()
    except (SetupError, Refusal) as error:
        sys.exit(f"trimproxy: {error}")
