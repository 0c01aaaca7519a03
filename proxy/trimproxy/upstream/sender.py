"""How a request reaches an upstream, and its reply comes back."""

from typing import Protocol

from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Headers


class Reply(Protocol):
    """An upstream's reply, from its headers on."""

    status: int
    headers: Headers

    async def read(self) -> bytes:
        """Returns the bytes that have arrived, still in their content encoding, or none at the end.

        Raises a Refusal if the upstream breaks off.
        """

    def close(self) -> None:
        """Cancels the call, unless all of it was read."""


class Sender(Protocol):
    """The pipeline's transport: aiohttp in the server, httpx in the library, or the stub."""

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> Reply:
        """Raises a Refusal if no reply comes."""


async def read_up_to(reply: Reply, limit: int) -> tuple[bytes, bool]:
    """Returns the start of the body, and whether that is all of it."""
    chunks: list[bytes] = []
    size = 0
    while size <= limit:
        if not (chunk := await reply.read()):
            return b"".join(chunks), True
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks), False
