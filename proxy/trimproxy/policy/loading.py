"""Finds, reads and checks the policy, and lays over it the settings that a command or the playground tries out."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from trimproxy.dialects import DIALECTS, dialect_at
from trimproxy.policy import document, hosts
from trimproxy.policy.checking import (
    budget_option,
    capture_settings,
    client,
    mapping_at,
    model_policy,
    section,
    spending_caps,
    suggestion,
)
from trimproxy.policy.keys import DISABLED, data_folder, key_from, keys_of
from trimproxy.policy.rules import Policy, is_glob
from trimproxy.policy.schema import STUB, STUB_URL, Client, ModelPolicy, Settings, Summary, Upstream
from trimproxy.refusal import Refusal, SetupError

FILE_NAME = "policies.yaml"
SECTIONS = ("upstreams", "defaults", "models", "clients")
COMMAND_LINE = "--upstream"
COMMANDS_OWN = "(the command's own)"  # `trimproxy run` fills this upstream in for each request.


@dataclass(frozen=True)
class Overrides:
    """What a command lays over the file."""

    upstream: str | None = None  # It is a URL or a name, and holds for every model that is not on the stub.
    budget: str | None = None  # It too holds for every model that is not on the stub.
    needs_keys: bool = True  # A command that calls no upstream needs none.
    has_commands_own_upstream: bool = False  # That upstream serves every model to which the file gives none.


def shipped_file() -> Path:
    packaged = Path(__file__).with_name("shipped.yaml")
    return packaged if packaged.exists() else Path(__file__).parents[3] / FILE_NAME


def find(config: Path | None) -> Path:
    here = (Path(name) for name in (FILE_NAME, "policies.yml"))
    return config or next(filter(Path.exists, here), None) or shipped_file()


def read(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(document.MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}. `trimproxy init` writes a policy file.") from None


def load(config: Path | None, overrides: Overrides | None = None) -> Policy:
    file = find(config)
    return from_bytes(read(file), file, overrides)


def from_bytes(data: bytes, file: Path, overrides: Overrides | None = None) -> Policy:
    top = document.parse(data, str(file))
    overrides = overrides or Overrides()
    if overrides.budget is not None:
        budget_option(overrides.budget)
    try:
        return _build(mapping_at(top, "the top level"), file, overrides)
    except SetupError as error:
        raise SetupError(f"{file}: {error}") from None


def _build(top: dict[str, Any], file: Path, overrides: Overrides) -> Policy:
    for key in top.keys() - {*SECTIONS, *Settings.__struct_fields__}:
        raise SetupError(f"{key}: unknown key. {suggestion(key, [*SECTIONS, *Settings.__struct_fields__])}")
    given = {name: mapping_at(top.pop(name, None), name) for name in SECTIONS}
    upstreams = {name: _upstream(value, f"upstreams.{name}") for name, value in given["upstreams"].items()}
    upstreams.setdefault(STUB, Upstream(STUB_URL))
    if overrides.has_commands_own_upstream and not given["defaults"].get("upstream"):
        given["defaults"]["upstream"], upstreams[COMMANDS_OWN] = COMMANDS_OWN, Upstream(STUB_URL)
    forced: dict[str, Any] = {} if overrides.budget is None else {"budget": overrides.budget}
    if overrides.upstream:
        forced["upstream"] = overrides.upstream if overrides.upstream in upstreams else COMMAND_LINE
        if forced["upstream"] == COMMAND_LINE:
            upstreams[COMMAND_LINE] = _upstream(overrides.upstream, COMMAND_LINE)

    def rules_at(value: object, where: str) -> ModelPolicy:
        fields = given["defaults"] | mapping_at(value, where)
        is_lab = where != "defaults" and fields.get("upstream") == STUB
        rules = model_policy(fields | ({} if is_lab else forced), where)
        if rules.upstream is None and where != "defaults":
            raise SetupError(f"{where}: it has no `upstream`, and nor has `defaults`. {suggestion('', upstreams)}")
        if rules.upstream is not None and rules.upstream not in upstreams:
            advice = suggestion(rules.upstream, upstreams)
            raise SetupError(f"{where}.upstream: {rules.upstream!r} is not under `upstreams`. {advice}")
        return _with_folder(rules, file.parent)

    defaults = rules_at({}, "defaults")
    models = {name: rules_at(value, f"models.{name}") for name, value in given["models"].items()}
    if not models and defaults.upstream is None:
        raise SetupError("it routes no model. Add one under `models`, or set `defaults.upstream`.")
    if len(folded := [name.casefold() for name in models]) > len(set(folded)):
        raise SetupError(f"models.{max(folded, key=folded.count)}: it is given twice, as letter case is ignored.")
    settings = _settings(top, file)
    clients = {name: _client(value, f"clients.{name}", settings, file) for name, value in given["clients"].items()}
    held = _held_keys(upstreams, clients, overrides.needs_keys)
    keys = keys_of(clients)[0] if overrides.needs_keys else dict.fromkeys(clients, DISABLED)
    policy = Policy(str(file), settings, upstreams, defaults, models, held, keys, clients)
    _check_named_models(policy)
    _check_caps_bind(policy)
    return policy


def _upstream(value: object, where: str) -> Upstream:
    fields = {"url": value} if isinstance(value, str) else mapping_at(value, where)
    upstream = section(Upstream, fields, where)
    try:
        url = urlsplit(upstream.url.strip())
        is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch(r"[!-~]+", upstream.url.strip()):
        raise SetupError(f"{where}: the URL must look like https://api.openai.com/v1 or http://127.0.0.1:8080/v1.")
    if url.query or url.fragment or "@" in url.netloc:
        raise SetupError(f"{where}: a base URL has no query or password. For a key, use `api_key_env`.")
    api = upstream.api
    if "api" not in fields:
        api = next((dialect.name for dialect in DIALECTS.values() if url.hostname in dialect.hosts), api)
    path = url.path.rstrip("/")
    if pasted := dialect_at(path):  # The URL of an endpoint was given in place of the base URL.
        path = path.removesuffix(pasted.path)
    path = path or DIALECTS[api].base_path
    return replace(upstream, url=f"{url.scheme}://{url.netloc}{path}", api=api)


def _with_folder(rules: ModelPolicy, folder: Path) -> ModelPolicy:
    """Resolves a tokenizer's folder from the policy file's, so that it is found wherever the command is run."""
    kind, _, name = (rules.tokenizer or "").partition(":")
    if kind == "hf" and (found := folder / os.path.expanduser(name)).is_dir():
        return replace(rules, tokenizer=f"hf:{found.resolve()}")
    return rules


def _client(value: object, where: str, settings: Settings, file: Path) -> Client:
    own = client(value, where, settings.caps.client if settings.caps else None)
    return replace(own, key_file=_beside(file, own.key_file)) if own.key_file else own


def _beside(file: Path, path: str) -> str:
    """Resolves a path from the policy file's folder."""
    return str((file.parent / os.path.expanduser(path)).absolute())


def _held_keys(upstreams: dict[str, Upstream], clients: dict[str, Client], needed: bool) -> dict[str, str]:
    held = {}
    for name, upstream in upstreams.items():
        if upstream.api_key_env is None:
            continue
        if not (clients or upstream.open):
            raise SetupError(
                f"upstreams.{name}: anyone who can reach the proxy could spend the key in `api_key_env`. "
                "List who may under `clients`, or set `open: true` beside it."
            )
        held[name] = key_from(upstream.api_key_env, f"upstreams.{name}.api_key_env") if needed else ""
    return held


def _settings(top: dict[str, Any], file: Path) -> Settings:
    top["caps"] = spending_caps(top.get("caps"))
    if capture := capture_settings(top.pop("capture", None)):
        top["capture"] = replace(capture, folder=_beside(file, capture.folder))
    settings = section(Settings, {key: value for key, value in top.items() if value is not None}, "")
    origins = tuple(origin.rstrip("/").lower() for origin in settings.cors_origins)
    for origin in origins:
        if not re.fullmatch(r"\*|[a-z][\w+.-]*://[^/\s*]+", origin):
            raise SetupError(f"cors_origins: {origin!r} must be a scheme and a host, such as https://chat.example.org.")
    if settings.allowed_hosts:
        settings = replace(settings, allowed_hosts=tuple(map(hosts.listed_name, settings.allowed_hosts)))
    store = settings.store or str(data_folder() / "trimproxy.sqlite")
    if "://" not in store:
        store = _beside(file, store)
    return replace(settings, store=store, cors_origins=origins)


def _check_named_models(policy: Policy) -> None:
    """Checks that each summariser has a route, and so has each exact name under a client's `models`."""
    entries = {"defaults": policy.defaults, **{f"models.{name}": rules for name, rules in policy.models.items()}}
    named = [
        (f"{where}.summary.model", rules.summary.model)
        for where, rules in entries.items()
        if isinstance(rules.summary, Summary) and rules.summary.model
    ]
    for name, own in policy.clients.items():
        named += [(f"clients.{name}.models", model) for model in own.models or () if not is_glob(model)]
    for where, model in named:
        try:
            policy.route(model)
        except Refusal:
            advice = f"Add it under `models`. {suggestion(model, policy.models)}"
            raise SetupError(f"{where}: no upstream serves {model!r}. {advice}") from None


def _check_caps_bind(policy: Policy) -> None:
    if policy.has_spending_caps and not policy.clients:
        for name in policy.held_keys:
            raise SetupError(
                f"caps: upstreams.{name} is `open`, so a caller could start afresh with each key that it makes up. "
                "List who may call under `clients`."
            )


def with_rules(policy: Policy, overrides: Mapping[str, Any]) -> Policy:
    """Returns the policy with these keys laid over every entry, and every model routed. Raises SetupError."""

    def laid_over(rules: ModelPolicy) -> ModelPolicy:
        fields = msgspec.to_builtins(rules) | {"upstream": rules.upstream or STUB}
        return model_policy(fields | {key: overrides[key] for key in overrides if key != "upstream"}, "settings")

    models = {name: laid_over(rules) for name, rules in policy.models.items()}
    return dataclasses.replace(policy, defaults=laid_over(policy.defaults), models=models)
