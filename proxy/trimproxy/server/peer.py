"""What the HTTP protocol knows of a client's socket. ASGI tells it only at the price of a timer and a task."""

import asyncio
from collections.abc import Callable

STATE_KEY = "peer"  # Each request finds its peer under this key in `scope["state"]`.


class ClientLeft(Exception):
    pass


class Peer:
    is_sending = False  # More of a request has yet to arrive.
    on_close: Callable[[], None] | None = None


class Watch:
    """A `with` block that is cancelled if the peer closes its socket, and then ends in ClientLeft."""

    def __init__(self, peer: Peer) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._peer, self._task, self._has_left = peer, task, False

    def __enter__(self) -> None:
        self._peer.on_close = self._cancel

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._peer.on_close == self._cancel:  # The next request on this socket may have begun.
            self._peer.on_close = None
        if kind is asyncio.CancelledError and self._has_left and not self._task.uncancel():
            raise ClientLeft from None

    def _cancel(self) -> None:
        self._has_left = self._task.cancel()
