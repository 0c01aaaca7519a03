"""The names of tenants, users, sessions and models, in a form that is safe to store and to print.

Summaries, facts and the ledger's rows are kept under a tenant's name. It never holds a key.
"""

import re
from hashlib import blake2b, sha256

_CLIENT = "client-"
KEY_TENANT_LETTERS = 16

LONGEST_NAME = 200
# Text columns refuse NUL and lone surrogates. Terminals obey control characters and line separators, and a change of
# writing direction would reorder the figures beside a name. Joiners and wide spaces are ordinary writing, and stay.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def tenant_of_key(key: str) -> str:
    return "key-" + sha256(b"trimproxy tenant\0" + key.encode(errors="surrogateescape")).hexdigest()[:32]


def tenant_of_client(name: str) -> str:
    return _CLIENT + name


def client_in(tenant: str) -> str | None:
    """Returns the name of the client that this tenant is, if it is one."""
    return tenant.removeprefix(_CLIENT) if tenant.startswith(_CLIENT) else None


def shown_tenant(tenant: str) -> str:
    """Names a tenant for people to read, as the dashboard does: by its client's name, or by the start of its hash."""
    return client_in(tenant) or tenant[:KEY_TENANT_LETTERS]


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
