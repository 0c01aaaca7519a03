"""On whose behalf an upstream is called."""

from typing import NamedTuple

Headers = list[tuple[bytes, bytes]]  # Names are in lower case.


class Caller(NamedTuple):
    tenant: str
    headers: Headers  # They are as received, less a `clients:` key.
    client: str | None = None  # This is its name under `clients`.
    request_id: str = ""

    def header(self, *names: bytes) -> str | None:
        """Returns the value of the first of these headers that has one."""
        value = next(filter(None, map(dict(self.headers).get, names)), None)
        return value.decode(errors="surrogateescape") if value else None

    @property
    def user(self) -> str | None:
        return self.header(b"x-trim-user")
