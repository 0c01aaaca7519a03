"""What each feature and command costs, on small and large inputs."""

import argparse
import asyncio
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any
from zlib import crc32

import uvloop

from bench import page
from bench.clients import CLIENTS, Workload, in_turn, path_of, play
from bench.conversations import MODEL, requests
from bench.page import figure
from bench.servers import TRIMPROXY, Server, bare_relay, environment, running, trimproxy
from bench.upstream import Upstream, events, running_upstream, streaming, whole
from trimproxy.dialects import DIALECTS

PARTS = ("features", "streams", "commands")
SMALL = Workload("15k-token chat", "chat", 15_000, steps=10, each=1)
LARGE = Workload("100k-token agent run", "agent", 100_000, steps=10, each=1)
FIRST = Workload("First sight of 100k", "agent", 100_000, steps=0, each=2)
USER = "ada"
FEW_WORDS, MANY_WORDS = 10, 2000
BETWEEN_EVENTS = 0.002  # so that events arrive one at a time, as a model's do


@dataclass(frozen=True)
class Feature:
    title: str
    model: str
    rules: dict[str, Any] = field(default_factory=dict)
    api: str = "chat"
    sign: bytes = b""  # in a request that went upstream, if the feature did its work
    settings: dict[str, Any] = field(default_factory=dict)  # These bind every model, so they get their own server.


DEFAULT = Feature("Chat Completions", MODEL, sign=b"<history_extract>")
FEATURES = [
    Feature("Messages", "claude-sonnet-4-5", api="messages"),
    Feature("Responses", f"{MODEL}-responses", api="responses"),
    Feature("Ollama", "qwen3", api="ollama"),
    Feature("Plain dropping", f"{MODEL}-plain", {"summary": False, "keep_first": False}),
    Feature("`summary: true`", f"{MODEL}-summary", {"summary": True}, sign=b"<history_summary>"),
    Feature("`recall: false`", f"{MODEL}-no-recall", {"recall": False}),
    Feature("`recall: true`", f"{MODEL}-recall", {"recall": True}, sign=b"<recalled_history>"),
    Feature("`facts: true`", f"{MODEL}-facts", {"facts": True}, sign=b"Oslo"),
    Feature("An alias", "short", {"model": MODEL}, sign=MODEL.encode()),
    Feature("`caps`", MODEL, settings={"caps": {"user": {"usd": 100_000}, "client": {"usd": 100_000}}}),
    Feature("`capture`", MODEL, settings={"capture": "captured"}),
]


async def feature_row(server: Server, upstream: Upstream, feature: Feature, options: argparse.Namespace) -> list[str]:
    """Gives each cost as a multiple of the default's, which is measured just before it."""
    async with AsyncExitStack() as stack:
        own = server
        if feature.settings:
            own = await stack.enter_async_context(running(trimproxy(settings=feature.settings), upstream.origin))
        await warm_up(own, upstream, feature)
        row = [feature.title]
        for workload in SMALL, LARGE, FIRST:
            default = await cpu_ms(server, DEFAULT, workload, f"beside {feature.title}", options)
            row.append(f"{await cpu_ms(own, feature, workload, feature.title, options) / default:.1f}×")
    page.progress(" | ".join(row))
    return row


async def cpu_ms(server: Server, feature: Feature, workload: Workload, seed: str, options: argparse.Namespace) -> float:
    seed = f"{crc32(seed.encode())}.{workload.tokens}.{workload.steps}"
    clients = workload.conversations(seed, options.clients, feature.api, model=feature.model, user=USER)
    return (await play(server, clients, options.seconds, feature.api)).cpu_ms


async def warm_up(server: Server, upstream: Upstream, feature: Feature) -> None:
    bodies = requests(f"warm {feature.model}", SMALL.kind, SMALL.tokens, 3, feature.api, model=feature.model, user=USER)
    await in_turn(server, bodies, feature.api)
    if feature.sign not in upstream.last_body or len(upstream.last_body) >= len(bodies[-1]):
        raise RuntimeError(f"{feature.title} did not do its work.")


async def first_byte_ms(server: Server, body: bytes, api: str) -> float:
    began = time.perf_counter()
    async with server.http.post(path_of(api), data=body) as reply:
        reply.raise_for_status()
        await reply.content.readany()
        waited = time.perf_counter() - began
        await reply.read()
    return 1000 * waited


async def stream_row(server: Server, upstream: Upstream, api: str, options: argparse.Namespace) -> list[str]:
    """The cost of an event is the difference between long streams and short ones."""
    spent, body = [], requests("stream", "chat", 200, api=api, stream=True)[0]
    for words in FEW_WORDS, MANY_WORDS:
        upstream.handler = streaming(words, BETWEEN_EVENTS)
        began = server.cpu_seconds()
        await asyncio.gather(*(first_byte_ms(server, body, api) for _ in range(options.clients)))
        spent.append((server.cpu_seconds() - began, options.clients * len(events(DIALECTS[api], words))))
    (short_seconds, short_events), (long_seconds, long_events) = spent
    row = [figure(1e6 * (long_seconds - short_seconds) / (long_events - short_events))]
    upstream.handler = streaming(FEW_WORDS, 0)
    for workload in replace(SMALL, tokens=200), SMALL, LARGE:
        bodies = requests(f"stream {api}{workload.tokens}", workload.kind, workload.tokens, 30, api, stream=True)
        row.append(figure(median([await first_byte_ms(server, body, api) for body in bodies])))
    upstream.handler = whole
    return row


def command_seconds(folder: Path, *arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([*TRIMPROXY, *arguments], cwd=folder, env=environment(folder), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


async def command_rows(used: Server, upstream: Upstream, repeats: int) -> AsyncIterator[list[str]]:
    async def row(title: str, folder: Path, *arguments: str) -> list[str]:
        times = [await asyncio.to_thread(command_seconds, folder, *arguments) for _ in range(repeats)]
        return [title, figure(median(times))]

    starts = []
    for _ in range(repeats):
        async with running(trimproxy(), upstream.origin) as fresh:
            starts.append(fresh.ready_seconds)
    yield ["`serve`, until it answers", figure(median(starts))]
    async with running(trimproxy(), upstream.origin) as fresh:
        yield await row("`--help`", fresh.folder, "--help")
        yield await row("`check`", fresh.folder, "check")
        for tokens in 200, 100_000:
            (fresh.folder / "request.json").write_bytes(requests("explain", "chat", tokens)[0])
            yield await row(f"`explain`, a chat of {tokens:,} tokens", fresh.folder, "explain", "request.json")
        await in_turn(fresh, requests("report", "chat", 200, 10))
        for server in fresh, used:
            calls = await server.booked()
            yield await row(f"`report`, {calls:,} requests in the ledger", server.folder, "report")
            yield await row(f"`advise`, {calls:,} requests in the ledger", server.folder, "advise")


async def measure(options: argparse.Namespace) -> list[str]:
    features, blocks = list(FEATURES), []
    if options.tokenizer:
        features.append(
            Feature(f"`hf:` tokenizer ({options.tokenizer.name})", "own", {"tokenizer": f"hf:{options.tokenizer}"})
        )
    launcher = trimproxy({feature.model: feature.rules for feature in features if feature.rules})
    async with running_upstream() as upstream, running(launcher, upstream.origin) as server:
        if "features" in options.parts:
            facts = {"name": "Ada", "city": "Oslo", "diet": "no nuts"}
            (await server.http.put(f"/trim/api/facts/{USER}", json=facts, raise_for_status=True)).release()
            await warm_up(server, upstream, DEFAULT)
            rows = [await feature_row(server, upstream, feature, options) for feature in features]
            blocks.append(page.table(["CPU, against the default", SMALL.title, LARGE.title, FIRST.title], rows))
        if "streams" in options.parts:
            rows = [[f"`{path_of(api)}`", *await stream_row(server, upstream, api, options)] for api in DIALECTS]
            async with running(bare_relay, upstream.origin) as relay:
                rows.append(["Bare relay", *await stream_row(relay, upstream, "chat", options)])
            sizes = [f"First byte, ms: {size}" for size in ("short chat", SMALL.title, LARGE.title)]
            blocks.append(page.table(["Stream", "CPU an event, µs", *sizes], rows))
        if "commands" in options.parts:
            rows = [row async for row in command_rows(server, upstream, options.repeats)]
            blocks.append(page.table(["Command", "Seconds"], rows))
    return blocks


def main() -> None:
    parser = page.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="which to run")
    parser.add_argument("--tokenizer", type=lambda name: Path(name).resolve(), help="a folder for `hf:` to load")
    parser.add_argument("--clients", type=int, default=CLIENTS, help="at once")
    parser.add_argument("--seconds", type=float, default=4, help="after which a workload is cut short")
    parser.add_argument("--repeats", type=int, default=3, help="of each command; the median is shown")
    options = parser.parse_args()
    page.publish("features", uvloop.run(measure(options)), write=page.should_write(parser, options, "tokenizer"))


if __name__ == "__main__":
    main()
