"""Plain tables for a terminal. A cell's text is only ever text: control characters show as spaces."""

import shutil
from collections.abc import Container, Sequence

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNLIMITED = 1 << 20  # columns; in fewer, rich would squeeze the cells


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Container[int] = (), clip: bool = False
) -> None:
    """Prints rows under bold headings, the columns in `right` aligned so. With `clip`, no line wraps."""
    table = Table(box=None, pad_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if at in right else "left")
    for row in rows:
        table.add_row(*map(_printable, row))
    rendered = Console(width=_UNLIMITED).render_lines(table, pad=False)
    lines = [Text("".join(segment.text for segment in line).rstrip()) for line in rendered]
    if clip:
        edge = max(60, shutil.get_terminal_size((120, 0)).columns)
        for line in lines:
            line.truncate(edge, overflow="ellipsis")
    typer.echo("\n".join([typer.style(lines[0], bold=True), *map(str, lines[1:])]))


def _printable(cell: str) -> Text:
    return Text("".join([c if c.isprintable() or c in "\u200c\u200d" else " " for c in cell]))
