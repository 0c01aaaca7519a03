"""What a client's path and query become on an upstream."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from trimproxy.dialects import BY_PATH, CHAT, DIALECTS, Dialect, dialect_at_root
from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal

# A path is its base (/v1 and Azure's /openai, which clients repeat and combine), then an Azure deployment if it names
# one, and then the rest, which is all that the upstream gets.
_PATH = re.compile(
    r"(?P<base>(?:/+v1(?=/))*(?:/+openai(?=/))?(?:/+v1(?=/))*)(?:/deployments/(?P<name>[^/]+)(?=/))?/*(.*)"
)
# A segment of two dots would climb out of the base URL, between slashes of either kind or before a semicolon.
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.(?:[/\\;]|$)")
_STATELESS = re.compile("|".join(route for dialect in DIALECTS.values() for route in dialect.stateless_routes))
_MODEL_PATH_ENDINGS = tuple(ending for dialect in DIALECTS.values() for ending in dialect.model_path_endings)
_CHANGES_SERVER = re.compile("|".join(path for dialect in DIALECTS.values() for path in dialect.refused_paths))


class Target(NamedTuple):
    path: str  # This is the part below the base URL, still percent-encoded.
    query: str = ""
    deployment: str = ""  # Azure names the model in the path, and calls it a deployment.
    has_base: bool = True  # The client's path began with /v1 or /openai.

    def url(self, route: Route) -> str:
        base = root_url(route) if dialect_at_root(self.path) else base_url(route)
        if self.deployment and urlsplit(base).path == "/openai":
            base = f"{base}/deployments/{self.deployment}"
        return f"{base}{self.path}?{self.query}" if self.query else base + self.path

    @property
    def dialect(self) -> Dialect | None:
        """The API whose requests are trimmed on this path. Any other path is only relayed."""
        return BY_PATH.get(self.path)

    def is_stateless(self, method: str) -> bool:
        """Says whether the call can reach nothing that an account has stored."""
        return (method == "POST" and self.path in BY_PATH) or bool(_STATELESS.fullmatch(f"{method} {self.path}"))

    def needs_model(self, method: str) -> bool:
        """Says whether a relayed call holds private text, so that its upstream must never be guessed."""
        return method == "POST" and self.path.endswith(_MODEL_PATH_ENDINGS)


def root_url(route: Route) -> str:
    """Returns the URL of the upstream's root, where a server has the routes that are its own."""
    url = route.upstream.url
    above, _, last = url.rpartition("/")
    # Ollama's own documents give its base URL with /api at the end.
    is_below_root = last == "v1" or (last == "api" and _is_given_by_root(route))
    return above if is_below_root and not above.endswith("/") else url


def base_url(route: Route) -> str:
    """Returns the URL below which the upstream serves the hosted providers' APIs."""
    return root_url(route) + CHAT.base_path if _is_given_by_root(route) else route.upstream.url


def _is_given_by_root(route: Route) -> bool:
    return not DIALECTS[route.upstream.api].base_path


def target_of(raw_path: bytes, query: bytes) -> Target:
    path = plain = raw_path.decode("latin-1")
    for _ in range(3):  # Each gateway on the way may decode the path once more.
        plain = unquote(plain)
    parts = _PATH.fullmatch(path)
    if not parts or _CLIMBS.search(plain) or "#" in path:
        raise Refusal(400, "The path must stay below the upstream's base URL: remove `..` from it.")
    below = "/" + parts[3].rstrip("/")
    if _CHANGES_SERVER.fullmatch(unquote(below)):
        message = "The proxy relays no call that changes the server or its models. Send it to the server itself."
        raise Refusal(403, message, "permission_denied")
    return Target(below, query.decode("latin-1"), parts["name"] or "", bool(parts["base"]))
