"""Reads the parts of a policy that share one proxy among people: clients, spending caps and `capture`."""

from msgspec.structs import asdict, replace

from trimproxy.policy.checking import mapping_at, section, tokens
from trimproxy.policy.schema import CaptureSettings, Client, SpendingCap, SpendingCaps
from trimproxy.refusal import SetupError


def client(value: object, where: str, usual_cap: SpendingCap | None) -> Client:
    """Each limit of the client's own cap takes the place of that limit in `usual_cap`."""
    fields = mapping_at(value, where)
    if "budget" in fields:
        budget = tokens(fields["budget"], where)
        fields["budget"] = None if budget in ("auto", "none") else budget  # Neither lowers a budget.
    if isinstance(fields.get("models"), str):
        fields["models"] = [fields["models"]]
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
    if "tokens" in fields:
        fields["tokens"] = tokens(fields["tokens"], where, "tokens")
    if isinstance(usd := fields.get("usd"), str):
        fields["usd"] = usd.removeprefix("$")
    cap = section(SpendingCap, fields, where)
    return None if cap.usd is None and cap.tokens is None else cap
