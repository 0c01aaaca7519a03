"""Holds back a stream's opening events for a moment, in case a refusal follows them."""

import asyncio

from trimproxy.dialects import Dialect
from trimproxy.dialects.answers import event_in
from trimproxy.dialects.streams import Events
from trimproxy.refusal import Refusal
from trimproxy.upstream.sender import Reply

HOLD_SECONDS = 2.0
LARGEST_OPENING = 1 << 20


class Opening:
    """Wraps a reply. Reading it gives all of that reply's bytes, those that were held back included."""

    def __init__(self, reply: Reply, dialect: Dialect) -> None:
        self.status, self.headers = reply.status, reply.headers
        self._reply, self._dialect = reply, dialect
        self._held = b""
        self._has_ended = False
        self._fault: Refusal | None = None
        self._is_holding = True
        # On some transports, cancelling a read loses bytes. So a read that outlasts the hold goes on in this task.
        self._gathering: asyncio.Task[bytes | None] | None = None

    async def hold(self) -> bytes | None:
        """Waits for the first event that is no opening, or until time is up. Returns its data if it is an error."""
        gathering = self._gathering = asyncio.create_task(self._gather())
        await asyncio.wait([gathering], timeout=HOLD_SECONDS)
        self._is_holding = False
        return gathering.result() if gathering.done() else None

    async def read(self) -> bytes:
        if self._gathering and not self._held:
            await self._gathering
            self._gathering = None
        if self._held:
            chunk, self._held = self._held, b""
            return chunk
        if self._fault:
            raise self._fault
        return b"" if self._has_ended else await self._reply.read()

    def close(self) -> None:
        if self._gathering:
            self._gathering.cancel()
        self._reply.close()

    async def _gather(self) -> bytes | None:
        events, replies = Events(self._dialect.stream), self._dialect.replies
        while self._is_holding and not self._has_ended and len(self._held) < LARGEST_OPENING:
            try:
                chunk = await self._reply.read()
            except Refusal as fault:  # It is raised later, once the client has what came before it.
                self._fault = fault
                return None
            self._held += chunk
            self._has_ended = not chunk
            for data in events.payloads(chunk):
                if not replies.is_opening(data):
                    return data if b"error" in data and replies.failed(event_in(data)) else None
        return None
