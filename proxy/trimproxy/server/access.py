"""Who may call, and as which tenant."""

from functools import lru_cache
from hmac import compare_digest

from trimproxy.policy import hosts
from trimproxy.policy.names import tenant_of_client, tenant_of_key
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.headers import KEY_HEADERS

_is_allowed_host = lru_cache(maxsize=64)(hosts.is_allowed)


def keys_in(headers: Headers) -> list[bytes]:
    keys = [value for name, value in headers if name in KEY_HEADERS]
    keys = [(key[7:] if key[:7].lower() in (b"bearer ", b"bearer") else key).strip() for key in keys]
    return sorted(set(keys) - {b""})


def caller_of(policy: Policy, headers: Headers, request_id: str = "") -> Caller:
    """Says who is calling, or raises a Refusal if that is not one of the policy's clients.

    With no `clients`, the tenant is made of all the keys that were sent, since any of them may be the one that the
    upstream accepts.
    """
    keys = keys_in(headers)
    if not policy.client_keys:
        return Caller(tenant_of_key(b"\n".join(keys).decode(errors="surrogateescape")), headers, None, request_id)
    for name, known in policy.client_keys.items():
        if any(compare_digest(key, known.encode()) for key in keys):
            passed_on = [header for header in headers if header[0] not in KEY_HEADERS]
            return Caller(tenant_of_client(name), passed_on, name, request_id)
    raise Refusal(401, "This proxy needs one of the keys under `clients` as your API key.", "invalid_api_key")


def check_admin(admin_key: str, headers: Headers) -> None:
    if not any(compare_digest(key, admin_key.encode()) for key in keys_in(headers)):
        message = "This needs the admin key as a bearer token. `trimproxy dashboard` shows it."
        raise Refusal(401, message, headers=[(b"www-authenticate", b"Bearer")])


def check_host(policy: Policy, host: bytes | None, is_on_loopback: bool) -> None:
    """Refuses a `Host` header that does not name the proxy.

    A proxy that listens beyond loopback cannot know its own names, so it checks them only if `allowed_hosts` is set.
    """
    listed = policy.settings.allowed_hosts
    if not host or (listed is None and not is_on_loopback):  # A browser always names the host.
        return
    name = host.decode("latin-1")
    if not _is_allowed_host(name, listed or ()):
        message = f"The proxy does not answer to the host {name[:200]!r}. List it under `allowed_hosts`."
        raise Refusal(403, message, "host_not_allowed")


def cors_headers(policy: Policy, origin: bytes, asked_headers: bytes | None) -> Headers:
    """Returns the headers that let a web page at this origin read the reply.

    Any page can reach loopback, so an origin that the policy does not list is refused.
    """
    allowed = policy.settings.cors_origins
    if "*" not in allowed and origin.decode("latin-1").lower() not in allowed:
        raise Refusal(403, "Pages from this origin may not call the proxy. List it under `cors_origins`.")
    headers = [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", b"*"),
        (b"vary", b"origin"),
    ]
    if asked_headers is not None:
        headers += [
            (b"access-control-allow-methods", b"GET, POST, PUT, DELETE"),
            (b"access-control-allow-headers", asked_headers),
            (b"access-control-allow-private-network", b"true"),
            (b"access-control-max-age", b"600"),
        ]
    return headers
