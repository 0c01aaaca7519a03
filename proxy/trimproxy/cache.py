"""A cache that is bounded in bytes and cheap to read in bulk."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Two generations: when the young one is full the old one is forgotten, less what was read meanwhile.

    Threads may share it. A race can only lose an entry.
    """

    def __init__(self, max_bytes: int, usual_size: int = 0) -> None:
        self._usual_size = usual_size
        self._generation_bytes = max_bytes // 2
        self._young: dict[K, V] = {}
        self._old: dict[K, V] = {}
        self._young_sizes: dict[K, int] = {}
        self._old_sizes: dict[K, int] = {}
        self._used = 0

    def get(self, key: K) -> V | None:
        value = self._young.get(key)
        if value is None and (value := self._old.get(key)) is not None:
            self.put(key, value, self._old_sizes.get(key, self._usual_size))
        return value

    def recent(self, keys: Iterable[K]) -> list[V | None]:
        """Looks in the young generation only, with no Python call for each key. Ask `get` for what is missing."""
        return list(map(self._young.get, keys))

    def get_all(self, keys: Sequence[K]) -> list[V | None]:
        """For values that are never false."""
        values = self.recent(keys)
        if self._old and not all(values) and not self._old.keys().isdisjoint(keys):
            return [value or self.get(key) for key, value in zip(keys, values, strict=True)]
        return values

    def put(self, key: K, value: V, size: int) -> None:
        """`size` includes the key and the entry's own upkeep. A value too large for the cache is not kept."""
        if size <= self._generation_bytes:
            self._make_room(size, self._young_sizes.get(key, 0))
            self._young[key] = value
            self._young_sizes[key] = size

    def put_all(self, keys: Sequence[K], values: Iterable[V]) -> None:
        """Of the usual size, and far fewer than fill the cache."""
        self._make_room(self._usual_size * len(keys), 0)
        self._young.update(zip(keys, values, strict=True))

    def _make_room(self, size: int, replaced: int) -> None:
        self._used += size - replaced
        if self._used > self._generation_bytes:
            self._old, self._old_sizes = self._young, self._young_sizes
            self._young, self._young_sizes, self._used = {}, {}, size
