"""What the ledger is told about one upstream call. It holds no message text."""

from msgspec import Struct

from trimproxy.content import Caching, Usage
from trimproxy.policy.rules import Route

CLIENT_LEFT = 499  # A call gets this status if its client left before the reply ended.


class Lineage(Struct, gc=False):
    """Hashes, keyed by tenant, that tie a request to the one whose history it extends."""

    own: bytes  # This is the hash of the whole history.
    earlier: tuple[bytes, ...]  # These are of the history before each of the assistant's last few steps, newest first.


class Record(Struct, gc=False, kw_only=True):
    at: float  # The call ended this many seconds after the epoch.
    seconds: float
    tenant: str
    user: str | None
    session: str | None  # It comes from a header, and overrides the lineage.
    lineage: Lineage  # A summariser's call has that of the request that needed the summary.
    api: str
    route: Route
    status: int
    summariser: bool = False
    shadow: bool = False  # The figures say what would have been trimmed.
    tokens_before: int
    tokens_after: int
    budget: int | None = None
    dropped: int = 0
    summary: str | None = None  # This is the value of x-trim-summary.
    usage: Usage  # It is all zero for a call that failed.
    estimated: bool = False  # The upstream reported no usage.
    id: str = ""  # This is the request's x-trim-id, which its summariser's calls share.
    fixed_tokens: int = 0  # These are the instructions and tools, which stay in a prompt cache across a cut.
    # In shadow mode, this is the model that would summarise, if that is not the request's own.
    summariser_route: Route | None = None
    caching: Caching = "automatic"  # This is worked out only if the call read nothing from the cache.
