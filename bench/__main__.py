"""The proxy beside a bare relay, CliffCompaction and the LiteLLM proxy: CPU, latency and memory."""

import argparse
import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from statistics import median

import uvloop

from bench import page, peers
from bench.chart import chart
from bench.clients import CLIENTS, Round, Workload, in_turn, percentile, play
from bench.conversations import MODEL, requests
from bench.page import figure
from bench.servers import BUDGET, Launcher, Server, bare_relay, running, trimproxy
from bench.upstream import Upstream, running_upstream
from trimproxy.counting.counters import counter_for

SERVERS: dict[str, tuple[str, Launcher]] = {
    "trimproxy": ("trimproxy", trimproxy()),
    "bare": ("Bare relay", bare_relay),
    "cliff": ("CliffCompaction", peers.cliffcompaction),
    "litellm": ("LiteLLM", peers.litellm),
}
WORKLOADS = {
    "short": Workload("Short chat", "chat", 200, steps=30, each=4),
    "chat": Workload("Growing 15k-token chat", "chat", 15_000, steps=10, each=4),
    "agent": Workload("Growing 100k-token agent run", "agent", 100_000, steps=10, each=2),
    "first": Workload("First sight of 100k tokens", "agent", 100_000, steps=0, each=8),
}
CHART = page.PAGE.with_suffix(".svg")


@dataclass
class Result:
    tokens_sent: int
    rounds: list[Round] = field(default_factory=list)
    resident_mb: float = 0

    @property
    def cpu_ms(self) -> float:
        return median(round.cpu_ms for round in self.rounds)

    def latency_ms(self, share: float) -> float:
        return percentile([latency for round in self.rounds for latency in round.latencies_ms], share)


def tokens_of(body: bytes) -> int:
    """Of the messages' texts and calls, without framing."""
    texts = []
    for message in json.loads(body)["messages"]:
        texts += [message.get("content") or "", *(c["function"]["arguments"] for c in message.get("tool_calls") or ())]
    return sum(map(counter_for(MODEL, None, "chat").text, texts))


async def measure(
    servers: dict[str, Server], upstream: Upstream, workload: Workload, options: argparse.Namespace
) -> dict[str, Result]:
    results = {}
    warm_up = requests(f"warm {workload.title}", workload.kind, workload.tokens, min(workload.steps, 2) + 1)
    for name, server in servers.items():
        await in_turn(server, warm_up)
        results[name] = Result(tokens_of(upstream.last_body))
    for number in range(options.rounds):  # the servers take turns, so that a noisy minute touches them all
        clients = workload.conversations(f"{workload.kind}{workload.tokens}.{workload.steps}.{number}", options.clients)
        for name, server in servers.items():
            result = results[name]
            if not any(round.is_cut_short for round in result.rounds):
                result.rounds.append(round := await play(server, clients, options.seconds))
                result.resident_mb = server.resident_mb()
                page.progress(f"{workload.title}, {name}: {figure(round.cpu_ms)} ms CPU a request")
    return results


async def compare(options: argparse.Namespace) -> dict[str, dict[str, Result]]:
    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(running_upstream())
        servers = {
            name: await stack.enter_async_context(running(launcher, upstream.origin))
            for name, launcher in map(SERVERS.__getitem__, options.servers)
        }
        workloads = map(WORKLOADS.__getitem__, options.workloads)
        return {workload.title: await measure(servers, upstream, workload, options) for workload in workloads}


def rows(title: str, results: dict[str, Result]) -> list[list[str]]:
    ours = results.get("trimproxy")
    return [
        [
            "" if at else title,
            name,
            figure(result.cpu_ms),
            f"{result.cpu_ms / ours.cpu_ms:,.1f}×" if ours else "",
            figure(result.latency_ms(0.5)),
            figure(result.latency_ms(0.99)),
            f"{result.resident_mb:,.0f}",
            f"{result.tokens_sent:,}" + " (over)" * (result.tokens_sent > BUDGET),
            f"{sum(len(round.latencies_ms) for round in result.rounds):,}",
        ]
        for at, (name, result) in enumerate(results.items())
    ]


def draw(found: dict[str, dict[str, Result]]) -> str:
    measures: dict[str, Callable[[Result], float]] = {
        "CPU a request, ms (log)": lambda result: result.cpu_ms,
        "Median latency, ms (log)": lambda result: result.latency_ms(0.5),
        "Resident memory, MB (log)": lambda result: result.resident_mb,
    }
    return chart(
        {
            title: {workload: {name: read(r) for name, r in results.items()} for workload, results in found.items()}
            for title, read in measures.items()
        }
    )


def main() -> None:
    parser = page.parser(__doc__)
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS), help="which to run")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="which to run")
    parser.add_argument("--clients", type=int, default=CLIENTS, help="at once")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--seconds", type=float, default=10, help="a round that takes longer stops, and is the last")
    options = parser.parse_args()
    found = uvloop.run(compare(options))
    headings = ["Workload", "Server", "CPU a request, ms", "Against trimproxy", "Median, ms", "p99, ms", "Memory, MB"]
    body = [row for title, results in found.items() for row in rows(title, results)]
    blocks = [
        page.table([*headings, "Tokens sent on", "Requests"], body, labels=2),
        f"{options.clients} clients, a budget of {BUDGET:,} tokens, "
        f"CliffCompaction {peers.CLIFF_VERSION}, LiteLLM {peers.LITELLM_VERSION}.",
    ]
    if write := page.should_write(parser, options):
        CHART.write_text(draw(found), "utf-8")
        blocks.insert(0, f"![CPU, latency and memory of each server, as in the table below]({CHART.name})")
    page.publish("comparison", blocks, write=write)


if __name__ == "__main__":
    main()
