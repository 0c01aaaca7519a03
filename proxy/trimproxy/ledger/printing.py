"""Writes a report: as a table for the terminal with the totals under it, or row by row as JSON or CSV in UTF-8."""

import codecs
import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from io import TextIOWrapper
from typing import BinaryIO, cast

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimproxy.json_values import Json
from trimproxy.ledger.conversations import RUNAWAY
from trimproxy.policy.names import shown_tenant

Columns = dict[str, Callable[[Json], str]]

PIPED_WIDTH = 1000
NARROW = 90

TIMES = ("at", "first_at", "last_at", "start")
# This finds where a spreadsheet would start a formula: at a cell's start, or after a semicolon, which in some locales
# starts a new cell.
FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@－＋＝＠])""")


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size = abs(amount)
    digits = 2 if size >= 1 or size == 0 else 4 if size >= 0.001 else 6
    return f"{'-' if amount < 0 else ''}${size:,.{digits}f}"


def _marked(row: Json, figure: str) -> str:
    """Puts ~ before a figure that rests on estimated usage."""
    return f"~{figure}" if row["estimated"] and figure != "unknown" else figure


def _cost(row: Json) -> str:
    """Puts + after a sum that leaves out unpriced calls."""
    amount = _marked(row, dollars(row["cost_usd"]))
    return f"{amount}+" if row["unpriced"] and row["cost_usd"] is not None else amount


def _saved(row: Json) -> str:
    amount = dollars(row["saved_usd"])
    # If nothing was trimmed, the saving of 0 is no estimate.
    return _marked(row, amount) if row["saved_usd"] else amount


def _would_save(row: Json, name: str = "shadow_saved_usd") -> str:
    """Shows a figure of shadow mode, which is always an estimate."""
    if not row["shadowed"]:
        return ""
    return "unknown" if row[name] is None else f"~{dollars(row[name])}"


def _id(row: Json) -> str:
    return f"{row['id']}{'!' if row['runaway'] else ''}{'*' if row['began_earlier'] else ''}"


def _tokens(count: int) -> str:
    return f"{count:,}" if count < 100_000 else f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:,.1f}M"


def _cached(row: Json) -> str:
    return _marked(row, f"{row['cache_read_tokens'] / row['input_tokens']:.0%}") if row["input_tokens"] else ""


NAMES: dict[str, Columns] = {
    "conversation": {
        "Id": _id,
        "Who": lambda row: row["user"] or row["session"] or "",
        "Model": lambda row: row["model"],
    },
    "user": {"User": lambda row: row["user"] or "(none)", "Tenant": lambda row: shown_tenant(row["tenant"])},
    "model": {"Model": lambda row: row["model"]},
    "day": {"Day (UTC)": lambda row: f"{datetime.fromtimestamp(row['start'], UTC):%Y-%m-%d}"},
    "call": {
        "Time (UTC)": lambda row: f"{datetime.fromtimestamp(row['at'], UTC):%m-%d %H:%M:%S}",
        "Request": lambda row: row["id"] or "",
        "Model": lambda row: row["model"],
    },
}
FIGURES: Columns = {
    "Before": lambda row: _tokens(row["tokens_before"]) if row["requests"] else "summary",
    "After": lambda row: _tokens(row["tokens_after"] if row["requests"] else row["input_tokens"]),
    "Cached": _cached,
    "Cost": _cost,
    "Saved": _saved,
}


def show(by: str, rows: list[Json], limit: int, total: Json, usual: Json, shadow_models: list[Json]) -> None:
    """Prints up to `limit` rows. Pass it one row more, if there is one, so that it can say that there are more."""
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")  # Names may be in any script.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    shown = rows[:limit]
    console.print(_table(by, shown, gap=int(console.width > NARROW)))
    if len(rows) > limit:
        console.print("There are more rows: raise --limit.", style="dim")
    console.print("", *_totals(total, usual), *map(_shadow_saving, shadow_models), *_footnotes(total, shown), sep="\n")


def _table(by: str, rows: list[Json], gap: int) -> Table:
    count = "status" if by == "call" else "requests"
    figures: Columns = {count.title(): lambda row: f"{row[count]:,}", **FIGURES}
    if any(row["shadowed"] for row in rows):
        figures["Would save"] = _would_save
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap, 0, 0))
    for title in NAMES[by]:  # A long name is folded and not cut short, since two may differ only at their ends.
        table.add_column(title, no_wrap=title in ("Id", "Time (UTC)"), overflow="fold")
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows:
        cells = {title: Text(cell(row)) for title, cell in (NAMES[by] | figures).items()}
        if (row["saved_usd"] or 0) < 0:
            cells["Saved"].stylize("red")
        table.add_row(*cells.values())
    return table


def _totals(total: Json, usual: Json) -> Iterator[str]:
    yield f"Requests: {total['requests']:,}, of which {total['trimmed']:,} trimmed and {total['failed']:,} failed."
    yield f"Prompt tokens: {total['tokens_before']:,} before, {total['tokens_after']:,} after."
    summaries = f", with {_marked(total, dollars(total['summariser_usd']))} for summaries"
    yield f"Cost: {_cost(total)}{summaries if total['summariser_usd'] else ''}."
    yield f"Net saving against no trimming and a warm cache: {_saved(total)}."
    if usual["median_tokens"]:
        if usual["median_usd"]:
            median, p95 = dollars(usual["median_usd"]), dollars(usual["p95_usd"])
        else:
            median, p95 = f"{usual['median_tokens']:,.0f} tokens", f"{usual['p95_tokens']:,}"
        yield f"A whole conversation: median {_marked(usual, median)}, 95th percentile {_marked(usual, p95)}."


def _shadow_saving(model: Json) -> str:
    summaries = f", after {_would_save(model, 'shadow_summariser_usd')} for summaries"
    return (
        f"In shadow mode, {model['model']} would have trimmed {model['shadow_trimmed']:,} of {model['shadowed']:,} "
        f"requests. That would save {_would_save(model)}{summaries if model['shadow_summariser_usd'] else ''}."
    )


def _footnotes(total: Json, rows: list[Json]) -> Iterator[str]:
    if total["estimated"]:
        yield f"~ Calls with estimated usage and cache hits, as the upstream reported none: {total['estimated']:,}."
    if total["unpriced"]:
        yield f"+ Calls with no known price, left out of the dollars: {total['unpriced']:,}. Set their `price`."
    if any(row.get("runaway") for row in rows):
        yield f"! A runaway: it has taken at least {RUNAWAY} times the median conversation's cost, or else tokens."
    if any(row.get("began_earlier") for row in rows):
        yield "* It began earlier. Only its calls in this period are counted."


def write_json(rows: Iterable[Json], file: BinaryIO) -> None:
    file.write(b"[")
    for number, row in enumerate(rows):
        file.write((b",\n" if number else b"\n") + msgspec.json.encode(row))
    file.write(b"\n]\n")


def write_csv(rows: Iterable[Json], file: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(row)
        writer.writerow([_cell(name, value) for name, value in row.items()])


def _cell(name: str, value: str | float | None) -> str | float | None:
    if value is None:
        return None
    if isinstance(value, str):
        return FORMULA.sub(r"\1'", value)
    if name in TIMES:
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%dT%H:%M:%SZ}"
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    return int(value)
