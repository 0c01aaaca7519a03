"""The server of `trimproxy run`: a loopback port for each base URL that the command would have called."""

import dataclasses
import re
import socket
from typing import NamedTuple

from trimproxy.policy.loading import COMMANDS_OWN
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import Upstream
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.app import App
from trimproxy.server.connection import Connection
from trimproxy.server.services import Options
from trimproxy.upstream.own_calls import is_on_subscription
from trimproxy.upstream.target import Target

_BASE_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?(?:/[\w./~%:@+=,-]*)?", re.ASCII | re.I)


class Redirect(NamedTuple):
    upstream: Upstream
    subscription_url: str | None  # A request with a subscription's token goes here instead.


class Redirects:
    """The ports that stand in for the command's base URLs.

    Each setting gets its own, so that a request's port says where it would have gone, whatever its model.
    """

    def __init__(self) -> None:
        self.listeners: list[socket.socket] = []
        self.by_port: dict[bytes, Redirect] = {}

    def add(self, setting: str, url: str, api: str, subscription_url: str | None = None) -> str:
        """Returns the proxy's origin for this base URL. Unlike a policy's, the URL is taken as it is."""
        if not _BASE_URL.fullmatch(url):  # The URL is not repeated, as it may hold a key.
            raise SetupError(f"{setting} must look like https://example.org/v1, with no query, password or variable.")
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        self.listeners.append(listener)
        self.by_port[b"%d" % port] = Redirect(Upstream(url.rstrip("/"), api=api), subscription_url)
        return f"http://127.0.0.1:{port}"

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()


class RedirectingApp(App):
    """Fills in the command's own upstream for each request, and notes the chat requests for the closing lines."""

    def __init__(self, options: Options, redirects: Redirects) -> None:
        super().__init__(options)
        self._redirects = redirects
        self.request_ids: set[str] = set()
        self.saw_subscription = False

    async def _proxy(self, policy: Policy, connection: Connection, target: Target) -> None:
        port = connection.header(b"host", b"").rpartition(b":")[2]
        if (redirect := self._redirects.by_port.get(port)) is None:
            raise Refusal(400, "The Host header must end in the port that `trimproxy run` gave the command.")
        upstream = redirect.upstream
        if is_on_subscription(upstream.api, connection.headers):
            self.saw_subscription = True
            upstream = Upstream(redirect.subscription_url or upstream.url, api=upstream.api)
        if target.dialect and connection.method == "POST":
            self.request_ids.add(connection.id)
        policy = dataclasses.replace(policy, upstreams={**policy.upstreams, COMMANDS_OWN: upstream})
        await super()._proxy(policy, connection, target)
