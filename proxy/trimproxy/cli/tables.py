"""Plain tables for a terminal. A cell's text is only ever text: control characters show as spaces."""

import shutil
from collections.abc import Container, Sequence

import typer
from rich.cells import cell_len, set_cell_size


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Container[int] = (), clip: bool = False
) -> None:
    """The columns in `right` are aligned so. With `clip`, lines end at the terminal's edge."""
    cells = [headings, *[[_printable(cell) for cell in row] for row in rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    edge = max(60, shutil.get_terminal_size((120, 0)).columns)
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "  ".join([gaps[at] + cell if at in right else cell + gaps[at] for at, cell in enumerate(row)]).rstrip()
        lines.append(set_cell_size(line, edge - 1) + "…" if clip and cell_len(line) > edge else line)
    typer.echo("\n".join([typer.style(lines[0], bold=True), *lines[1:]]))


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join([c if c.isprintable() or c in "\u200c\u200d" else " " for c in text])
