"""The list of models that a client may use: the policy's own names, and those of its upstreams' lists that it routes.

The answer has the shape of the client's API. It keeps what an upstream said of a model, and fills in the rest.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import quote

from trimproxy.cache import Cache
from trimproxy.dialects import DIALECTS, MODELS_PATH, Dialect, raw
from trimproxy.dialects.ollama import OLLAMA
from trimproxy.json_values import Json, as_object, as_objects, as_string, encode, parse, value_at
from trimproxy.offload import LookUp, RunningLookUps
from trimproxy.policy.rules import Policy, Route, is_glob
from trimproxy.policy.schema import Upstream
from trimproxy.server.connection import Connection
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.own_calls import ask
from trimproxy.upstream.sender import Sender
from trimproxy.upstream.target import Target

WAIT_SECONDS = 2  # A slower upstream is left out. Its answer is still awaited, for the next request.
ASK_SECONDS = 30
FRESH_SECONDS, FAILED_SECONDS = 30, 5
CACHE_BYTES = 64 << 20
UPKEEP_BYTES = 1000
BYTES_ONCE_PARSED = 6  # One byte of JSON takes about this many as objects.
TAGS_PATH = "/api/tags"  # This is the list in Ollama's own API.
LARGEST_PAGE = "limit=1000"
_PAGING = ("limit", "after_id", "before_id")

log = logging.getLogger("trimproxy")

Entries = dict[str, Json]  # What an upstream says of each of its models, by name.

UNKNOWN_DATE = "1970-01-01T00:00:00Z"
CATALOGUE_PARAMETER = "client_version="  # With this, Codex asks its own backend for prompts and settings, not a list.


@dataclass
class _Listing(LookUp):
    """One upstream's list. The last good one stands while a newer one is on its way."""

    entries: Entries | None = None


class ModelLists:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._listings: Cache[Hashable, _Listing] = Cache(CACHE_BYTES)
        self._running = RunningLookUps()

    async def models(self, policy: Policy, caller: Caller, dialect: Dialect, query: str) -> tuple[Entries, list[str]]:
        """Lists the policy's exact names, and then each upstream's models that a glob or the defaults route to it.

        It also names the upstreams that gave no list, whose models are left out.
        """
        # The caller's key and query go only to the upstream that gets its other requests with no model. Every other
        # upstream is asked without them.
        trusted, stranger = policy.route_without_model(dialect.name).upstream_name, Caller(caller.tenant, [])
        usable = {
            name for name, upstream in policy.upstreams.items() if name == trusted or _may_speak(upstream, dialect)
        }

        exact = [
            policy.route(name) for name in policy.models if not is_glob(name) and policy.allows(caller.client, name)
        ]
        exact = [route for route in exact if route.upstream_name in usable]
        open_ended = [rules for name, rules in policy.models.items() if is_glob(name)] + [policy.defaults]
        searched = list(dict.fromkeys(rules.upstream for rules in open_ended if rules.upstream and not rules.model))
        searched = [name for name in searched if name in usable]
        asked = list(dict.fromkeys([*searched, *(route.upstream_name for route in exact)]))

        async def list_of(upstream: str) -> Entries | None:
            route, is_trusted = policy.route_to(upstream), upstream == trusted
            asks_for_tags = dialect is OLLAMA and (is_trusted or route.upstream.api == OLLAMA.name)
            paths = (TAGS_PATH, MODELS_PATH) if asks_for_tags else (MODELS_PATH,)
            urls = tuple([_url(route, path, query if is_trusted else "") for path in paths])
            return await self._list(route, caller if is_trusted else stranger, urls)

        lists = await asyncio.gather(*map(list_of, asked))
        listed = {name: entries for name, entries in zip(asked, lists, strict=True) if entries is not None}

        models: Entries = {}
        for route in exact:
            known = listed.get(route.upstream_name, {})
            models[route.name] = known.get(route.model) or known.get(f"{route.model}:latest", {})
        for upstream in searched:
            for name, entry in listed.get(upstream, {}).items():
                if (routed := _as_routed(policy, name, upstream)) and policy.allows(caller.client, routed):
                    models.setdefault(routed, entry)
        return models, [name for name in searched if name not in listed]

    async def close(self) -> None:
        await self._running.cancel()

    async def _list(self, route: Route, caller: Caller, urls: tuple[str, ...]) -> Entries | None:
        """Returns the list at the first of these URLs that has one."""
        key = urls, route.held_key, caller.tenant, bool(caller.headers)
        listing, now = self._listings.get(key) or _Listing(), time.monotonic()

        def keep(json_bytes: int) -> None:
            self._listings.put(key, listing, UPKEEP_BYTES + len(str(key)) + BYTES_ONCE_PARSED * json_bytes)

        async def refresh() -> None:
            listing.entries, json_bytes = await self._ask(route, caller, urls)
            listing.due = time.monotonic() + (FAILED_SECONDS if listing.entries is None else FRESH_SECONDS)
            keep(json_bytes)

        if now >= listing.due and not listing.is_running:
            self._running.start(listing, refresh(), now + WAIT_SECONDS)
            keep(0)
        await listing.wait(now)
        return listing.entries

    async def _ask(self, route: Route, caller: Caller, urls: tuple[str, ...]) -> tuple[Entries | None, int]:
        """Returns the list, if there is one, and the size of its JSON."""
        status = 504
        with suppress(TimeoutError):
            async with asyncio.timeout(ASK_SECONDS):
                for url in urls:
                    status, body = await ask(self._sender, route, caller, DIALECTS[route.upstream.api], url, None)
                    if status == 200 and (entries := await asyncio.to_thread(_entries_in, body)) is not None:
                        return entries, len(body)
        log.info("The upstream %s gave no list of models (status %d).", route.upstream_name, status)
        return None, 0


def _may_speak(upstream: Upstream, dialect: Dialect) -> bool:
    """Says whether an upstream may have this API.

    Hosted providers lack Ollama's, and an upstream with HTTPS is taken to be hosted unless its `api` says otherwise.
    """
    return dialect is not OLLAMA or upstream.api == OLLAMA.name or not upstream.url.startswith("https:")


def _url(route: Route, path: str, query: str) -> str:
    """Asks for the whole list, whichever page the client wanted."""
    parameters = [part for part in query.split("&") if part and part.partition("=")[0] not in _PAGING]
    if DIALECTS[route.upstream.api].pages_model_list:
        parameters.append(LARGEST_PAGE)
    return Target(path, "&".join(parameters)).url(route)


def _entries_in(body: bytes) -> Entries | None:
    reply = parse(body)
    # These are the shapes of OpenAI and Anthropic, of Ollama, and of Together.
    for listed, name_field in ((value_at(reply, "data"), "id"), (value_at(reply, "models"), "name"), (reply, "id")):
        if isinstance(listed, list):
            return {name: entry for entry in as_objects(listed) if (name := as_string(entry.get(name_field)))}
    return {} if as_object(reply).get("object") == "list" else None  # Ollama's `data` is null while it has no model.


def _as_routed(policy: Policy, name: str, upstream: str) -> str | None:
    """Returns the name under which a request reaches this model of the upstream's, if one can."""
    for spelling in dict.fromkeys([name, name.removeprefix("models/")]):  # Gemini lists a prefix that calls leave out.
        entry, rules = policy.entry_for(spelling)
        if rules.upstream == upstream and not rules.model and (is_glob(entry) or entry not in policy.models):
            return spelling
    return None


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
    models, missing = await lists.models(policy, caller, dialect, target.query)
    body = encode(_BY_VENDOR.get(dialect.vendor, _openai)(models))
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if missing:
        headers.append((b"x-trim-missing", ", ".join(map(quote, missing)).encode()))
    await connection.answer(200, headers, body)


def _openai(models: Entries) -> Json:
    filled = {"object": "model", "created": 0, "owned_by": "trimproxy"}
    return {"object": "list", "data": [filled | entry | {"id": name} for name, entry in models.items()]}


def _anthropic(models: Entries) -> Json:
    data = []
    for name, entry in models.items():
        # An alias shows its own name. Otherwise a client's menu would have several models that look the same.
        shown = entry.get("display_name", name) if entry.get("id") == name else name
        data.append({"created_at": UNKNOWN_DATE} | entry | {"type": "model", "id": name, "display_name": shown})
    first, last = next(iter(models), None), next(reversed(list(models)), None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _ollama(models: Entries) -> Json:
    tags = []
    for name, entry in models.items():
        # Ollama's command line cuts a digest to twelve characters, and fails on a shorter one.
        digest = sha256(encode(name)).hexdigest()
        filled = {"modified_at": UNKNOWN_DATE, "size": 0, "digest": digest, "details": {}}
        tags.append(filled | (entry if entry.get("digest") else {}) | {"name": name, "model": name})
    return {"models": tags}


_BY_VENDOR: dict[str, Callable[[Entries], Json]] = {"anthropic": _anthropic, "ollama": _ollama}
