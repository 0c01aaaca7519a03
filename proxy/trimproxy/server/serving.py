"""What it takes to run the server: a listening socket, a store that opens, uvicorn's settings, and worker processes."""

import asyncio
import errno
import logging
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address

import uvicorn
from uvicorn.supervisors import Multiprocess

from trimproxy.refusal import SetupError
from trimproxy.server import logs
from trimproxy.server.http11 import Http11
from trimproxy.store.database import Store

BACKLOG = 4096
# This is longer than any common client or front proxy waits, so that they are the ones to close.
KEEP_ALIVE_SECONDS = 75

log = logging.getLogger("trimproxy")

# A worker counts as hung after this long. One that starts on a busy machine can need several seconds.
SILENCE_SECONDS = 15


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what holds it, or pass another --port.") from None
        raise SetupError(f"Cannot listen on {host}, port {port} ({error}). Check --host and --port.") from None


def allow_many_connections() -> None:
    """Raises the limit on open files, which is usually 1,024. Each request under way takes two."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def is_on_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def origin_of(listener: socket.socket) -> str:
    """Returns the listener's address as a client on this machine would write it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def check_store(location: str) -> None:
    """Opens the store once, before any worker does.

    That makes its tables, and raises SetupError for a mistake that waiting would not mend.
    """
    with closing(Store(location)) as store:
        asyncio.run(store.open())


def server_settings(make_app: Callable[[], object], workers: int, grace: int) -> uvicorn.Config:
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


@contextmanager
def serving_on_thread(app: object, listeners: list[socket.socket], grace: int, log_file: str) -> Iterator[None]:
    """Serves for as long as the block lasts. Off the main thread, uvicorn leaves the signals alone."""
    server = uvicorn.Server(server_settings(lambda: app, workers=1, grace=grace))
    thread = threading.Thread(target=server.run, args=[listeners], daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise SetupError(f"The proxy did not start. {log_file} has the cause.")
        yield
    finally:
        server.should_exit = True
        thread.join()
        logs.flush()


class Workers(Multiprocess):
    """The parent of several processes on one port. It replaces any that dies."""

    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        super().keep_subprocess_alive()
        for worker in before:
            if worker not in self.processes:
                log.warning("Worker %s died (%s). A new one takes its place.", worker.pid, _cause(worker.exitcode or 0))
        with suppress(OSError):  # A log that nobody reads any more is no reason to stop.
            logs.flush()

    def terminate_all(self) -> None:
        for listener in self.sockets:
            # An open listener would leave new clients queued and unanswered for as long as streams take to finish.
            listener.close()
        super().terminate_all()


def _cause(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit code {exit_code}"
    if -exit_code == signal.SIGKILL:
        return f"killed: by hand, for lack of memory, or after {SILENCE_SECONDS} s of silence"
    return f"signal {-exit_code}"


def stop_with_parent() -> None:
    """Has a worker stop as on SIGTERM once its parent is gone, which frees the port. Without a parent, does nothing."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        log.warning("The parent process is gone, so this worker stops.")
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
