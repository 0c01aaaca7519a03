"""Finds, reads and checks the policy."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from trimproxy.dialects import DIALECTS, dialect_at
from trimproxy.policy import document, hosts
from trimproxy.policy.admin import data_folder, key_from
from trimproxy.policy.checking import mapping_at, model_policy, section, suggestion
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import STUB, STUB_URL, Client, ModelPolicy, Settings, Summary, Upstream
from trimproxy.refusal import Refusal, SetupError

FILE_NAME = "policies.yaml"
SECTIONS = ("upstreams", "defaults", "models", "clients")
COMMAND_LINE = "--upstream"


@dataclass(frozen=True)
class Overrides:
    """What a command lays over the file."""

    upstream: str | None = None  # a URL or a name; for every model but the stub's
    budget: str | None = None  # likewise
    needs_keys: bool = True  # false for commands that call no upstream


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
        model_policy({"budget": overrides.budget}, "The command line")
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
    clients = {name: section(Client, value, f"clients.{name}") for name, value in given["clients"].items()}
    held, client_keys = _keys(upstreams, clients, overrides.needs_keys)
    policy = Policy(str(file), _settings(top, file), upstreams, defaults, models, held, client_keys)
    _check_summarisers(policy)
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
    if pasted := dialect_at(path):  # the URL of an endpoint was given in place of the base URL
        path = path.removesuffix(pasted.path)
    path = path or DIALECTS[api].base_path
    return replace(upstream, url=f"{url.scheme}://{url.netloc}{path}", api=api)


def _with_folder(rules: ModelPolicy, folder: Path) -> ModelPolicy:
    """Resolves a tokenizer's folder from the policy file's, so that it is found wherever the command is run."""
    kind, _, name = (rules.tokenizer or "").partition(":")
    if kind == "hf" and (found := folder / os.path.expanduser(name)).is_dir():
        return replace(rules, tokenizer=f"hf:{found.resolve()}")
    return rules


def _keys(
    upstreams: dict[str, Upstream], clients: dict[str, Client], needed: bool
) -> tuple[dict[str, str], dict[str, str]]:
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
    keys = {name: key_from(own.key_env, f"clients.{name}.key_env") if needed else name for name, own in clients.items()}
    if len(set(keys.values())) < len(keys):
        raise SetupError("clients: two of them have the same key. Give each its own.")
    return held, keys


def _settings(top: dict[str, Any], file: Path) -> Settings:
    for key in ("allowed_hosts", "cors_origins"):
        if isinstance(top.get(key), str):
            top[key] = [top[key]]
    settings = section(Settings, {key: value for key, value in top.items() if value is not None}, "")
    origins = tuple(origin.rstrip("/").lower() for origin in settings.cors_origins)
    for origin in origins:
        if not re.fullmatch(r"\*|[a-z][\w+.-]*://[^/\s*]+", origin):
            raise SetupError(f"cors_origins: {origin!r} must be a scheme and a host, such as https://chat.example.org.")
    if settings.allowed_hosts:
        settings = replace(settings, allowed_hosts=tuple(map(hosts.listed_name, settings.allowed_hosts)))
    store = settings.store or str(data_folder() / "trimproxy.sqlite")
    if "://" not in store:
        store = str((file.parent / os.path.expanduser(store)).absolute())
    return replace(settings, store=store, cors_origins=origins)


def _check_summarisers(policy: Policy) -> None:
    for name, rules in {"defaults": policy.defaults, **{f"models.{n}": r for n, r in policy.models.items()}}.items():
        if isinstance(rules.summary, Summary) and rules.summary.model:
            try:
                policy.route(rules.summary.model)
            except Refusal:
                advice = f"Add it under `models`. {suggestion(rules.summary.model, policy.models)}"
                raise SetupError(
                    f"{name}.summary.model: no upstream serves {rules.summary.model!r}. {advice}"
                ) from None
