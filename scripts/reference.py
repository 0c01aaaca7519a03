"""Rewrites the generated parts of the docs: the keys of the policy and the help of each command."""

import re
import sys
from pathlib import Path

import msgspec
import typer

from trimproxy.cli import app
from trimproxy.policy import schema

DOCS = Path(__file__).parents[1] / "docs"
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


def keys():
    lines = []
    for title, kind in SECTIONS.items():
        lines += [f"### {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for field in msgspec.structs.fields(kind):
            lines.append(f"| `{field.name}` | {shown(field)} | {field.type.__metadata__[-1].description} |")
        lines.append("")
    return "\n".join(lines)


def commands(command=None, name="trimproxy"):
    command = command or typer.main.get_command(app)
    if subcommands := getattr(command, "commands", None):
        return "\n".join(commands(subcommand, f"{name} {word}") for word, subcommand in subcommands.items())
    context = command.context_class(command, info_name=name, terminal_width=110, max_content_width=110)
    text = re.sub(r"\n +(-h, )?--help .*", "", command.get_help(context))
    return f"## `{name}`\n\n```text\n{text.removesuffix('Options:').strip()}\n```\n"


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
