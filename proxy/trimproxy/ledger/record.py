"""What the ledger is told about one upstream call. It holds no message text."""

from msgspec import Struct

from trimproxy.content import Caching, Usage
from trimproxy.policy.rules import Route

CLIENT_LEFT = 499  # the status of a call whose client left first


class Lineage(Struct, gc=False):
    """Hashes, keyed by tenant, that tie a request to the one whose history it extends."""

    own: bytes  # of the whole history
    earlier: tuple[bytes, ...]  # of the history before each of its last few assistant steps, newest first


class Record(Struct, gc=False, kw_only=True):
    at: float  # seconds since the epoch
    seconds: float
    tenant: str
    user: str | None
    session: str | None  # from a header; it overrides the lineage
    lineage: Lineage  # of the request that needed it, for a summariser call
    api: str
    route: Route
    status: int
    summariser: bool = False
    shadow: bool = False  # the figures say what would have been trimmed
    tokens_before: int
    tokens_after: int
    budget: int | None = None
    dropped: int = 0
    summary: str | None = None  # as in x-trim-summary
    usage: Usage  # all zero for a call that failed
    estimated: bool = False  # the upstream reported no usage
    id: str = ""  # the request's x-trim-id, which its summariser calls share
    fixed_tokens: int = 0  # of the instructions and tools, which stay in a prompt cache across a cut
    summariser_route: Route | None = None  # in shadow mode, of the model that would summarise; None for `route`
    caching: Caching = "automatic"  # It is looked into only if the call read nothing from the cache.
