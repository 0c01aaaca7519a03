"""Stable facts about a user: what may be stored, and how it is shown to a model.

A user's facts are a JSON object. The standard `json` reads and writes it, because msgspec refuses lone surrogates.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from trimproxy import json_values
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.quoting import tagged
from trimproxy.json_values import Json
from trimproxy.refusal import Refusal
from trimproxy.store import facts as rows
from trimproxy.store.database import Store
from trimproxy.upstream.call import Call

MAX_USER_CHARACTERS = 1024
MAX_DOCUMENT_BYTES = 16 << 10
MAX_DEPTH = 8
WRITE_SECONDS = 10

# Whatever could start a line, and the lone surrogates for which a provider would refuse each of the user's requests.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Facts:
    """Users' facts, for the server.

    Each read goes to the store, so it sees what any worker has written. Any method may raise StoreDown.
    """

    source: Source = "facts"

    def __init__(self, store: Store) -> None:
        self._store = store
        self._querying = asyncio.Lock()
        # These are the keys that the next query will read, and the task that will give their documents.
        self._next_query: tuple[set[bytes], asyncio.Task[dict[bytes, bytes]]] | None = None

    async def blocks(self, call: Call) -> Sequence[Block]:
        text = await self.text(call.caller.tenant, call.user) if call.user else None
        return [Block("facts", text, "system")] if text else []

    async def text(self, tenant: str, user: str) -> str | None:
        """Returns the user's facts as the model is shown them."""
        document = await self.document(tenant, user)
        lines = [_line(name, value) for name, value in sorted(decode(document).items())]
        return tagged("facts", "\n".join(lines)) if lines else None

    async def document(self, tenant: str, user: str) -> bytes | None:
        """Returns the user's facts as JSON.

        Reads that arrive during a query share the next query. They never share the one under way, which may have begun
        before a write that they must see.
        """
        if len(user) > MAX_USER_CHARACTERS:
            return None
        if self._next_query or self._querying.locked():
            self._store.health.refuse_if_down()  # One request is enough to wait and see whether the store is back.
        if self._next_query is None:
            keys: set[bytes] = set()
            self._next_query = keys, asyncio.create_task(self._query(keys))
        keys, query = self._next_query
        keys.add(key := rows.key_of(tenant, user))
        return (await asyncio.shield(query)).get(key)  # The query goes on for the others if this request is cancelled.

    async def put(self, tenant: str, user: str, facts: object) -> None:
        """Replaces the user's facts; an empty object deletes them. Raises Refusal."""
        document = encode(user, facts)
        rewrite = partial(rows.rewrite, tenant=tenant, users=[user], edit=lambda *_: document)
        await self._store.run(rewrite, write=True, timeout=WRITE_SECONDS)

    async def _query(self, keys: set[bytes]) -> dict[bytes, bytes]:
        async with self._querying:
            self._next_query = None
            return await self._store.run(partial(rows.read, keys=list(keys)))


def parse(data: bytes) -> object:
    """Reads JSON that a user wrote. Raises Refusal."""
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise _invalid(f"Facts must be JSON: {error.msg} (line {error.lineno}, column {error.colno}).") from None
    except UnicodeDecodeError as error:
        raise _invalid(f"Facts must be JSON in UTF-8, which byte {error.start} is not.") from None
    except (RecursionError, ValueError):
        raise _invalid("The JSON is nested too deeply, or holds a number with too many digits.") from None


def encode(user: str, facts: object) -> bytes | None:
    """Checks one user's facts and returns their document, or None if there are none. Raises Refusal."""
    if not 0 < len(user) <= MAX_USER_CHARACTERS:
        raise _invalid(f"A user's name must have 1 to {MAX_USER_CHARACTERS:,} characters.")
    if not isinstance(facts, dict):
        raise _invalid('A user\'s facts must be a JSON object, such as {"city": "Pokhara"}.')
    if not all(name.strip() for name in facts):
        raise _invalid("Every fact needs a name.")
    if _deeper_than(MAX_DEPTH, facts):
        raise _invalid(f"Facts may be nested {MAX_DEPTH} deep at most.")
    try:
        document = to_json(facts)
    except ValueError:
        raise _invalid("A fact is NaN or too large a number. Write it as a string.") from None
    if len(document) > MAX_DOCUMENT_BYTES:
        raise too_large()
    return document if facts else None


def decode(document: bytes | None) -> dict[str, Any]:
    return json.loads(document) if document else {}


def to_json(value: object, indent: int = 0) -> bytes:
    return json_values.encode(value, indent=indent, refuse_nan=True)


def too_large() -> Refusal:
    return Refusal(413, f"One user's facts may take {MAX_DOCUMENT_BYTES >> 10} KiB. Store fewer.", "facts_too_large")


def _line(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return _UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], f"{name}: {text}")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise _invalid(f"{name[:80]!r} appears twice in one object. Keep one of them.")
    return members


def _deeper_than(depth: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(depth - 1, item) for item in inner)


def _invalid(message: str) -> Refusal:
    return Refusal(400, message, "invalid_facts")


class Editor:
    """One tenant's facts, for the `facts` command. Every call blocks, and is one transaction."""

    def __init__(self, store: Store, tenant: str) -> None:
        self._store, self._tenant = store, tenant

    def of_user(self, user: str) -> Json:
        key = rows.key_of(self._tenant, user)
        return decode(self._store.run_sync(lambda connection: rows.read(connection, [key])).get(key))

    def of_everyone(self) -> dict[str, Json]:
        documents = self._store.run_sync(lambda connection: rows.read_tenant(connection, self._tenant))
        return {user: decode(document) for user, document in documents.items()}

    def merge(self, everyone: Mapping[str, Any], *, overwrite: bool) -> None:
        """Lays each user's given facts over those stored. Raises Refusal."""

        def merged(user: str, stored: Json) -> object:
            given = everyone[user]
            encode(user, given)  # This raises a Refusal if the facts are not valid.
            for name in () if overwrite else stored:
                if given.get(name, stored[name]) != stored[name]:
                    raise Refusal(409, f"{name!r} is stored with another value. Pass --overwrite to replace it.")
            return stored | given

        self._rewrite(everyone, merged)

    def delete(self, users: Collection[str], names: Collection[str] | None) -> int:
        """Deletes the named facts, or all with no names. Returns how many went. Raises Refusal."""
        deleted = 0

        def remaining(user: str, stored: Json) -> object:
            nonlocal deleted
            for name in names or ():
                if name not in stored:
                    raise Refusal(404, f"No fact is named {name!r}.")
            kept = {name: value for name, value in stored.items() if names and name not in names}
            deleted += len(stored) - len(kept)
            return kept

        self._rewrite(users, remaining)
        return deleted

    def _rewrite(self, users: Collection[str], change: Callable[[str, Json], object]) -> None:
        def edit(user: str, document: bytes | None) -> bytes | None:
            try:
                return encode(user, change(user, decode(document)))
            except Refusal as refusal:
                raise Refusal(refusal.status, f"User {user[:80]!r}: {refusal.message}") from None

        self._store.run_sync(lambda connection: rows.rewrite(connection, self._tenant, users, edit), write=True)
