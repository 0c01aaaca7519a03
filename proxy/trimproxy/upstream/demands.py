"""What some backends demand of a request. A client meets these demands itself, but the proxy's own questions must too.

Each row says how such a call is known, and what its body must then be like.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trimproxy.dialects import Dialect
from trimproxy.dialects.responses.gathering import whole_reply
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Headers


@dataclass(frozen=True, kw_only=True)
class Demand:
    api: str
    # The demand holds for a call that has a header whose line, "name: value", starts with the `header` pattern, or
    # whose upstream's URL contains the `url` pattern. It never holds for a model whose name contains `exempt_models`.
    header: bytes
    url: str | None = None
    exempt_models: str | None = None

    fields: Mapping[str, object] = field(default_factory=dict)
    refused_fields: tuple[str, ...] = ()
    # For a backend that only streams, this turns the stream into a whole reply.
    whole_reply: Callable[[bytes], bytes] | None = None
    why_not_to_ask: str | None = None  # If set, no question of the proxy's can meet the demand, and this says why.
    is_subscription: bool = False  # The header shows a plan that is not billed by the token.

    def holds_for(self, route: Route, dialect: Dialect, headers: Headers) -> bool:
        if dialect.name != self.api or (self.exempt_models and re.search(self.exempt_models, route.model)):
            return False
        if self.url and re.search(self.url, route.upstream.url):
            return True
        return self.has_header(headers)

    def has_header(self, headers: Headers) -> bool:
        return any(re.match(self.header, b"%b: %b" % header, re.IGNORECASE) for header in headers)


DEMANDS = (
    # Codex sends this header for some models, and a request with it is refused without these two fields.
    Demand(
        api="responses",
        header=rb"x-openai-internal-codex-responses-lite:",
        fields={"reasoning": {"context": "all_turns"}, "parallel_tool_calls": False},
    ),
    # Codex with a ChatGPT login calls this backend, which only streams and takes no token cap.
    Demand(
        api="responses",
        header=rb"chatgpt-account-id:",
        url=r"/backend-api/codex\b",
        fields={"stream": True},
        refused_fields=("max_output_tokens",),
        whole_reply=whole_reply,
        is_subscription=True,
    ),
    # A Claude subscription's token works only under Claude Code's own system prompt, and the proxy does not pose as
    # Claude Code. See https://github.com/anthropics/claude-code/issues/40515.
    Demand(
        api="messages",
        header=rb"(?:authorization: bearer +|x-api-key: )sk-ant-oat",
        exempt_models="haiku",
        is_subscription=True,
        why_not_to_ask=(
            "a Claude subscription's token only serves Claude Code's own requests, so none was sent. "
            "Set `summary.model` to a model on an upstream with its own `api_key_env`"
        ),
    ),
)


def demands_on(route: Route, dialect: Dialect, headers: Headers) -> list[Demand]:
    return [demand for demand in DEMANDS if demand.holds_for(route, dialect, headers)]


def is_on_subscription(api: str, headers: Headers) -> bool:
    return any(demand.is_subscription and demand.api == api and demand.has_header(headers) for demand in DEMANDS)
