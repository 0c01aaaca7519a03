"""A cache that is bounded in bytes and cheap to read in bulk."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Keeps entries in two generations, each of half the bytes.

    New entries go into the young generation, and so does an old entry that is read. When the young one is full, it
    becomes the old one, and what the old one held is forgotten.

    Threads may share a cache. At worst, a race loses an entry.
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

    def get_all(self, keys: Sequence[K]) -> list[V | None]:
        """Looks up many keys, usually with no Python call for each.

        It must not be used with values that can be false.
        """
        values = list(map(self._young.get, keys))
        if self._old and not all(values) and not self._old.keys().isdisjoint(keys):
            return [value or self.get(key) for key, value in zip(keys, values, strict=True)]
        return values

    def put(self, key: K, value: V, size: int) -> None:
        """Stores a value, unless it is too large for the cache.

        `size` is in bytes, and includes the key and the entry's own overhead.
        """
        if size <= self._generation_bytes:
            self._make_room(size, self._young_sizes.get(key, 0))
            self._young[key] = value
            self._young_sizes[key] = size

    def put_all(self, keys: Sequence[K], values: Iterable[V]) -> None:
        """Stores many values, each counted at `usual_size`. Together they must be far smaller than the cache."""
        self._make_room(self._usual_size * len(keys), 0)
        self._young.update(zip(keys, values, strict=True))

    def _make_room(self, size: int, replaced: int) -> None:
        self._used += size - replaced
        if self._used > self._generation_bytes:
            self._old, self._old_sizes = self._young, self._young_sizes
            self._young, self._young_sizes, self._used = {}, {}, size
