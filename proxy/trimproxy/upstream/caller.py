"""The caller on whose behalf an upstream is called."""

from typing import NamedTuple

Headers = list[tuple[bytes, bytes]]  # Names are in lower case.


class Caller(NamedTuple):
    tenant: str
    headers: Headers  # These are the headers as received, without the key of a client that the policy lists.
    client: str | None = None  # This is the caller's name under `clients` in the policy.
    request_id: str = ""

    def header(self, *names: bytes) -> str | None:
        """Returns the value of the first of these headers that has one."""
        values = dict(self.headers)
        for name in names:
            if value := values.get(name):
                return value.decode(errors="surrogateescape")
        return None

    @property
    def user(self) -> str | None:
        return self.header(b"x-trim-user")
