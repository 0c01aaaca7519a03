"""The caller on whose behalf an upstream is called, and the id of its request."""

import random
import time
from typing import NamedTuple

Headers = list[tuple[bytes, bytes]]  # Names are in lower case.

# A request's reply, its log line, its rows in the ledger and its capture all have its id.
ID_HEADER = b"x-trim-id"
ID_PATTERN = "[0-9a-f]{20}"

_dice = random.Random()  # This one is private, because a program that uses the library may seed the shared one.


class Caller(NamedTuple):
    """Whoever sent a request. Its `tenant` keeps what is learnt and stored for it apart from that of others."""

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


def new_id() -> str:
    """Joins the microsecond and a random number, so that ids sort by age."""
    return f"{time.time_ns() // 1000:013x}{_dice.getrandbits(28):07x}"
