"""Starts a server in a folder of its own, and reads its CPU time and memory from Linux."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import yaml

ROOT = Path(__file__).parents[1]
TRIMPROXY = [sys.executable, "-m", "trimproxy"]
BUDGET = 8000
KEY = "sk-key-of-the-benchmarks"
START_SECONDS = 120
SETTLE_SECONDS = 1.1  # the proxy writes its ledger once a second


@dataclass
class Launch:
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


Launcher = Callable[[Path, int, str], Launch]  # from a folder, a port and the upstream's origin


@dataclass
class Server:
    process: psutil.Process
    folder: Path
    http: aiohttp.ClientSession
    ready_seconds: float

    def cpu_seconds(self) -> float:
        """Of all its processes and their threads, past ones too. psutil's own figure moves in steps of 10 ms."""
        return sum(time.clock_gettime(_cpu_clock(process.pid)) for process in self._family())

    async def settled_cpu_seconds(self) -> float:
        """With the work that it put off."""
        await asyncio.sleep(SETTLE_SECONDS)
        return self.cpu_seconds()

    def resident_mb(self) -> float:
        return float(sum(process.memory_info().rss for process in self._family())) / 1e6

    async def booked(self) -> int:
        """The requests in the proxy's ledger."""
        async with self.http.get("/trim/api/overview", raise_for_status=True) as reply:
            return int((await reply.json())["total"]["requests"])

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) returns, which Python does not wrap."""
    return ~pid << 3 | 2


def environment(folder: Path) -> dict[str, str]:
    """None of the user's keys or proxy settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(ROOT), "BENCH_ADMIN_KEY": KEY}


def trimproxy(
    models: dict[str, dict[str, Any]] | None = None, settings: dict[str, Any] | None = None, **variables: str
) -> Launcher:
    def launch(folder: Path, port: int, upstream: str) -> Launch:
        policy = {
            "upstreams": {"mock": {"url": f"{upstream}/v1"}},
            "defaults": {"upstream": "mock", "budget": BUDGET},
            "models": models or {},
            "admin_key_env": "BENCH_ADMIN_KEY",
            **(settings or {}),
        }
        (folder / "policies.yaml").write_text(yaml.safe_dump(policy))
        return Launch([*TRIMPROXY, "serve", "--port", str(port)], variables)

    return launch


def bare_relay(folder: Path, port: int, upstream: str) -> Launch:
    return Launch([sys.executable, "-m", "bench.bare_relay", str(port), upstream])


@asynccontextmanager
async def running(launcher: Launcher, upstream: str) -> AsyncIterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="trimproxy-bench-") as name, Path(name, "output").open("wb") as output:
        folder = Path(name)
        launch = launcher(folder, port, upstream)
        began = time.perf_counter()
        process = psutil.Popen(
            launch.command,
            cwd=folder,
            env=environment(folder) | launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            async with aiohttp.ClientSession(
                f"http://127.0.0.1:{port}",
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
                headers={"authorization": f"Bearer {KEY}", "content-type": "application/json"},
            ) as http:
                while not await _answers(http):
                    if process.poll() is not None or time.perf_counter() > began + START_SECONDS:
                        sys.exit(f"{launch.command} did not start:\n{(folder / 'output').read_text()}")
                    await asyncio.sleep(0.01)
                yield Server(process, folder, http, time.perf_counter() - began)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
                psutil.wait_procs([process], timeout=20)
                process.kill()


async def _answers(http: aiohttp.ClientSession) -> bool:
    try:
        async with http.get("/healthz"):
            return True
    except aiohttp.ClientConnectionError:
        return False
