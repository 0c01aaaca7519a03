"""Takes the keys out of a request's body. All else keeps its bytes."""

import re
from collections.abc import Iterable

from trimproxy.dialects import DIALECTS, raw
from trimproxy.json_values import as_string, encode

REDACTED = b"[redacted]"
SHORTEST_KEY = 12  # A shorter one is a placeholder such as "ollama", which the messages may well hold as a word.
# Fields that hold a credential: for an MCP server, a gateway, a data source of Azure's, or a hosted shell.
_SECRET_FIELDS = (
    "authorization_token",
    "authorization",
    "authentication",
    "headers",
    "extra_headers",
    "api_key",
    "domain_secrets",
)
# Inside a JSON string a quote is escaped, so this finds only real fields.
_mentions_secret = re.compile(rb'"(?:%b|server_url|mcp_servers)"\s*:' % "|".join(_SECRET_FIELDS).encode()).search
# The names under these are a tool's own, in its schema or its examples.
_SCHEMA_FIELDS = ("properties", "$defs", "definitions", "input_examples", "examples", "default")
# An item of the history has credentials only in the tools that it adds. The rest is said by a user, a model or a tool.
_HISTORY_FIELDS = {dialect.names.items for dialect in DIALECTS.values()}
_URL = re.compile(r"(?P<scheme>[^/]*//)?(?:[^/?#]*@)?(?P<host>[^/?#]*)")
DEEPEST = 12  # No API keeps a credential further down.


def without_secret_fields(body: bytes) -> bytes:
    return _without_secrets(body.strip(), "", 0)


def without_keys(data: bytes, keys: Iterable[str]) -> bytes:
    """Hides these keys wherever they stand in the JSON: an agent can print any of them in a tool's result."""
    for key in sorted(set(keys), key=len, reverse=True):  # One key may be the start of another.
        if len(key) >= SHORTEST_KEY:
            data = re.sub("".join(map(_spellings, key)).encode(), REDACTED, data)
    return data


def _spellings(character: str) -> str:
    """Returns a pattern for a character as JSON may hold it: PHP escapes a slash, and .NET a plus sign."""
    if character.isascii() and (character.isalnum() or character in "-_"):
        return character
    # A call's arguments are JSON within JSON, which doubles each backslash.
    return rf"(?:\\{{0,3}}{re.escape(character)}|\\{{1,2}}u(?i:{ord(character):04x}))"


def _without_secrets(value: bytes, parent: str, depth: int) -> bytes:
    if depth > DEEPEST or parent in _SCHEMA_FIELDS or not (parent == "mcp_servers" or _mentions_secret(value)):
        return value
    if value.startswith(b"["):
        return raw.array([_without_secrets(element, parent, depth + 1) for element in raw.elements(value)])
    changes = {}
    for name, member in raw.members(value).items():
        if parent in _HISTORY_FIELDS and name != "tools":
            continue
        if name in _SECRET_FIELDS and member != b"null":
            changes[name] = b'"%b"' % REDACTED
        elif name == "server_url" or (parent, name) == ("mcp_servers", "url"):
            changes[name] = _origin_of(member)
        else:
            changes[name] = _without_secrets(member, name, depth + 1)
    return raw.with_members(value, changes) if changes else value


def _origin_of(url: bytes) -> bytes:
    """Keeps only the scheme and the host, since MCP servers take tokens in the path and the query too."""
    parts = _URL.match(as_string(raw.value(url)))
    return encode(f"{parts['scheme'] or ''}{parts['host']}" if parts else "")
