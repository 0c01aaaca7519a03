"""A report as a table for the terminal, with the totals under it."""

import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from io import TextIOWrapper
from typing import cast

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimproxy.ledger.reading import RUNAWAY, Json

Columns = dict[str, Callable[[Json], str]]

PIPED_WIDTH = 1000
NARROW = 90


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size = abs(amount)
    digits = 2 if size >= 1 or size == 0 else 4 if size >= 0.001 else 6
    return f"{'-' if amount < 0 else ''}${size:,.{digits}f}"


def _cost(row: Json) -> str:
    amount = dollars(row["cost_usd"])
    return amount if row["cost_usd"] is None else "~" * bool(row["estimated"]) + amount + "+" * bool(row["unpriced"])


def _tokens(count: int) -> str:
    return f"{count:,}" if count < 100_000 else f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:,.1f}M"


def _cached(row: Json) -> str:
    return f"{row['cache_read_tokens'] / row['input_tokens']:.0%}" if row["input_tokens"] else ""


NAMES: dict[str, Columns] = {
    "conversation": {
        "Id": lambda row: f"{row['id']}{'!' if row['runaway'] else ''}",
        "Who": lambda row: row["user"] or row["session"] or "",
        "Model": lambda row: row["model"],
    },
    "user": {"User": lambda row: row["user"] or "(none)", "Tenant": lambda row: row["tenant"][:20]},
    "model": {"Model": lambda row: row["model"]},
    "day": {"Day (UTC)": lambda row: f"{datetime.fromtimestamp(row['start'], UTC):%Y-%m-%d}"},
    "call": {
        "Time (UTC)": lambda row: f"{datetime.fromtimestamp(row['at'], UTC):%m-%d %H:%M:%S}",
        "Model": lambda row: row["model"],
    },
}
FIGURES: Columns = {
    "Before": lambda row: _tokens(row["tokens_before"]) if row["requests"] else "summary",
    "After": lambda row: _tokens(row["tokens_after"] if row["requests"] else row["input_tokens"]),
    "Cached": _cached,
    "Cost": _cost,
    "Saved": lambda row: dollars(row["saved_usd"]),
}


def show(by: str, rows: list[Json], limit: int, total: Json, usual: Json) -> None:
    """One row more than `limit` says that there are more."""
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")  # names may be in any script
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    count = "status" if by == "call" else "requests"
    figures: Columns = {count.title(): lambda row: f"{row[count]:,}", **FIGURES}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, int(console.width > NARROW), 0, 0))
    for title in NAMES[by]:
        table.add_column(title, no_wrap=title in ("Id", "Time (UTC)"))
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows[:limit]:
        cells = [Text(cell(row)) for cell in (NAMES[by] | figures).values()]
        if (row["saved_usd"] or 0) < 0:
            cells[-1].stylize("red")
        table.add_row(*cells)
    console.print(table)
    if len(rows) > limit:
        console.print("There are more rows: raise --limit.", style="dim")
    console.print("", *_totals(total, usual), sep="\n")
    if any(row.get("runaway") for row in rows[:limit]):
        console.print(f"! A runaway: at least {RUNAWAY} times the median conversation.")


def _totals(total: Json, usual: Json) -> Iterator[str]:
    yield (
        f"Requests: {total['requests']:,}, of which {total['trimmed']:,} trimmed and {total['failed']:,} failed.\n"
        f"Prompt tokens: {total['tokens_before']:,} before, {total['tokens_after']:,} after."
    )
    summaries = f", with {dollars(total['summariser_usd'])} for summaries" if total["summariser_usd"] else ""
    yield f"Cost: {_cost(total)}{summaries}."
    yield f"Net saving against no trimming and a warm cache: {dollars(total['saved_usd'])}."
    if usual["median_usd"]:
        yield f"A conversation: median {dollars(usual['median_usd'])}, 95th percentile {dollars(usual['p95_usd'])}."
    elif usual["median_tokens"]:
        yield f"A conversation: median {usual['median_tokens']:,.0f} tokens, 95th percentile {usual['p95_tokens']:,}."
    if total["shadowed"]:
        saving = dollars(total["shadow_saved_usd"])
        yield f"Shadow requests: {total['shadowed']:,}. Trimming them would have saved about {saving}."
    if total["estimated"]:
        yield f"~ Calls with estimated usage, as the upstream reported none: {total['estimated']:,}."
    if total["unpriced"]:
        yield f"+ Calls with no known price, left out of the dollars: {total['unpriced']:,}. Set their `price`."
