"""`trimproxy report` and `trimproxy dashboard`: the two ways to look at the ledger.

`report` reads straight from the store, whether or not a server is running.
"""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote, urlsplit

import typer

from trimproxy.cli.options import Config, Last, policy_without_keys, seconds_back
from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    from sqlalchemy import Connection

TABLE_ROWS = 20


By = Literal["conversation", "user", "model", "day", "call"]
Output = Literal["table", "json", "csv"]


def report(
    by: Annotated[By, typer.Option(case_sensitive=False, help="What each row adds up.")] = "conversation",
    last: Last = "all",
    format: Annotated[Output, typer.Option(case_sensitive=False, help="How to print it.")] = "table",
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, show_default=f"{TABLE_ROWS} in a table", help="The most rows to print."),
    ] = None,
    config: Config = None,
) -> None:
    """Show tokens, cost and net saving from the ledger: the costliest rows first, or the newest."""
    from trimproxy.ledger import conversations, printing, reading
    from trimproxy.ledger.ledger import read_ledger
    from trimproxy.store.database import Store

    seconds = seconds_back(last)
    since, span = reading.period(seconds, time.time(), whole_days=by == "day")
    settings = policy_without_keys(config).settings

    def show(connection: "Connection") -> None:
        if format == "json":
            printing.write_json(_rows(connection, by, since, span, limit), sys.stdout.buffer)
        elif format == "csv":
            printing.write_csv(_rows(connection, by, since, span, limit), sys.stdout.buffer)
        elif rows := list(_rows(connection, by, since, span, (limit or TABLE_ROWS) + 1)):
            total, usual = reading.total(connection, since, span), conversations.spread(connection, since)
            models = reading.shadow_models(connection, since, span, limit or TABLE_ROWS)
            printing.show(by, rows, limit or TABLE_ROWS, total, usual, models)
        else:
            name = Store(settings.store or "").name  # This name leaves out any password.
            print(f"The ledger in {name} has no requests{f' from the last {last}' if seconds else ''}.")

    read_ledger(settings.store, show)
    if format == "table" and not settings.ledger_days:
        print("The ledger is off, as the policy has `ledger_days: 0`. New requests are not recorded.")


def _rows(connection: "Connection", by: By, since: int, span: int, limit: int | None) -> Iterable[dict[str, Any]]:
    from trimproxy.ledger import conversations, reading

    match by:
        case "conversation":
            return conversations.listed(connection, since, conversations.spread(connection, since), "cost", limit)
        case "user":
            return reading.by_user(connection, since, limit)
        case "model":
            return reading.by_model(connection, since, span, limit)
        case "day":
            return reading.by_period(connection, since, span)[::-1][:limit]
        case "call":
            return reading.calls(connection, since, limit)


def dashboard(
    url: Annotated[str, typer.Option(help="Where the proxy is served.")] = "http://127.0.0.1:4000",
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the link in a browser.")] = True,
    config: Config = None,
) -> None:
    """Print and open the link that signs in to the dashboard. It holds the admin key."""
    import webbrowser

    from trimproxy.policy.keys import admin_key

    page = _page(url)
    key = admin_key(policy_without_keys(config).settings)
    # A browser never sends the fragment, so the key reaches no server's log.
    link = f"{page}#key={quote(key, safe='')}"
    print(link, flush=True)
    if browser:
        webbrowser.open(link)


def _page(url: str) -> str:
    """Returns the dashboard's URL, given the proxy's address, a client's base URL or the dashboard's own."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    # A host of only digits is a bare port, which a browser would take for an IP address.
    if not is_sound or str(parts.hostname).isdigit():
        raise SetupError(f"--url {url!r} is not the proxy's address. Give one like http://127.0.0.1:4000.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1').removesuffix('/trim')}/trim/"
