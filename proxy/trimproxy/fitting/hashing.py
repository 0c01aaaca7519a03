"""The two hashes of a message's content, which leave out its cache markers and ids.

A **digest** keys what is kept of a message's text, so nobody must be able to forge one. As a rule it is a fast hash
with a secret seed, and holds only within this process. A **lasting** digest is SHA-256, which takes several times as
long, and is needed on a route with a summariser, because summaries are stored under the digests of their messages.

A **fingerprint** is the same in every process. It only tells conversations apart, so a forged one does no harm.

Stores hold hashes of lasting digests and of fingerprints, so neither may ever change.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256

from msgspec.msgpack import Encoder
from xxhash import xxh3_64_digest, xxh3_128_digest

from trimproxy.content import Message

_SEED = secrets.randbits(64)
_pack = Encoder().encode


def digests_and_fingerprints(messages: Sequence[Message], *, is_lasting: bool) -> tuple[list[bytes], list[bytes]]:
    digests, fingerprints = [], []
    for content in map(_pack, messages):
        digests.append(sha256(content).digest() if is_lasting else xxh3_128_digest(content, _SEED))
        fingerprints.append(xxh3_64_digest(content))
    return digests, fingerprints
