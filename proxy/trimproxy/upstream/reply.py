"""An upstream's reply, from its headers on."""

from typing import Protocol

from trimproxy.upstream.caller import Headers


class Reply(Protocol):
    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Headers: ...

    async def read(self) -> bytes:
        """The bytes that have arrived, still in their content encoding; empty at the end. Raises a Refusal."""

    def close(self) -> None:
        """Cancels the call, unless all of it was read."""


async def read_up_to(reply: Reply, limit: int) -> tuple[bytes, bool]:
    """The start of the body, and whether that is all."""
    chunks: list[bytes] = []
    size = 0
    while size <= limit:
        if not (chunk := await reply.read()):
            return b"".join(chunks), True
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks), False
