"""Turns what a caller holds, a history or a whole request, into plain dicts and lists."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from trimproxy.dialects import DIALECTS, Dialect, dialect_of_body, dialect_of_items
from trimproxy.json_values import Json

_EXAMPLE = '{"role": "user", "content": "Hi"}'


def plain_request(given: object, api: str | None, model: str | None) -> tuple[Dialect, Json]:
    """Returns the request's dialect, and a copy that shares only strings and numbers with what was given."""
    if api is not None and api not in DIALECTS:
        raise ValueError(f"`api` is {api!r}. Use one of: {', '.join(DIALECTS)}.")
    if isinstance(given, Mapping):
        request = {key: _copy(value, key) for key, value in given.items()}
        dialect = DIALECTS[api] if api else dialect_of_body(request)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes) and not hasattr(given, "model_dump"):
        items = _copy(list(given), "messages")
        dialect = DIALECTS[api] if api else dialect_of_items(items, model)
        request = {dialect.names.items: items}
    else:
        raise TypeError(f"`messages` must be a list of messages or a request as a dict, not {type(given).__name__}.")
    _check_history(request.get(dialect.names.items), dialect)
    return dialect, request


def _check_history(items: object, dialect: Dialect) -> None:
    """Stops what would be counted as next to nothing, and so be handed back untrimmed."""
    field = dialect.names.items
    if isinstance(items, str) and field != "messages":  # An input may be one bare text.
        return
    if not isinstance(items, list):
        raise TypeError(f"The request needs a list under `{field}`, such as [{_EXAMPLE}].")
    for at, item in enumerate(items):
        # An item that refers to a stored one may have only an id.
        if not (isinstance(item, dict) and ("role" in item or "type" in item or item.keys() == {"id"})):
            raise TypeError(f"`{field}[{at}]` is not a message, such as {_EXAMPLE}.")


def _copy(value: object, name: str) -> Any:
    if isinstance(value, tuple):
        value = list(value)
    try:
        return msgspec.to_builtins(value, enc_hook=_as_sent)
    except RecursionError:
        raise ValueError(f"`{name}` is nested too deeply, or holds itself.") from None
    except TypeError as error:
        if isinstance(value, list):  # Copying one item at a time finds the one to name.
            for at, item in enumerate(value):
                _copy(item, f"{name}[{at}]")
        raise TypeError(f"`{name}` cannot be sent as JSON: {error}") from None


def _as_sent(value: Any) -> object:
    """Returns an object that JSON lacks as the openai and anthropic SDKs would send it."""
    if isinstance(value, type):
        raise TypeError(f"it holds the class {value.__name__}. Give its JSON schema.")
    if hasattr(value, "lc_id"):
        raise TypeError("it is LangChain's. Pass the history through its `convert_to_openai_messages`.")
    if hasattr(value, "model_dump"):
        left_out = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=left_out, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Iterable) and iter(value) is not value:  # Reading an iterator would use up the caller's.
        return list(value)
    raise TypeError(f"it holds an object of type {type(value).__name__}.")
