"""Decides which headers pass through the proxy, in each direction."""

from urllib.parse import urlsplit

from trimproxy.compression import DECOMPRESSORS
from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.dialects.dialect import HeaderList
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Headers

_AZURE_KEY = b"api-key"
KEY_HEADERS = (*dict.fromkeys(dialect.key_header[0] for dialect in DIALECTS.values()), _AZURE_KEY)
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade http2-settings".split()
)
# Cookies and the origin belong to the proxy's own host, and the upstream should not see them.
_NOT_SENT = _HOP_BY_HOP | {b"host", b"content-length", b"expect", b"cookie", b"origin"}
ABOUT_THE_BODY = frozenset({b"content-encoding", b"content-md5", b"content-digest", b"digest"})
# These describe the client's own call, or Codex's current turn, and would be untrue of a call that the proxy writes.
_ABOUT_THE_CALL = ABOUT_THE_BODY | frozenset(
    b"content-type accept accept-encoding idempotency-key x-codex-turn-state x-codex-turn-metadata".split()
)
_READABLE = {b"identity", *(name.encode() for name in DECOMPRESSORS)}


def upstream_headers(received: Headers, route: Route, dialect: Dialect) -> Headers:
    headers = []
    for name, value in received:
        # The proxy reads usage and errors from the reply, so it must be able to unpack it.
        if name == b"accept-encoding":
            headers.append((name, _readable_encodings(value)))
        elif name not in _NOT_SENT and not name.startswith(b"x-trim-"):
            headers.append((name, value))
    if route.held_key is None:
        return headers
    return [header for header in headers if header[0] not in KEY_HEADERS] + _key_headers(route, dialect)


def own_call_headers(received: Headers, route: Route, dialect: Dialect) -> Headers:
    """Returns the headers for a call that the proxy writes itself."""
    headers = upstream_headers([header for header in received if header[0] not in _ABOUT_THE_CALL], route, dialect)
    required = [header for header in dialect.required_headers if header[0] not in dict(headers)]
    return [*headers, *required, (b"content-type", b"application/json")]


def with_flags(headers: Headers, flags: HeaderList) -> Headers:
    for name, flag in flags:
        given = [part.strip() for key, value in headers if key == name for part in value.split(b",")]
        if flag not in given:
            headers = [*(header for header in headers if header[0] != name), (name, b",".join([*given, flag]))]
    return headers


def uncompressed(headers: Headers) -> Headers:
    """Asks for a reply that the proxy can edit or search as it passes."""
    return [*(header for header in headers if header[0] != b"accept-encoding"), (b"accept-encoding", b"identity")]


def client_headers(replied: Headers) -> Headers:
    return [
        header
        for header in replied
        if header[0] not in _HOP_BY_HOP and not header[0].startswith((b"x-trim-", b"access-control-"))
    ]


def _readable_encodings(accepted: bytes) -> bytes:
    offers = [offer.strip() for offer in accepted.split(b",") if offer.partition(b";")[0].strip() in _READABLE]
    return b", ".join(offers) or b"identity"


def _key_headers(route: Route, dialect: Dialect) -> Headers:
    """Sends the held key in the dialect's own header, and in any other where the upstream may look for it."""
    key, (name, form) = (route.held_key or "").encode(), dialect.key_header
    own = (name, form % key)
    is_bearer = name == b"authorization"
    if (urlsplit(route.upstream.url).hostname or "").endswith(".azure.com"):
        return [(_AZURE_KEY, key)] if is_bearer else [(_AZURE_KEY, key), own]
    if is_bearer or route.upstream.api == dialect.name:
        return [own]
    return [(b"authorization", b"Bearer " + key), own]  # A server that speaks several APIs may look in either header.
