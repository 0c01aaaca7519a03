"""Several processes on one port: the parent that replaces its workers, and the worker that follows its parent."""

import logging
import multiprocessing
import signal
import threading
from contextlib import suppress

from uvicorn.supervisors import Multiprocess

from trimproxy.server import logs

log = logging.getLogger("trimproxy")

SILENCE_SECONDS = 15  # after which a worker counts as hung; one that starts on a busy machine can need several


class Workers(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        super().keep_subprocess_alive()
        for worker in before:
            if worker not in self.processes:
                log.warning("Worker %s died (%s). A new one takes its place.", worker.pid, _cause(worker.exitcode or 0))
        with suppress(OSError):  # a log that nobody reads any more is no reason to stop
            logs.flush()

    def terminate_all(self) -> None:
        for listener in self.sockets:
            listener.close()  # or new clients would queue, unanswered, for as long as streams take to finish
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
