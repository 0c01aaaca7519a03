"""What several commands print in the same way: counts, notes and plain tables."""

import re
import shutil
import sys
from collections.abc import Container, Sequence
from itertools import starmap, zip_longest

import typer

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey these, so no text may show them.


def note(text: str) -> None:
    """Tells the user beside the output, which may be JSON."""
    print(text, file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Container[int] = (), clip: bool = False
) -> None:
    """Prints rows under bold headings, the columns in `right` aligned so. With `clip`, no line wraps."""
    from rich.cells import cell_len, set_cell_size

    cells = [list(map(_printable, row)) for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip_longest(*cells, fillvalue="")]

    def padded(at: int, cell: str) -> str:
        padding = " " * (widths[at] - cell_len(cell))
        return padding + cell if at in right else cell + padding

    lines = ["  ".join(starmap(padded, enumerate(row))).rstrip() for row in cells]
    if clip:
        edge = max(60, shutil.get_terminal_size((120, 0)).columns)
        lines = [line if cell_len(line) <= edge else set_cell_size(line, edge - 1) + "…" for line in lines]
    typer.echo("\n".join([typer.style(lines[0], bold=True), *lines[1:]]))


def _printable(cell: str) -> str:
    """Shows control characters as spaces. The two joiners are part of ordinary writing in many scripts."""
    return "".join([c if c.isprintable() or c in "\u200c\u200d" else " " for c in cell])
