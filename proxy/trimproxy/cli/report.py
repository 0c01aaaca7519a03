"""`trimproxy report`: the ledger, read straight from the store, whether or not a server is running."""

import sys
import time
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimproxy.cli.options import Config, Last, policy_without_keys, seconds_back

if TYPE_CHECKING:
    from sqlalchemy import Connection

TABLE_ROWS = 20


class By(StrEnum):
    conversation = "conversation"
    user = "user"
    model = "model"
    day = "day"
    call = "call"


class Output(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def report(
    by: Annotated[By, typer.Option(case_sensitive=False, help="What each row adds up.")] = By.conversation,
    last: Last = "all",
    format: Annotated[Output, typer.Option(case_sensitive=False, help="How to print it.")] = Output.table,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, show_default=f"{TABLE_ROWS} in a table", help="The most rows to print."),
    ] = None,
    config: Config = None,
) -> None:
    """Show tokens, cost and net saving from the ledger: the costliest rows first, or the newest."""
    from trimproxy.ledger import conversations, exporting, printing, reading
    from trimproxy.ledger.ledger import read_ledger
    from trimproxy.store.database import Store

    seconds = seconds_back(last)
    since, span = reading.period(seconds, time.time(), whole_days=by is By.day)
    settings = policy_without_keys(config).settings

    def show(connection: "Connection") -> None:
        if format is Output.json:
            exporting.write_json(_rows(connection, by, since, span, limit), sys.stdout.buffer)
        elif format is Output.csv:
            exporting.write_csv(_rows(connection, by, since, span, limit), sys.stdout.buffer)
        elif rows := list(_rows(connection, by, since, span, (limit or TABLE_ROWS) + 1)):
            total, usual = reading.total(connection, since, span), conversations.spread(connection, since)
            models = reading.shadow_models(connection, since, span, limit or TABLE_ROWS)
            printing.show(by, rows, limit or TABLE_ROWS, total, usual, models)
        else:
            name = Store(settings.store or "").name  # It has no password.
            print(f"The ledger in {name} has no requests{f' from the last {last}' if seconds else ''}.")

    read_ledger(settings.store, show)
    if format is Output.table and not settings.ledger_days:
        print("The ledger is off, as the policy has `ledger_days: 0`. New requests are not recorded.")


def _rows(connection: "Connection", by: By, since: int, span: int, limit: int | None) -> Iterable[dict[str, Any]]:
    from trimproxy.ledger import conversations, reading

    match by:
        case By.conversation:
            return conversations.listed(connection, since, conversations.spread(connection, since), "cost", limit)
        case By.user:
            return reading.by_user(connection, since, limit)
        case By.model:
            return reading.by_model(connection, since, span, limit)
        case By.day:
            return reading.by_period(connection, since, span)[::-1][:limit]
        case By.call:
            return reading.calls(connection, since, limit)
