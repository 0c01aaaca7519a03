"""Trimming as a plain call, with no event loop, network or store. It takes what the caller holds, SDK objects too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import msgspec

from trimproxy.cache import Cache
from trimproxy.dialects import DIALECTS, Dialect, dialect_of_body, dialect_of_items, raw
from trimproxy.fitting.result import Result
from trimproxy.json_values import Json, encode
from trimproxy.library.policies import PolicySource, check_needs_no_store, policy_of
from trimproxy.offload import run_in_place
from trimproxy.pipeline import Pipeline, refuse_if_over_budget
from trimproxy.policy.schema import ModelPolicy, Summary
from trimproxy.refusal import Refusal
from trimproxy.upstream.call import Call
from trimproxy.upstream.headers import with_flags

Messages: TypeAlias = Iterable[object] | Mapping[str, object]

TRIMMER_BYTES = 8 << 10

_EXAMPLE = '{"role": "user", "content": "Hi"}'


class OverBudgetError(ValueError):
    """Under `over_budget="reject"`, what cannot be dropped exceeds the budget."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trimmed:
    """A request that was fitted, as plain dicts and lists. Changing them never changes what the caller gave."""

    messages: list[Any] = field(repr=False)  # This is the list inside `request`.
    request: dict[str, Any] = field(repr=False)
    headers: dict[str, str]  # The request needs these to be accepted, as an SDK's `extra_headers`.
    budget: int | None
    tokens_before: int
    tokens_after: int
    dropped: int
    shortened: int
    over_budget: int  # What cannot be dropped exceeds the budget by this many tokens.


class _NoSender:
    async def send(self, *_: object) -> NoReturn:
        raise RuntimeError("A plain trim calls no model.")


_pipeline = Pipeline(_NoSender())  # Its caches serve every trimmer and thread.


class Trimmer:
    """Trims under one policy: a file, a mapping of the same shape, or a model's keys as keywords.

    Keywords hold for every model in the policy, and `model` takes the place of each request's own.
    Threads may share a trimmer.
    """

    def __init__(self, policy: PolicySource = None, *, model: str | None = None, **keys: Any) -> None:
        self._policy, self._model = policy_of(policy, keys), _checked_model(model)
        if not self._policy.models:
            _check_needs_no_io(self._policy.defaults)

    def trim(self, messages: Messages, *, model: str | None = None, api: str | None = None) -> Trimmed:
        """Fits a list of messages, or a whole request, into the budget. `api` is recognised unless it is given."""
        model = _checked_model(model) or self._model
        dialect, request = _plain_request(messages, api, model)
        if model:
            request["model"] = model
        try:
            call, result = run_in_place(self._fit(dialect, encode(request)))
        except Refusal as refusal:
            kind = OverBudgetError if refusal.code == "context_length_exceeded" else ValueError
            raise kind(refusal.message) from None
        if call.route.alias:
            request["model"] = call.route.model
        if result.body:
            request = raw.value(result.body)
        return _trimmed(dialect, request, result)

    async def _fit(self, dialect: Dialect, body: bytes) -> tuple[Call, Result]:
        call, prompt = await _pipeline.read(self._policy, dialect, body)
        rules = call.route.rules
        _check_needs_no_io(rules)
        result = await _pipeline.fit(call, prompt)
        # The server learns such a window from the first overflow. Here, nothing would ever be trimmed.
        if rules.budget == "auto" and result.budget.tokens is None and not rules.max_turns:
            cause = f"The window of {call.route.model!r} is not known" if call.route.model else "No `model` is named"
            raise ValueError(f'{cause}, so give a `budget`, such as "8k". With "none", tokens are only counted.')
        refuse_if_over_budget(call, result)
        return call, result


_trimmers: Cache[str, Trimmer] = Cache(256 * TRIMMER_BYTES)


def trim(
    messages: Messages,
    *,
    budget: int | str = "auto",
    model: str | None = None,
    api: str | None = None,
    **keys: Any,
) -> Trimmed:
    """Fits a list of messages, or a whole request of any API, into a budget of tokens.

        trimproxy.trim(history, budget="8k", model="gpt-5.5").messages

    Messages may be dicts or an SDK's objects. Other keywords are a model's keys in a policy.
    """
    if "policy" in keys:
        raise TypeError("`trim` takes no `policy`. Use Trimmer(policy).trim(messages), which reads it once.")
    keys["budget"] = budget
    name = repr(keys)  # Checking the keys takes longer than a trim, so it is done once.
    if (trimmer := _trimmers.get(name)) is None:
        trimmer = Trimmer(**keys)
        _trimmers.put(name, trimmer, TRIMMER_BYTES + len(name))
    return trimmer.trim(messages, model=model, api=api)


def _checked_model(model: object) -> str | None:
    if not isinstance(model, str | None):
        raise TypeError(f'`model` must be a name, such as "gpt-5.5", not {type(model).__name__}.')
    return model


def _check_needs_no_io(rules: ModelPolicy) -> None:
    check_needs_no_store(rules)
    if isinstance(rules.summary, Summary):
        raise ValueError(
            '`summary` asks for a model, and a plain trim calls none. Pass summary="extract", or use `Transport`.'
        )


def _trimmed(dialect: Dialect, request: Json, result: Result) -> Trimmed:
    items = request[dialect.names.items]
    return Trimmed(
        messages=[{"role": "user", "content": items}] if isinstance(items, str) else items,
        request=request,
        headers={name.decode(): value.decode() for name, value in with_flags([], result.flags)},
        budget=result.budget.tokens,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        dropped=result.dropped,
        shortened=result.shortened,
        over_budget=result.over_budget,
    )


def _plain_request(given: object, api: str | None, model: str | None) -> tuple[Dialect, Json]:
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
