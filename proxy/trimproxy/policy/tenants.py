"""A tenant's name, under which its summaries, facts and ledger rows are kept. It never holds a key."""

from hashlib import sha256

_CLIENT = "client-"


def of_key(key: str) -> str:
    return "key-" + sha256(b"trimproxy tenant\0" + key.encode(errors="surrogateescape")).hexdigest()[:32]


def of_client(name: str) -> str:
    return _CLIENT + name


def client_in(tenant: str) -> str | None:
    """Returns the name of the client that this tenant is, if it is one."""
    return tenant.removeprefix(_CLIENT) if tenant.startswith(_CLIENT) else None
