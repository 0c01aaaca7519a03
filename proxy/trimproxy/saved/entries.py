"""Splits text into JSON values, and says where and why it is not JSON."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import msgspec

from trimproxy.json_values import parse
from trimproxy.refusal import SetupError

_decode = json.JSONDecoder().raw_decode
_BLANK = re.compile(r"[\s\ufeff]*")  # Files that were joined may each bring a byte order mark.
_PYTHON = "This looks like Python. Give what json.dumps() prints for the request."

# What people give in place of JSON, told by the text at which decoding stops.
_MISTAKES = {
    r"([$>] *)?curl\b": "This looks like a curl command. Give only its body: the JSON after -d or --data.",
    r"(-d|--data[\w-]*)? *\$?'\s*[\[{]": "Take away the shell's single quotes, and give only the JSON between them.",
    r"'|True\b|False\b|None\b|import \w|from [\w.]+ import|\w+ *= *[\w\[{]|[\w.]+\(": _PYTHON,
    r"```": "Take away the Markdown fence.",
    r"[“”]": 'Use straight quotes (").',
    r"//|/\*|#": "JSON has no comments.",
    r"<!(?i:doctype)|<html": "This is a web page. From an export, give conversations.json.",
}


class Entry(NamedTuple):
    where: str
    value: Any
    source: str  # This is its JSON, as it was written.


def entries_in(text: str, name: str, opens_history: Callable[[object], bool]) -> Iterator[Entry]:
    """Gives each value in turn, whether it has one line or many. Raises SetupError.

    A list whose first item `opens_history` is one entry. Any other list gives its items one by one, so that a large
    export is never decoded all at once.
    """
    first = start = _past_blanks(text, 0)
    line, counted_to = 1, 0
    try:
        while start < len(text):
            line, counted_to = line + text.count("\n", counted_to, start), start
            if _is_list_of_entries(text, start, opens_history):
                end = yield from _items(text, start, name if start == first else f"{name}, line {line}")
            else:
                value, end = _decode(text, start)
                is_alone = start == first and _past_blanks(text, end) == len(text)
                yield Entry(name if is_alone else f"{name}, line {line}", value, text[start:end])
            start = _past_blanks(text, end)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise SetupError(f"{name} is not a valid JSON text: {cause}. {_advice(text, error.pos)}".strip()) from None
    except (ValueError, RecursionError):
        raise SetupError(f"{name}, line {line} is nested too deeply or has too long a number.") from None


def without_half_written_line(text: str) -> str:
    """Leaves out the last of several JSON Lines if it stops short, as it may while a program is still writing."""
    start = text.rfind("\n", 0, len(text.rstrip())) + 1
    if not start or not text.startswith(("{", "["), start):
        return text
    earlier = text[:start].rstrip()
    # In one value of many lines, the line before is not a whole value.
    line_before = earlier[earlier.rfind("\n") + 1 :].lstrip("\ufeff")
    if not parse(line_before.encode(errors="replace")):
        return text
    try:  # msgspec calls half a number malformed, and anything else that stops short truncated.
        msgspec.json.decode(text[start:].rstrip().rstrip("+-.eE").encode(errors="replace"), type=msgspec.Raw)
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            return text[:start]
    return text


def _past_blanks(text: str, at: int) -> int:
    blanks = _BLANK.match(text, at)
    return blanks.end() if blanks else at


def _is_list_of_entries(text: str, start: int, opens_history: Callable[[object], bool]) -> bool:
    first = _past_blanks(text, start + 1)
    return text[start] == "[" and text.startswith(("{", "["), first) and not opens_history(_decode(text, first)[0])


def _items(text: str, at: int, where: str) -> Generator[Entry, None, int]:
    """Gives the items of the list that opens here, and returns where it ends."""
    number = 0
    while not text.startswith("]", at):
        if number and not text.startswith(",", at):
            raise json.JSONDecodeError("Expecting ',' delimiter", text, at)
        number, start = number + 1, _past_blanks(text, at + 1)
        value, end = _decode(text, start)
        yield Entry(f"{where}, item {number}", value, text[start:end])
        at = _past_blanks(text, end)
    return at + 1


def _advice(text: str, at: int) -> str:
    rest = text[at : at + 200]
    if not rest.strip():
        return "It ends too soon. Was it cut short?"
    if re.match(r",\s*[\]}]", rest) or (rest[0] in "]}" and text[:at].rstrip().endswith(",")):
        return "Take away the comma before the bracket."
    return next((advice for pattern, advice in _MISTAKES.items() if re.match(pattern, rest)), "")
