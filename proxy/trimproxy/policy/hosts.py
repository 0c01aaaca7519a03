"""The names that the proxy answers to.

A web page can point its own name at 127.0.0.1, and then call the proxy as its own origin (DNS rebinding). Only the
`Host` header gives that away. An address, or a name that public DNS does not serve, cannot be such a page's.
"""

import re
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from trimproxy.refusal import SetupError

PRIVATE_ENDINGS = (".localhost", ".internal")


def listed_name(entry: str) -> str:
    """Returns the name in an entry of `allowed_hosts`, which may have a port or be a URL."""
    name = _name_in(entry.strip() if "://" in entry else f"//{entry.strip()}")
    if not (re.fullmatch(r"[a-z0-9_*.-]+", name) or _is_address(name)):
        raise SetupError(
            f"allowed_hosts: {entry!r} must be one name in ASCII, such as llm.example.org or *.example.org."
        )
    return name


def is_allowed(host: str, listed: tuple[str, ...]) -> bool:
    """Says whether the proxy answers to this value of the `Host` header."""
    name = _name_in(f"//{host}")
    if not name:
        return False
    if "." not in name or name.endswith(PRIVATE_ENDINGS) or _is_address(name):
        return True
    return any(fnmatchcase(name, pattern) for pattern in listed)


def _name_in(url: str) -> str:
    """Returns the URL's host in lower case, with no port or final dot. It is empty if the URL is malformed."""
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
