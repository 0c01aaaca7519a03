"""The HTTP side of a request: who asks, under which policy, and where it goes. What it says is the `Prompt`."""

import time
from dataclasses import dataclass
from urllib.parse import unquote

from trimproxy.dialects import Dialect, Request
from trimproxy.policy.rules import Policy, Route
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

SESSION_HEADERS = (b"x-trim-conversation", b"session-id", b"session_id", b"x-session-id", b"x-claude-code-session-id")


@dataclass(frozen=True, slots=True)
class Call:
    policy: Policy
    dialect: Dialect
    target: Target
    caller: Caller
    route: Route
    user: str | None  # The caller names its user, in a header or in the body.
    began: float

    @classmethod
    def of(cls, policy: Policy, dialect: Dialect, target: Target, caller: Caller, request: Request) -> "Call":
        """Routes the request. Raises a Refusal if no upstream serves its model."""
        if model := request.model or unquote(target.deployment):
            route = policy.route(model)
        else:
            route = policy.route_without_model(dialect.name, may_guess=dialect.writing.may_omit_model(request))
        user = caller.header(b"x-trim-user") or request.user()
        return cls(policy, dialect, target, caller, route, user, time.monotonic())

    @property
    def session(self) -> str | None:
        """The name that the client gives its conversation, if it gives one."""
        return self.caller.header(*SESSION_HEADERS)
