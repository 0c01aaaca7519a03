"""Trimming as a plain call: no event loop, no network and no store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from trimproxy.cache import Cache
from trimproxy.dialects import Dialect, raw
from trimproxy.fitting.result import Result
from trimproxy.json_values import Json, encode
from trimproxy.library.policies import PolicySource, check_needs_no_store, policy_of
from trimproxy.library.requests import plain_request
from trimproxy.offload import run_in_place
from trimproxy.pipeline import Pipeline, refuse_if_over_budget
from trimproxy.policy.schema import ModelPolicy, Summary
from trimproxy.refusal import Refusal
from trimproxy.upstream.call import Call
from trimproxy.upstream.headers import with_flags

Messages: TypeAlias = Iterable[object] | Mapping[str, object]

TRIMMER_BYTES = 8 << 10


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
        dialect, request = plain_request(messages, api, model)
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
