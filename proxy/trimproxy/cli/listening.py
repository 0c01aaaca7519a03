"""What a command needs in order to serve: a listening socket, a store that opens, and uvicorn's settings."""

import errno
import socket
from collections.abc import Callable
from ipaddress import ip_address
from typing import TYPE_CHECKING

from trimproxy.refusal import SetupError

if TYPE_CHECKING:
    import uvicorn

BACKLOG = 4096
KEEP_ALIVE_SECONDS = 75  # longer than any common client's or front proxy's, so that they are the ones to close


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what holds it, or pass another --port.") from None
        raise SetupError(f"Cannot listen on {host}, port {port} ({error}). Check --host and --port.") from None


def is_on_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def origin_of(listener: socket.socket) -> str:
    """As a client on this machine would write it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def check_store(location: str) -> None:
    """Here a lasting mistake stops the start with its cause, and the tables are made before any worker wants them."""
    import asyncio

    from trimproxy.store.database import Store

    store = Store(location)
    try:
        asyncio.run(store.open())
    finally:
        store.close_sync()


def server_settings(make_app: Callable[[], object], workers: int, grace: int) -> "uvicorn.Config":
    import uvicorn

    from trimproxy.server.http11 import Http11
    from trimproxy.server.workers import SILENCE_SECONDS

    return uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        lifespan="on",
        http=Http11,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=grace,
        timeout_worker_healthcheck=SILENCE_SECONDS,
    )
