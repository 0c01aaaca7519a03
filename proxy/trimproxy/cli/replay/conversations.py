"""Finds the conversations in saved files, and the requests that each was made of."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from xxhash import xxh3_128

from trimproxy.dialects import DIALECTS
from trimproxy.fitting.prompt import Prompt
from trimproxy.json_values import encode
from trimproxy.refusal import SetupError
from trimproxy.upstream.call import Call

FORMS = 'Give a request such as {"model": "lab", "messages": […]}, a list of messages, or JSON Lines of either.'
WRAPPERS = ("body", "request")  # batch files and logs keep the request under one of these
_LISTS = {dialect.names.items for dialect in DIALECTS.values()}
_next_value = re.compile(r"[^\s\ufeff]").search  # files that were joined may each bring a byte order mark


class Saved(NamedTuple):
    where: str
    data: bytes  # a request, or a bare list of messages


class Turn(NamedTuple):
    """A request of the conversation's first `end` messages."""

    end: int
    answer: int  # the tokens of the step that followed


def saved_in(name: str, text: str) -> list[Saved]:
    """Raises SetupError."""
    values = list(_values(name, text))
    if not values:
        raise SetupError(f"{name} is empty. {FORMS}")
    if len(values) == 1:
        only = values[0][1]
        is_many = isinstance(only, list) and only and not _is_message(only[0])
        values = [(f"{name}, item {at}", item) for at, item in enumerate(only, 1)] if is_many else [(name, only)]
    if all(_is_message(value) for _, value in values):
        values = [(name, [value for _, value in values])]
    return [Saved(where, encode(_conversation(where, value))) for where, value in values]


class Conversation(NamedTuple):
    call: Call
    prompt: Prompt


def distinct(conversations: list[Conversation]) -> list[Conversation]:
    """Leaves out those that another begins with, as in a log of requests. Instructions may differ, by a clock."""
    seen: set[bytes] = set()
    kept = []
    for call, prompt in sorted(conversations, key=lambda one: one.prompt.history.systems - len(one.prompt.history)):
        running, beginnings = xxh3_128(encode(call.route.model)), []
        for digest in prompt.table.digests(prompt.history.systems, len(prompt.history)):
            running.update(digest)
            beginnings.append(running.digest())
        if beginnings[-1] not in seen:
            kept.append(Conversation(call, prompt))
            seen.update(beginnings)
    return kept


def turns_of(prompt: Prompt) -> list[Turn]:
    """Returns one for each step of the assistant's but a greeting, and one for a last message that has no answer."""
    history = prompt.history
    turns = [Turn(step.start, sum(prompt.table.part(step.start, step.stop).tokens())) for step in history.answers()]
    return turns if history.ends_with_answer() else [*turns, Turn(len(history), 0)]


def _values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """One after another, on a line each or spread over several."""
    decode, line, start, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while found := _next_value(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise SetupError(f"{name}, line {error.lineno} is not valid JSON: {cause}. {FORMS}") from None
        except (ValueError, RecursionError):
            raise SetupError(f"{name}, line {line} is nested too deeply or has too long a number. {FORMS}") from None
        yield f"{name}, line {line}", value


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or "type" in value) and _request_in(value) is None


def _request_in(value: dict[str, Any]) -> dict[str, Any] | None:
    holders = (value, *map(value.get, WRAPPERS))
    return next((held for held in holders if isinstance(held, dict) and not _LISTS.isdisjoint(held)), None)


def _conversation(where: str, value: object) -> object:
    found = _request_in(value) if isinstance(value, dict) else value
    items = found if isinstance(found, list) else None
    if isinstance(found, dict):
        items = next(filter(None, map(found.get, sorted(_LISTS, reverse=True))), None)
    if not items or not isinstance(items, list | str):
        raise SetupError(f"{where} has no messages. {FORMS}")
    for at, item in enumerate(items if isinstance(items, list) else (), 1):
        if not isinstance(item, dict) or not ("role" in item or "type" in item or "id" in item):
            raise SetupError(f'{where}: message {at} should look like {{"role": "user", "content": "Hi"}}.')
    return found
