"""What a client's path and query become on an upstream."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from trimproxy import dialects
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal

# A path is its base (/v1 and Azure's /openai, which clients repeat and combine), then an Azure deployment if it names
# one, and then the rest, which is all that the upstream gets.
_PATH = re.compile(
    r"(?P<base>(?:/+v1(?=/))*(?:/+openai(?=/))?(?:/+v1(?=/))*)(?:/deployments/(?P<name>[^/]+)(?=/))?/*(.*)"
)
# A segment of two dots would climb out of the base URL, between slashes of either kind or before a semicolon.
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.(?:[/\\;]|$)")


class Target(NamedTuple):
    path: str  # This is the part below the base URL, still percent-encoded.
    query: str = ""
    deployment: str = ""  # Azure names the model in the path, and calls it a deployment.
    has_base: bool = True  # The client's path began with /v1 or /openai.

    def url(self, route: Route) -> str:
        base = root_url(route) if dialects.dialect_at_root(self.path) else base_url(route)
        if self.deployment and urlsplit(base).path == "/openai":
            base = f"{base}/deployments/{self.deployment}"
        return f"{base}{self.path}?{self.query}" if self.query else base + self.path

    @property
    def dialect(self) -> dialects.Dialect | None:
        """The API whose requests are trimmed on this path. Any other path is only relayed."""
        return dialects.BY_PATH.get(self.path)

    def is_stateless(self, method: str) -> bool:
        return dialects.is_stateless(method, self.path)

    def needs_model(self, method: str) -> bool:
        return dialects.needs_model(method, self.path)


def root_url(route: Route) -> str:
    """Returns the URL of the upstream's root, where a server has the routes that are its own."""
    url = route.upstream.url
    above, _, last = url.rpartition("/")
    # Ollama's own documents give its base URL with /api at the end.
    is_below_root = last == "v1" or (last == "api" and _is_given_by_root(route))
    return above if is_below_root and not above.endswith("/") else url


def base_url(route: Route) -> str:
    """Returns the URL below which the upstream serves the hosted providers' APIs."""
    return root_url(route) + dialects.CHAT.base_path if _is_given_by_root(route) else route.upstream.url


def _is_given_by_root(route: Route) -> bool:
    return not dialects.DIALECTS[route.upstream.api].base_path


def target_of(raw_path: bytes, query: bytes) -> Target:
    path = plain = raw_path.decode("latin-1")
    for _ in range(3):  # Each gateway on the way may decode the path once more.
        plain = unquote(plain)
    parts = _PATH.fullmatch(path)
    if not parts or _CLIMBS.search(plain) or "#" in path:
        raise Refusal(400, "The path must stay below the upstream's base URL: remove `..` from it.")
    below = "/" + parts[3].rstrip("/")
    if dialects.changes_server(unquote(below)):
        message = "The proxy relays no call that changes the server or its models. Send it to the server itself."
        raise Refusal(403, message, "permission_denied")
    return Target(below, query.decode("latin-1"), parts["name"] or "", bool(parts["base"]))
