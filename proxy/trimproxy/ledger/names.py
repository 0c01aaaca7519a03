"""The names of users, sessions, models and tenants, in a form that is safe to store and to print."""

import re
from hashlib import blake2b

LONGEST_NAME = 200
# Text columns refuse NUL and lone surrogates. Terminals obey control characters and line separators, and a change of
# writing direction would reorder the figures beside a name. Joiners and wide spaces are ordinary writing, and stay.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(name: str) -> str:
    """Writes each unsafe character as its escape code, and shortens a long name."""
    return shortened(UNSAFE.sub(lambda found: ascii(found[0])[1:-1], name))


def shortened(name: str) -> str:
    """Replaces the end of a long name with a hash, so that names which differ only there still differ."""
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 17]}…{digest(name).hex()}"


def digest(name: str) -> bytes:
    return blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest()
