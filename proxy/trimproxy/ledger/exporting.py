"""A report's rows as JSON or CSV, in UTF-8, written as they come."""

import codecs
import csv
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

from trimproxy.json_values import Json

TIMES = ("at", "first_at", "last_at", "start")
# Where a spreadsheet would start a formula: at a cell's start, or after a semicolon, at which some locales split.
FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@－＋＝＠])""")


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
