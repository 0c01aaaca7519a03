"""On whose behalf an upstream is called."""

from typing import NamedTuple

Headers = list[tuple[bytes, bytes]]  # names in lower case


class Caller(NamedTuple):
    tenant: str
    headers: Headers  # as received, less a `clients:` key
