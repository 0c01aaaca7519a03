"""Finds the models that a client may use: the policy's own names, and those of its upstreams' lists that it routes."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from trimproxy.cache import Cache
from trimproxy.dialects import DIALECTS, MODELS_PATH, Dialect
from trimproxy.json_values import Json, as_objects, as_string, parse, value_at
from trimproxy.policy.rules import Policy, Route, is_glob
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.own_calls import ask
from trimproxy.upstream.sender import Sender

WAIT_SECONDS = 2  # A slower upstream is left out. Its answer is still awaited, for the next request.
ASK_SECONDS = 30
FRESH_SECONDS, FAILED_SECONDS = 30, 5
CACHE_BYTES = 64 << 20
BYTES_ONCE_PARSED = 6  # One byte of JSON takes about this many as objects.
LARGEST_PAGE = "limit=1000"
_PAGING = ("limit", "after_id", "before_id")

log = logging.getLogger("trimproxy")

Entries = dict[str, Json]  # What an upstream says of each of its models, by name.


@dataclass
class _Listing:
    """One upstream's list. The last good one stands while a newer one is on its way."""

    entries: Entries | None = None
    due: float = 0
    wait_until: float = 0
    asking: asyncio.Task[None] | None = None


@dataclass
class Models:
    entries: Entries = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # These upstreams gave no list, so some models are left out.


class ModelLists:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._listings: Cache[tuple[object, ...], _Listing] = Cache(CACHE_BYTES)
        self._tasks: set[asyncio.Task[None]] = set()

    async def models(self, policy: Policy, caller: Caller, dialect: Dialect, query: str) -> Models:
        """Lists the policy's exact names, and then each upstream's models that a glob or the defaults route to it."""
        exact = [policy.route(name) for name in policy.models if not is_glob(name)]
        exact = [route for route in exact if policy.allows(caller.client, route.name)]
        open_ended = [rules for name, rules in policy.models.items() if is_glob(name)] + [policy.defaults]
        searched = list(dict.fromkeys(rules.upstream for rules in open_ended if rules.upstream and not rules.model))
        asked = list(dict.fromkeys([*searched, *(route.upstream_name for route in exact)]))

        # A caller's key and query go only where any other request of its that names no model would go.
        trusted, stranger = policy.route_without_model(dialect.name).upstream_name, Caller(caller.tenant, [])
        lists = await asyncio.gather(*[
            self._list(policy.route_to(name), *((caller, query) if name == trusted else (stranger, "")))
            for name in asked
        ])  # fmt: skip
        listed = {name: entries for name, entries in zip(asked, lists, strict=True) if entries is not None}

        models = Models(missing=[name for name in searched if name not in listed])
        for route in exact:
            models.entries[route.name] = listed.get(route.upstream_name, {}).get(route.model, {})
        for upstream in searched:
            for name, entry in listed.get(upstream, {}).items():
                if (routed := _as_routed(policy, name, upstream)) and policy.allows(caller.client, routed):
                    models.entries.setdefault(routed, entry)
        return models

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _list(self, route: Route, caller: Caller, query: str) -> Entries | None:
        url = _url(route, query)
        key = url, route.held_key, caller.tenant, bool(caller.headers)
        listing, now = self._listings.get(key) or _Listing(), time.monotonic()
        if listing.asking is None and now >= listing.due:
            listing.asking = asyncio.create_task(self._refresh(key, listing, route, caller, url))
            listing.wait_until = now + WAIT_SECONDS
            self._tasks.add(listing.asking)
            listing.asking.add_done_callback(self._tasks.discard)
            self._listings.put(key, listing, 1000 + len(url))
        if listing.asking:
            await asyncio.wait([listing.asking], timeout=max(0, listing.wait_until - now))
        return listing.entries

    async def _refresh(
        self, key: tuple[object, ...], listing: _Listing, route: Route, caller: Caller, url: str
    ) -> None:
        try:
            async with asyncio.timeout(ASK_SECONDS):
                status, body = await ask(self._sender, route, caller, DIALECTS[route.upstream.api], url, None)
        except TimeoutError:
            status, body = 504, b""
        entries = await asyncio.to_thread(_entries_in, body) if status == 200 else None
        listing.entries, listing.asking = entries, None
        listing.due = time.monotonic() + (FAILED_SECONDS if entries is None else FRESH_SECONDS)
        self._listings.put(key, listing, 1000 + len(url) + BYTES_ONCE_PARSED * len(body))
        if entries is None:
            log.info("The upstream %s gave no list of models (status %d).", route.upstream_name, status)


def _url(route: Route, query: str) -> str:
    """Asks for the whole list, whichever page the client wanted."""
    parameters = [part for part in query.split("&") if part and part.partition("=")[0] not in _PAGING]
    if DIALECTS[route.upstream.api].pages_model_list:
        parameters.append(LARGEST_PAGE)
    url = route.upstream.url + MODELS_PATH
    return f"{url}?{'&'.join(parameters)}" if parameters else url


def _entries_in(body: bytes) -> Entries | None:
    reply = parse(body)
    listed = reply if isinstance(reply, list) else value_at(reply, "data")  # Together's list has no envelope.
    if not isinstance(listed, list):
        return None
    return {name: entry for entry in as_objects(listed) if (name := as_string(entry.get("id")))}


def _as_routed(policy: Policy, name: str, upstream: str) -> str | None:
    """Returns the name under which a request reaches this model of the upstream's, if one can."""
    for spelling in dict.fromkeys([name, name.removeprefix("models/")]):  # Gemini lists a prefix that calls leave out.
        entry, rules = policy.entry_for(spelling)
        if rules.upstream == upstream and not rules.model and (is_glob(entry) or entry not in policy.models):
            return spelling
    return None
