"""Turns each mapping of a policy file into its type. An error names the key, the cause and the nearest valid name."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from trimproxy.counting.encodings import EMBEDDED
from trimproxy.dialects import DIALECTS
from trimproxy.policy.schema import (
    CaptureSettings,
    Client,
    ModelPolicy,
    Price,
    Section,
    SpendingCap,
    SpendingCaps,
    Summary,
)
from trimproxy.refusal import Refusal, SetupError

S = TypeVar("S", bound=Section)

TOKENIZERS = (*EMBEDDED, "chars4")
DEFAULT_RECALL = 0.25
# A budget is a whole number, which may have separators between thousands, or any number followed by k or m.
_TOKENS = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d+)|(\d+(?:\.\d+)?) ?([km])")
_FORMS = {
    "budget": "a number of tokens (8000, 8k or 8,000), `auto` or `none`",
    "tokens": "a number of tokens (500000, 500k or 20m)",
    "usd": "a number of dollars up to a million (20 or 0.5)",
    "summary": "`true`, `false`, `extract` or a mapping",
    "recall": "`true`, `false` or a share between 0 and 1",
    "step": "a share from 0 to 1",
    "over_budget": "`forward`, `shorten` or `reject`",
    "into": "`system` or `user`",
    "api": " or ".join(", ".join(f"`{name}`" for name in DIALECTS).rsplit(", ", 1)),
}


def suggestion(name: object, valid: Iterable[str]) -> str:
    valid = list(valid)
    close = get_close_matches(str(name).lower(), valid, 1, 0.6)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(valid)}."


def mapping_at(value: object, where: str) -> dict[str, Any]:
    """Checks that a value is a mapping, and copies it. A key with nothing after it reads as an empty one."""
    if not isinstance(value, dict | None):
        raise SetupError(
            f"{where}: expected `key: value` pairs. Check the indentation, and the space after each colon."
        )
    return dict(value or {})


def section(kind: type[S], value: object, where: str) -> S:
    """Converts a mapping to its type, key by key, so that an error can name the key."""
    fields, prefix = mapping_at(value, where), f"{where}." if where else ""
    known = {field.name: field for field in msgspec.structs.fields(kind)}
    converted = {}
    for key, given in fields.items():
        if key not in known:
            advice = "Put a space after the colon." if ":" in key else suggestion(key, known)
            raise SetupError(f"{prefix}{key}: unknown key. {advice}")
        if key in ("budget", "tokens"):
            given = tokens(given, where, key)
        elif key in ("pin", "models", "allowed_hosts", "cors_origins") and isinstance(given, str):
            given = [given]  # A list of one may be written without its brackets.
        try:
            converted[key] = (
                given if isinstance(given, Section) else msgspec.convert(given, known[key].type, strict=False)
            )
        except msgspec.ValidationError as error:
            raise _invalid(prefix, key, given, str(error).replace(" | null", "")) from None
    for name, field in known.items():
        if field.required and name not in fields:
            raise SetupError(f"{where}: `{name}` is missing.")
    return kind(**converted)


def model_policy(value: object, where: str) -> ModelPolicy:
    fields = mapping_at(value, where)
    if isinstance(recall := fields.get("recall"), bool):
        fields["recall"] = DEFAULT_RECALL if recall else 0.0
    if isinstance(summary := fields.get("summary"), bool):
        fields["summary"] = Summary() if summary else False
    elif isinstance(summary, dict):
        fields["summary"] = section(Summary, summary, f"{where}.summary")
    if fields.get("price") is not None:
        fields["price"] = section(Price, fields["price"], f"{where}.price")
    if fields.get("pin") in (None, ""):
        fields["pin"] = []
    rules = section(ModelPolicy, fields, where)

    tokenizer = rules.tokenizer
    if tokenizer and tokenizer not in TOKENIZERS and not re.fullmatch("(hf|tiktoken):.+", tokenizer):
        advice = suggestion(tokenizer, [*TOKENIZERS, "tiktoken:NAME", "hf:REPO_OR_FOLDER"])
        raise SetupError(f"{where}.tokenizer: {tokenizer!r} is unknown. {advice}")
    if rules.keep_turns and rules.keep_turns > (rules.max_turns or 0):
        raise SetupError(f"{where}.keep_turns: it needs a `max_turns` of at least {rules.keep_turns}.")
    for pin in rules.pin:
        try:
            re.compile(pin)
        except (re.error, OverflowError) as error:
            raise SetupError(f"{where}.pin: {pin!r} is not a regular expression: {error}.") from None
    return rules


def tokens(given: object, where: str, key: str = "budget") -> object:
    """Reads a budget as people write it. 8.000 is refused, because it would pass for 8 and may mean 8,000."""
    if isinstance(given, float) and given < 1000:
        raise _invalid(f"{where}.", key, f"{given:.3f}")
    if not isinstance(given, str):
        return given
    with suppress(ValueError):
        if written := _TOKENS.fullmatch(given := given.strip().lower()):
            if written[1]:
                return int(re.sub(r"\D", "", written[1]))
            return int(Decimal(written[2]) * (1000 if written[3] == "k" else 1_000_000))
    if re.fullmatch(r"\d+\.\d+", given):
        raise _invalid(f"{where}.", key, given)
    return given


def budget_option(text: str) -> int | str:
    """Reads a command's `--budget`. Raises SetupError."""
    return model_policy({"budget": text}, "The command line").budget


def asked_budget(header: str) -> int | None:
    """Reads `x-trim-budget`, which may also be `auto` or `none` and then lowers nothing. Raises a Refusal."""
    with suppress(SetupError):
        budget = tokens(header, "")
        if budget in ("auto", "none"):
            return None
        if isinstance(budget, int) and budget > 0:
            return budget
    message = f"x-trim-budget: {header[:60]!a} is not valid. Use a number of tokens (8000, 8k or 8,000)."
    raise Refusal(400, message, "invalid_budget")


def _invalid(prefix: str, key: str, given: object, cause: str = "") -> SetupError:
    shown = "it" if key.endswith("_env") or key in ("url", "store") else _shown(given)
    advice = f"Use {_FORMS[key]}" if key in _FORMS else cause
    return SetupError(f"{prefix}{key}: {shown} is not valid. {advice}.")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):  # With YAML's aliases, these can be too large to print.
        return "a mapping" if isinstance(value, dict) else "this list"
    return "an empty value" if value is None else f"`{str(value)[:60]}`"


def client(value: object, where: str, usual_cap: SpendingCap | None) -> Client:
    """Reads one client. Each limit in its own `cap` takes the place of the same limit in `usual_cap`."""
    fields = mapping_at(value, where)
    if tokens(fields.get("budget"), where) in ("auto", "none"):
        del fields["budget"]  # Neither lowers a model's budget.
    if cap := _cap(fields.pop("cap", None), f"{where}.cap"):
        given = {name: limit for name, limit in asdict(cap).items() if limit is not None}
        fields["cap"] = replace(usual_cap or cap, **given)
    own = section(Client, fields, where)
    if (own.key_env is None) == (own.key_file is None):
        raise SetupError(f"{where}: give it either `key_env` or `key_file`.")
    return own


def spending_caps(value: object) -> SpendingCaps | None:
    fields = mapping_at(value, "caps")
    if fields.keys() & set(SpendingCap.__struct_fields__):
        raise SetupError("caps: say whom a cap is for, as in {user: {usd: 2}, client: {usd: 50}}.")
    for whom in fields.keys() & set(SpendingCaps.__struct_fields__):
        fields[whom] = _cap(fields[whom], f"caps.{whom}")
    caps = section(SpendingCaps, fields, "caps")
    return caps if caps.user or caps.client else None


def capture_settings(value: object) -> CaptureSettings | None:
    if value is None or value is False:
        return None
    if not isinstance(value, str | dict):
        raise SetupError("capture: name a folder, as in `capture: captured`.")
    return section(CaptureSettings, {"folder": value} if isinstance(value, str) else value, "capture")


def _cap(value: object, where: str) -> SpendingCap | None:
    if not isinstance(value, dict | None):
        raise SetupError(f"{where}: give its unit, as in {{usd: 20}} or {{tokens: 5m}}.")
    fields = mapping_at(value, where)
    if isinstance(usd := fields.get("usd"), str):
        fields["usd"] = usd.removeprefix("$")
    cap = section(SpendingCap, fields, where)
    return None if cap.usd is None and cap.tokens is None else cap
