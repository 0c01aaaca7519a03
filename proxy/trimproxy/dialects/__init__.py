"""All knowledge of wire formats.

A dialect is one API: its paths and headers, how its requests are read and edited, and how its replies are read.
An item is one member of the list that holds a request's history: a message, or in Responses also a call or a result.

To add an API, write a module that defines its `Dialect`, and list it in `DIALECTS`.
"""

import re

from trimproxy.dialects.chat import CHAT
from trimproxy.dialects.dialect import Dialect, HeaderList
from trimproxy.dialects.messages import MESSAGES
from trimproxy.dialects.ollama import OLLAMA
from trimproxy.dialects.request import Request
from trimproxy.dialects.responses import RESPONSES
from trimproxy.json_values import Json

__all__ = ["CHAT", "DIALECTS", "Dialect", "Request"]

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (CHAT, MESSAGES, RESPONSES, OLLAMA)}

MODELS_PATH = "/models"
COUNT_SUFFIX = "/count_tokens"  # With this after a dialect's path, a call asks only for the size of the prompt.

BY_PATH = {dialect.path: dialect for dialect in DIALECTS.values()}
# Ollama's requests also have the signs of Chat Completions, so Ollama is asked first whether a saved one is its own.
_BY_PRECEDENCE = sorted(DIALECTS.values(), key=lambda dialect: dialect is not OLLAMA)


def _paths_of(dialect: Dialect) -> re.Pattern[str]:
    relayed = [route.partition(" ")[2] for route in dialect.stateless_routes]
    return re.compile("|".join([dialect.path, *relayed, *dialect.refused_paths]))


_AT_ROOT = [(_paths_of(dialect), dialect) for dialect in DIALECTS.values() if not dialect.base_path]


def dialect_at_root(path: str) -> Dialect | None:
    """Finds the dialect that has this path at a server's root, beside the /v1 of the others."""
    for paths, dialect in _AT_ROOT:
        if paths.fullmatch(path):
            return dialect
    return None


def dialect_at(path: str) -> Dialect | None:
    """Finds the dialect whose path this one ends in, whatever the base URL before it."""
    return next((dialect for dialect in DIALECTS.values() if path.endswith(dialect.path)), None)


def dialect_of_client(path: str, headers: HeaderList) -> Dialect:
    """Finds the dialect that a client speaks on any path: by the path, or else by a header that only one API needs."""
    is_assistants_api = "/threads/" in path  # The Assistants API has paths that end in /messages too.
    if not is_assistants_api and (found := dialect_at(path.rstrip("/").removesuffix(COUNT_SUFFIX))):
        return found
    sent = dict(headers)
    for dialect in DIALECTS.values():
        if any(name in sent for name, _ in dialect.required_headers):
            return dialect
    return dialect_at_root(path) or CHAT


def dialect_of_body(body: Json, upstream_api: str | None = None) -> Dialect:
    """Finds the dialect of a saved request, which has no path. `upstream_api` is that of its model's upstream."""
    possible = {dialect: body for dialect in _BY_PRECEDENCE if dialect.names.items in body}
    return _likeliest(possible, upstream_api) if possible else CHAT


def dialect_of_items(items: object, model: str | None = None, upstream_api: str | None = None) -> Dialect:
    """Finds the dialect of a saved list of messages, which has no request around it."""
    possible = {dialect: {dialect.names.items: items, "model": model} for dialect in _BY_PRECEDENCE}
    return _likeliest(possible, upstream_api)


def _likeliest(possible: dict[Dialect, Json], upstream_api: str | None) -> Dialect:
    """Picks the dialect of a saved request.

    It looks first for something that only one API has, and then for something that is usual in one. The upstream's API
    counts last, since an upstream may speak several.
    """
    for dialect, body in possible.items():
        if dialect.recognises(body):
            return dialect
    for dialect, body in possible.items():
        if dialect.resembles(body):
            return dialect
    for dialect in possible:
        if dialect.name == upstream_api:
            return dialect
    return CHAT if CHAT in possible else next(iter(possible))
