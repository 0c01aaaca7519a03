"""A tenant's name, under which its summaries, facts and ledger rows are kept. It never holds a key."""

from hashlib import sha256


def of_key(key: str) -> str:
    return "key-" + sha256(b"trimproxy tenant\0" + key.encode(errors="surrogateescape")).hexdigest()[:32]


def of_client(name: str) -> str:
    return "client-" + name
