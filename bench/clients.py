"""Clients that each play conversations, one request after another, and what a server spends on them."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from bench.conversations import Kind, requests
from bench.servers import Server
from trimproxy.dialects import DIALECTS

CLIENTS = 16


@dataclass(frozen=True)
class Workload:
    title: str
    kind: Kind
    tokens: int
    steps: int  # requests that are measured after a conversation's first; with none, the first is
    each: int  # conversations a client

    def conversations(self, seed: str, clients: int, api: str = "chat", **fields: object) -> list[list[list[bytes]]]:
        """For each client, for each of its conversations, the requests."""
        return [
            [
                requests(f"{seed}.{c}.{n}", self.kind, self.tokens, self.steps + 1, api, **fields)
                for n in range(self.each)
            ]
            for c in range(clients)
        ]


@dataclass
class Round:
    latencies_ms: list[float]
    cpu_ms: float  # a request
    is_cut_short: bool


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def path_of(api: str) -> str:
    return DIALECTS[api].base_path + DIALECTS[api].path


async def post(server: Server, body: bytes, api: str = "chat") -> float:
    """Milliseconds to the end of the reply, which must be a success."""
    began = time.perf_counter()
    async with server.http.post(path_of(api), data=body) as reply:
        answer = await reply.read()
    if reply.status != 200:
        raise RuntimeError(f"The server answered {reply.status}: {answer[:500]!r}")
    return 1000 * (time.perf_counter() - began)


async def in_turn(server: Server, bodies: Iterable[bytes], api: str = "chat", until: float = math.inf) -> list[float]:
    """Sends at least one."""
    latencies = []
    for body in bodies:
        latencies.append(await post(server, body, api))
        if time.monotonic() > until:
            break
    return latencies


async def play(server: Server, clients: list[list[list[bytes]]], seconds: float, api: str = "chat") -> Round:
    """Opens the conversations, then measures the rest of them. Each of the two stops after `seconds`."""

    async def together(queues: list[list[bytes]]) -> list[list[float]]:
        until = time.monotonic() + seconds
        return await asyncio.gather(*(in_turn(server, queue, api, until) for queue in queues))

    measured = [[bodies[0] for bodies in client] for client in clients]
    if len(clients[0][0]) > 1:
        opened = await together(measured)
        measured = [
            [body for bodies in client[: len(done)] for body in bodies[1:]]
            for client, done in zip(clients, opened, strict=True)
        ]
    began = await server.settled_cpu_seconds()
    latencies = [latency for client in await together(measured) for latency in client]
    spent = await server.settled_cpu_seconds() - began
    return Round(latencies, 1000 * spent / len(latencies), len(latencies) < sum(map(len, measured)))
