"""`trimproxy run`: the proxy on a thread, for as long as a command runs in the terminal."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, redirect_stderr, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from trimproxy.cli.options import Budget
from trimproxy.cli.printing import counted
from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from trimproxy.json_values import Json
    from trimproxy.server.redirects import RedirectingApp

# The first word that is no option of `run` begins the command, so the `--` ahead of it may be left out.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
LOG_DAYS = 7
GRACE_SECONDS = 1  # Once the command has ended, nobody waits for a reply.
NOT_FOUND, NOT_STARTED, KILLED_BY = 127, 126, 128  # These are the statuses that a shell gives.


def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The program and its arguments, after `--`.")],
    budget: Budget = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config",
            "-c",
            metavar="FILE",
            help="A policy file. Without this option none is read, not even ./policies.yaml.",
        ),
    ] = None,
) -> None:
    """Run an agent such as claude or codex, or your own program, behind a proxy that lasts as long as it does."""
    import shutil
    import tempfile

    from trimproxy.cli.agents import AGENTS, ANY_PROGRAM, Launch
    from trimproxy.policy.live import LivePolicy
    from trimproxy.policy.loading import Overrides
    from trimproxy.server.redirects import RedirectingApp, Redirects
    from trimproxy.server.services import Options
    from trimproxy.server.serving import check_store, serving_on_thread

    if sys.platform == "win32":
        raise SetupError("`run` needs Linux, macOS or WSL. Use `trimproxy serve`.")
    if not (shutil.which(command[0]) or os.path.isfile(command[0])):
        _say(f"There is no command {command[0]!r}. Install it, or give its path.")
        raise typer.Exit(NOT_FOUND)
    agent = AGENTS.get(Path(command[0]).name, ANY_PROGRAM)
    if budget is None and config is None:
        budget, chosen = agent.budget, f"Budget {agent.budget}, the default for {agent.name}; --budget sets another."
    else:
        chosen = f"Budget {budget}." if budget else f"Budgets from {config}."
    overrides = Overrides(budget=budget, has_commands_own_upstream=True)
    file = config or Path(os.devnull)
    settings = LivePolicy(file, overrides).policy.settings
    check_store(settings.store or "")

    began = int(time.time())
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trimproxy-"))
        launch = Launch(command, dict(os.environ), stack.enter_context(closing(Redirects())), Path(folder))
        agent.prepare(launch)
        log = stack.enter_context(_new_log())
        _say(f"{chosen} Log: {log.name}")
        stack.enter_context(redirect_stderr(log))
        app = RedirectingApp(Options(file, overrides, settings, is_on_loopback=True), launch.redirects)
        stack.enter_context(serving_on_thread(app, launch.redirects.listeners, GRACE_SECONDS, log.name))
        status = _run_to_its_end(launch.command, launch.variables)
    if app.request_ids:
        _say(*_closing_lines(app, _calls_since(began, settings.store)))
    else:
        _say(f"No request came through. Either {agent.name} asked no model, or {agent.ways_past}.")
    raise typer.Exit(status)


def _say(*lines: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(*(f"trimproxy: {line}" for line in lines), sep="\n", file=sys.__stderr__, flush=True)


def _new_log() -> TextIO:
    """Opens a private file for this run's log, and deletes those of old runs."""
    from trimproxy.policy.keys import data_folder

    folder = data_folder() / "runs"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in folder.glob("*.log"):
            with suppress(FileNotFoundError):  # Another run may be deleting too.
                if file.stat().st_mtime < time.time() - LOG_DAYS * 86_400:
                    file.unlink()
        return (folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log").open("a", encoding="utf-8")
    except OSError as error:
        raise SetupError(f"Cannot keep a log in {folder}: {error.strerror}. Set XDG_DATA_HOME.") from None


def _run_to_its_end(command: list[str], variables: dict[str, str]) -> int:
    """Runs the command in this process's own job, so that the terminal signals it directly. Returns its status."""
    stops = signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU
    child: subprocess.Popen[bytes] | None = None

    def on_signal(number: int, _: object) -> None:
        if child and number in (signal.SIGTERM, signal.SIGHUP):  # These may have been sent to this process alone.
            child.send_signal(number)

    # This process must outlive these signals. It catches them and does not ignore them, because the command would
    # inherit an ignored signal, but does not inherit a handler.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, *stops):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, on_signal)
    try:
        child = subprocess.Popen(command, env=variables, close_fds=False)  # The shell may have opened files for it.
        with suppress(ChildProcessError):  # `send_signal` has already seen it end.
            while os.WIFSTOPPED(state := os.waitpid(child.pid, os.WUNTRACED)[1]):
                _stop_with_command(os.WSTOPSIG(state))
            child.returncode = os.waitstatus_to_exitcode(state)
    except OSError as error:
        _say(f"Cannot start {command[0]}: {error.strerror}.")
        raise typer.Exit(NOT_STARTED) from None
    finally:
        for number in stops:
            signal.signal(number, signal.SIG_DFL)
    return child.returncode if child.returncode >= 0 else KILLED_BY - child.returncode


def _stop_with_command(number: int) -> None:
    """Stops this process because the command has stopped, as after Ctrl-Z.

    The shell waits for this process, so it would not take the terminal back otherwise. `fg` resumes both.
    """
    if number != signal.SIGSTOP or any(map(os.isatty, range(3))):  # A debugger would resume only the command.
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)


def _calls_since(began: int, location: str | None) -> "list[Json]":
    from trimproxy.ledger import reading
    from trimproxy.ledger.ledger import read_ledger

    try:
        return read_ledger(location, lambda connection: list(reading.calls(connection, began, None)))
    except SetupError:  # The command's status matters more than the figures.
        return []


def _closing_lines(app: "RedirectingApp", recent_calls: "list[Json]") -> Iterator[str]:
    """Gives the ledger's own figures for this run's calls, so that they agree with `report`."""
    from trimproxy.ledger.printing import dollars

    calls = [call for call in recent_calls if call["id"] in app.request_ids]

    def total(name: str) -> int:
        return sum(call[name] or 0 for call in calls)

    requests = counted(len(app.request_ids), "request")
    if not calls:
        yield f"{requests}, and none is in the ledger: it is off or down, or the log shows a refusal."
        return
    failed = len(app.request_ids) - sum(1 for call in calls if call["requests"] and not call["failed"])
    yield f"{requests}, {total('trimmed'):,} trimmed{f', {failed:,} failed (see the log)' if failed else ''}."
    before, after = total("tokens_before"), total("tokens_after")
    yield f"Prompt tokens: {before:,} before, {after:,} after ({1 - after / before if before else 0:.0%} fewer)."
    if app.saw_subscription:
        yield "A subscription is not billed by the token, so there is no saving in dollars."
    elif all(call["saved_usd"] is None for call in calls):
        yield "The saving in dollars is unknown, as the model has no known price. Set its `price` with --config."
    else:
        about = "about " if total("estimated") or total("unpriced") else ""
        yield f"Net saving against no trimming and a warm cache: {about}{dollars(total('saved_usd'))}."
