"""A simulated prompt cache, which holds prefixes of whole messages."""

from collections.abc import Iterable

from xxhash import xxh3_128

from trimproxy.cache import Cache

MAX_BYTES = 16 << 20
ENTRY_BYTES = 200


class Prefixes:
    def __init__(self) -> None:
        self._seen: Cache[bytes, bool] = Cache(MAX_BYTES)

    def longest(self, parts: Iterable[object]) -> int:
        """Counts the leading parts that an earlier prompt also began with, and remembers this prompt."""
        chain, longest = xxh3_128(), 0
        for length, part in enumerate(parts, 1):
            chain.update(repr(part).encode())
            if self._seen.get(prefix := chain.digest()):
                longest = length
            else:
                self._seen.put(prefix, True, ENTRY_BYTES)
        return longest
