"""One tenant's facts, for commands. Every call blocks, and is one transaction."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from trimproxy.memory.facts import decode, encode
from trimproxy.refusal import Refusal
from trimproxy.store import facts as rows
from trimproxy.store.database import Store

UserFacts = dict[str, Any]


class Editor:
    def __init__(self, store: Store, tenant: str) -> None:
        self._store, self._tenant = store, tenant

    def of_user(self, user: str) -> UserFacts:
        key = rows.key_of(self._tenant, user)
        return decode(self._store.run_sync(lambda connection: rows.read(connection, [key])).get(key))

    def of_everyone(self) -> dict[str, UserFacts]:
        documents = self._store.run_sync(lambda connection: rows.read_tenant(connection, self._tenant))
        return {user: decode(document) for user, document in documents.items()}

    def merge(self, everyone: Mapping[str, Any], *, overwrite: bool) -> None:
        """Lays each user's given facts over those stored. Raises Refusal."""

        def merged(user: str, stored: UserFacts) -> object:
            given = everyone[user]
            encode(user, given)  # checks it
            for name in () if overwrite else stored:
                if given.get(name, stored[name]) != stored[name]:
                    raise Refusal(409, f"{name!r} is stored with another value. Pass --overwrite to replace it.")
            return stored | given

        self._rewrite(everyone, merged)

    def delete(self, users: Collection[str], names: Collection[str] | None) -> int:
        """Deletes the named facts, or all with no names. Returns how many went. Raises Refusal."""
        deleted = 0

        def remaining(user: str, stored: UserFacts) -> object:
            nonlocal deleted
            for name in names or ():
                if name not in stored:
                    raise Refusal(404, f"No fact is named {name!r}.")
            kept = {name: value for name, value in stored.items() if names and name not in names}
            deleted += len(stored) - len(kept)
            return kept

        self._rewrite(users, remaining)
        return deleted

    def _rewrite(self, users: Collection[str], change: Callable[[str, UserFacts], object]) -> None:
        def edit(user: str, document: bytes | None) -> bytes | None:
            try:
                return encode(user, change(user, decode(document)))
            except Refusal as refusal:
                raise Refusal(refusal.status, f"User {user[:80]!r}: {refusal.message}") from None

        self._store.run_sync(lambda connection: rows.rewrite(connection, self._tenant, users, edit), write=True)
