"""A listening socket, or an error that says why there is none."""

import errno
import socket
from ipaddress import ip_address

from trimproxy.refusal import SetupError

BACKLOG = 4096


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
