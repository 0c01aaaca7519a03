"""Calls upstreams over HTTP.

It adds no headers, unpacks no bodies, keeps no cookies and follows no redirects, and it never sends a POST twice.
"""

import asyncio
import time
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from trimproxy.policy.rules import Route
from trimproxy.refusal import Refusal
from trimproxy.upstream.caller import Headers

CONNECT_SECONDS = 10
# uvicorn, Node and llama.cpp close an idle connection after 5 seconds, and a call that meets a closing connection is
# lost.
KEEP_ALIVE_SECONDS = 4
WATCH_SECONDS = 1
FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_NEVER_ADDED = frozenset({"Accept", "Accept-Encoding", "Content-Type", "User-Agent"})
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _refusal(error: BaseException, url: URL, seconds: float) -> Refusal:
    where = f"The upstream at {url.origin()}"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Refusal(504, f"{where} took no connection in {CONNECT_SECONDS} s. Check its `url`.", "upstream_timeout")
    if isinstance(error, TimeoutError):
        message = f"{where} was silent for {seconds:g} s. Raise its `timeout` if it needs longer."
        return Refusal(504, message, "upstream_timeout")
    if isinstance(error, aiohttp.ClientSSLError):
        message = f"{where} failed the TLS handshake. Check its `url`, or name a private CA in SSL_CERT_FILE."
        return Refusal(502, message, "upstream_unreachable")
    if isinstance(error, aiohttp.ClientConnectorError):
        message = f"{where} cannot be reached. Check that it is running, and its `url`."
        return Refusal(502, message, "upstream_unreachable")
    return Refusal(502, f"{where} broke off or did not speak HTTP ({type(error).__name__}).", "upstream_error")


@lru_cache(maxsize=256)
def _proxy_for(scheme: str, host: str) -> str | None:
    """Finds the HTTP proxy that the environment names.

    aiohttp's own `trust_env` is not used, because it looks this up on a thread for every call, and sends passwords from
    .netrc.
    """
    proxy = None if host in _LOOPBACK or proxy_bypass(host) else getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


class HttpReply:
    """A reply that checks its connection from time to time.

    aiohttp's own `sock_read` timeout would set a timer for every chunk.
    """

    _watch: asyncio.TimerHandle | None = None
    _waiting_since: float | None = None

    def __init__(self, response: aiohttp.ClientResponse, seconds: float) -> None:
        self._response, self._seconds = response, seconds
        self.status = response.status
        self.headers = [(name.lower(), value) for name, value in response.raw_headers]
        self._look()

    def _look(self) -> None:
        """Fails the read if the upstream has been silent too long, or has sent a broken chunk.

        aiohttp reports a broken chunk only to the connection, so the read would otherwise hang.
        """
        if not (connection := self._response.connection) or connection.protocol is None:
            return
        if isinstance(error := connection.protocol.exception(), aiohttp.http.HttpProcessingError):
            self._response.content.set_exception(error)
            return
        left = self._seconds - (0 if self._waiting_since is None else time.monotonic() - self._waiting_since)
        if left > 0:
            self._watch = asyncio.get_running_loop().call_later(min(WATCH_SECONDS, left), self._look)
        else:
            self._response.content.set_exception(TimeoutError())

    async def read(self) -> bytes:
        self._waiting_since = time.monotonic()
        try:
            return await self._response.content.readany()
        except FAILURES as error:
            raise _refusal(error, self._response.url, self._seconds) from None
        finally:
            self._waiting_since = None

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()
            self._watch = None
        self._response.close()  # If the reply was complete, its connection has already gone back to the pool.


class Http:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_NEVER_ADDED,
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            max_field_size=1 << 16,
        )

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> HttpReply:
        seconds, target = route.upstream.timeout, URL(url, encoded=True)
        try:
            async with asyncio.timeout(seconds):
                response = await self._session.request(
                    method,
                    target,
                    headers=[(name.decode("latin-1"), value.decode(errors="replace")) for name, value in headers],
                    data=body or None,
                    allow_redirects=False,
                    proxy=_proxy_for(target.scheme, target.host or ""),
                )
        except FAILURES as error:
            raise _refusal(error, target, seconds) from None
        if not 200 <= response.status < 600:
            response.close()
            raise Refusal(502, f"The upstream at {target.origin()} sent status {response.status}.", "upstream_error")
        return HttpReply(response, seconds)

    async def close(self) -> None:
        await self._session.close()
