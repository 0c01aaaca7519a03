"""The model list, in the shape of the client's API. It keeps what an upstream said of a model, and fills the rest."""

from collections.abc import Callable, Mapping
from hashlib import sha256
from urllib.parse import quote

from trimproxy.dialects import MODELS_PATH, Dialect, raw
from trimproxy.json_values import Json, as_object, as_string, encode, parse
from trimproxy.policy.rules import Policy
from trimproxy.server.connection import Connection
from trimproxy.server.model_lists import TAGS_PATH, ModelLists
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

UNKNOWN_DATE = "1970-01-01T00:00:00Z"
CATALOGUE_PARAMETER = "client_version="  # With this, Codex asks its own backend for prompts and settings, not a list.


def asks_for_list(method: str, target: Target) -> bool:
    return method == "GET" and target.path in (MODELS_PATH, TAGS_PATH) and CATALOGUE_PARAMETER not in target.query


def asks_for_catalogue(method: str, target: Target) -> bool:
    return method == "GET" and target.path in (MODELS_PATH, TAGS_PATH) and CATALOGUE_PARAMETER in target.query


def only_allowed(catalogue: bytes, allows: Callable[[str], bool]) -> bytes:
    """Takes the other models out of an upstream's own answer, which is Codex's catalogue or else its usual list."""

    def filtered(entries: bytes) -> bytes:
        return raw.array([entry for entry in raw.elements(entries) if allows(_name_in(as_object(parse(entry))))])

    if catalogue.startswith(b"["):
        return filtered(catalogue)
    members = raw.members(catalogue)
    lists = {name: filtered(members[name]) for name in ("models", "data") if members.get(name, b"").startswith(b"[")}
    return raw.with_members(catalogue, lists) if lists else catalogue


def _name_in(entry: Json) -> str:
    return as_string(entry.get("slug") or entry.get("id") or entry.get("name"))


async def answer_with_list(
    lists: ModelLists, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    models = await lists.models(policy, caller, dialect, target.query)
    body = encode(_BY_VENDOR.get(dialect.vendor, _openai)(models.entries))
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if models.missing:
        headers.append((b"x-trim-missing", ", ".join(map(quote, models.missing)).encode()))
    await connection.answer(200, headers, body)


def _openai(models: Mapping[str, Json]) -> Json:
    filled = {"object": "model", "created": 0, "owned_by": "trimproxy"}
    return {"object": "list", "data": [filled | entry | {"id": name} for name, entry in models.items()]}


def _anthropic(models: Mapping[str, Json]) -> Json:
    data = []
    for name, entry in models.items():
        # An alias shows its own name, or a picker would have several models that look the same.
        shown = entry.get("display_name", name) if entry.get("id") == name else name
        data.append({"created_at": UNKNOWN_DATE} | entry | {"type": "model", "id": name, "display_name": shown})
    first, last = next(iter(models), None), next(reversed(list(models)), None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _ollama(models: Mapping[str, Json]) -> Json:
    tags = []
    for name, entry in models.items():
        # Ollama's command line cuts a digest to twelve characters, and fails on a shorter one.
        digest = sha256(encode(name)).hexdigest()
        filled = {"modified_at": UNKNOWN_DATE, "size": 0, "digest": digest, "details": {}}
        tags.append(filled | (entry if entry.get("digest") else {}) | {"name": name, "model": name})
    return {"models": tags}


_BY_VENDOR: dict[str, Callable[[Mapping[str, Json]], Json]] = {"anthropic": _anthropic, "ollama": _ollama}
