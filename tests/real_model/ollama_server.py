"""Ollama serving SmolLM2-135M-Instruct on loopback, as scripts/real_model.sh sets it up."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.harness import PATIENCE, wait_for
from tests.real_model.llama import HOME, WEIGHTS

PROGRAM = HOME / "ollama" / "bin" / "ollama"
ABSENT = None if PROGRAM.exists() and WEIGHTS.exists() else "Ollama is not set up: run scripts/real_model.sh"


@contextmanager
def ollama_server(folder, window, models):
    """Yields its URL. It has the model under each of these names, and keeps all its files in the folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    env = {"HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(window), "OLLAMA_NO_CLOUD": "1"}
    env["PATH"] = os.environ["PATH"]
    (folder / "Modelfile").write_text(f"FROM {WEIGHTS}\nPARAMETER temperature 0\nPARAMETER num_thread 1\n")
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen([PROGRAM, "serve"], env=env, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            wait_for(lambda: process.poll() is not None or _is_up(host))
            assert process.poll() is None, (folder / "log").read_text(errors="replace")
            first, *others = models
            for command in (["create", first], *(["cp", first, other] for other in others)):
                subprocess.run([PROGRAM, *command], cwd=folder, env=env, capture_output=True, check=True)
            yield f"http://{host}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Each loaded model is a process of its own.


def _is_up(host):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{host}/api/version", timeout=PATIENCE, trust_env=False).is_success
    return False
