"""Turns the library's arguments into a policy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import yaml

from trimproxy.policy.checking import suggestion
from trimproxy.policy.loading import Overrides, from_bytes, load, with_rules
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import STUB, ModelPolicy
from trimproxy.refusal import SetupError

PolicySource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None

MODEL_KEYS = [key for key in ModelPolicy.__struct_fields__ if key != "upstream"]
# The caller says where a request goes, and with which key. So one stand-in takes the place of every upstream.
_WITHOUT_UPSTREAMS = Overrides(upstream=STUB, needs_keys=False)


def policy_of(source: PolicySource, keywords: Mapping[str, Any]) -> Policy:
    """Reads a policy from a file or a mapping, and lays a model's keys over each of its entries.

    Raises TypeError for an unknown keyword, and ValueError for a bad value or file.
    """
    for keyword in keywords:
        if keyword not in MODEL_KEYS:
            raise TypeError(f"Unknown argument `{keyword}`. {suggestion(keyword, MODEL_KEYS)}")
    try:
        return with_rules(_read(source), {key: _plain(value, key) for key, value in keywords.items()})
    except SetupError as error:
        raise ValueError(str(error).removeprefix("settings.")) from None


def check_needs_no_store(rules: ModelPolicy) -> None:
    if rules.facts:
        raise ValueError("`facts` are kept in the server's store, and the library has none. Pass facts=False.")


def _read(source: PolicySource) -> Policy:
    if isinstance(source, str | os.PathLike):
        return load(Path(source).expanduser(), _WITHOUT_UPSTREAMS)
    if not isinstance(source, Mapping | None):
        raise TypeError(f"`policy` must be a file's path or a mapping, not {type(source).__name__}.")
    top = _plain(dict(source or {}), "policy")
    if top.keys() & MODEL_KEYS:  # These are one model's keys, so they hold for all.
        top = {"defaults": top}
    return from_bytes(yaml.safe_dump(top, sort_keys=False).encode(), Path("policy"), _WITHOUT_UPSTREAMS)


def _plain(value: object, name: str) -> Any:
    """Returns a value as a file would give it."""
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        raise TypeError(f"`{name}` may hold only strings, numbers, booleans, lists and dicts.") from None
