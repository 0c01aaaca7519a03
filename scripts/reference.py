"""Rewrites the generated parts of the docs: the keys of the policy and the help of each command."""

import ast
import inspect
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import msgspec
import typer

from trimproxy.cli import app
from trimproxy.policy import schema

DOCS = Path(__file__).parents[1] / "docs"
TYPE = re.compile(r" <[^|]*>")
SECTIONS = {
    "An upstream": schema.Upstream,
    "A model's entry, or `defaults`": schema.ModelPolicy,
    "`summary`": schema.Summary,
    "`price`": schema.Price,
    "A client": schema.Client,
    "Top-level settings": schema.Settings,
}


def shown(field):
    if field.required:
        return "required"
    return "unset" if field.default in (None, ()) else f"`{str(field.default).lower()}`"


def meanings(kind):
    """Reads the docstring under each key of a section, as one line with no final stop."""
    [section] = ast.parse(inspect.getsource(kind)).body
    return {
        key.target.id: " ".join(text.value.value.split()).removesuffix(".")
        for key, text in pairwise(section.body)
        if isinstance(key, ast.AnnAssign)
    }


def keys():
    lines = []
    for title, kind in SECTIONS.items():
        lines += [f"### {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for field in msgspec.structs.fields(kind):
            lines.append(f"| `{field.name}` | {shown(field)} | {meanings(kind)[field.name]} |")
        lines.append("")
    return "\n".join(lines)


def leaves(command, name):
    """Yields each command that does something, with its full name and its parameters' lines of help."""
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from leaves(subcommand, f"{name} {word}")
    if not hasattr(command, "commands"):
        context = command.context_class(command, info_name=name)
        yield name, command.help, [parameter.get_help_record(context) for parameter in command.params]


def bullets(records):
    return [f"- `{TYPE.sub('', usage)}`: {' '.join(text.split())}" for usage, text in records]


def commands():
    found = list(leaves(typer.main.get_command(app), "trimproxy"))
    uses = Counter(record for _, _, records in found for record in records)
    shared = [record for record, count in uses.items() if count > 1 and record[0].startswith("-")]
    lines = ["## Shared options", "", "Each command below says which of these it takes.", "", *bullets(shared), ""]
    for name, text, records in found:
        names = ", ".join(f"`{re.search('--[a-z-]+', record[0])[0]}`" for record in records if record in shared)
        own = bullets([record for record in records if record not in shared])
        lines += [f"## `{name}`", "", " ".join(text.split()) + (f" Shared options: {names}." if names else ""), ""]
        lines += [*own, ""] if own else []
    return "\n".join(lines)


def main():
    stale = []
    for name, generate in (("policies.md", keys), ("commands.md", commands)):
        text = (DOCS / name).read_text()
        before, marker, _ = text.partition("<!-- The rest is written by scripts/reference.py. -->\n")
        if (fresh := f"{before}{marker}\n{generate()}") != text:
            stale.append(name)
            if "--check" not in sys.argv:
                (DOCS / name).write_text(fresh)
    if stale and "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `python scripts/reference.py`.")


if __name__ == "__main__":
    main()
