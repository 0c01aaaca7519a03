"""One worker under load: memory, many streams, very large requests and a soak. Fails if a reply is lost or mixed."""

import argparse
import asyncio
import json
import resource
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from itertools import count, islice
from random import Random
from statistics import median

import aiohttp
import uvloop
from aiohttp import web

from bench import page
from bench.clients import CLIENTS, in_turn, path_of, post
from bench.conversations import MODEL, Kind, requests
from bench.page import figure
from bench.servers import Server, running, trimproxy
from bench.upstream import Upstream, open_stream, running_upstream
from trimproxy.dialects import DIALECTS

Rows = AsyncIterator[tuple[str, str]]

EVENTS, BETWEEN_EVENTS, OPENING_SECONDS = 50, 0.1, 60
PROBE_PAUSE = 0.002
REPEATS = 5
SOAK_MARKS = 10
SOAK_MIX: dict[tuple[Kind, int], int] = {
    ("chat", 200): 80,
    ("chat", 10_000): 12,
    ("agent", 20_000): 7,
    ("agent", 100_000): 1,
}


async def idle(server: Server, upstream: Upstream, options: argparse.Namespace) -> Rows:
    async with running(trimproxy(), upstream.origin) as fresh:
        await asyncio.sleep(3)
        yield "Idle, before any request", f"{fresh.resident_mb():.0f} MB resident"
    began = server.cpu_seconds()
    await asyncio.sleep(3)
    yield (
        "Idle, with one tokenizer loaded",
        (f"{server.resident_mb():.0f} MB resident, {(server.cpu_seconds() - began) / 3:.1%} of a core"),
    )


def events_of(name: str) -> list[bytes]:
    return [b'data: {"choices":[{"delta":{"content":"%b %d"}}]}\n\n' % (name.encode(), n) for n in range(EVENTS)]


async def streams(server: Server, upstream: Upstream, options: argparse.Namespace) -> Rows:
    """No stream gets its second event until every one has had its first."""
    all_open, opened = asyncio.Event(), count(1)

    async def answer(request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        stream = await open_stream(request)
        for event in events_of(json.loads(body)["user"]):
            await stream.write(event)
            await all_open.wait()
            await asyncio.sleep(BETWEEN_EVENTS)
        return stream

    async def is_intact(name: str) -> bool:
        with suppress(aiohttp.ClientError):
            body = requests(name, "chat", 1000, stream=True, user=name)[0]
            async with server.http.post(path_of("chat"), data=body) as reply:
                start = await reply.content.readany()
                if next(opened) == options.streams:
                    all_open.set()
                return start + await reply.content.read() == b"".join(events_of(name))
        return False

    upstream.handler = answer
    clients = asyncio.gather(*(is_intact(f"stream{number}") for number in range(options.streams)))
    await asyncio.wait_for(all_open.wait(), OPENING_SECONDS)
    resident = server.resident_mb()
    if broken := (await clients).count(False):
        raise RuntimeError(f"{broken} of {options.streams} streams were lost or mixed.")
    yield f"{options.streams:,} streams open at once, {EVENTS} events each", f"None lost or mixed; {resident:.0f} MB"


async def longest_wait_ms(server: Server, during: asyncio.Future[float]) -> float:
    """Of small requests that are sent one after another."""
    probe = requests("probe", "chat", 200)[0]
    waits: list[float] = []
    while not waits or not during.done():
        waits.append(await post(server, probe))
        await asyncio.sleep(PROBE_PAUSE)
    return max(waits)


async def hold_up(server: Server, upstream: Upstream, options: argparse.Namespace) -> Rows:
    usual = await longest_wait_ms(server, asyncio.ensure_future(asyncio.sleep(0.5, 0.0)))
    yield "Slowest small request in half a second with no large one", f"{figure(usual)} ms"
    kinds: dict[Kind, str] = {"agent": "agent run", "chat": "chat"}
    for kind, title in kinds.items():
        waits, times = [], []
        for number in range(REPEATS):
            large = asyncio.ensure_future(post(server, requests(f"large {kind}{number}", kind, options.tokens)[0]))
            waits.append(await longest_wait_ms(server, large))
            times.append(large.result())
        yield (
            f"Slowest small request beside a new {options.tokens:,}-token {title}",
            (
                f"{figure(median(waits))} ms (worst of {REPEATS} tries: {figure(max(waits))}); "
                f"the large one takes {figure(median(times))} ms"
            ),
        )


async def growth(server: Server, upstream: Upstream, options: argparse.Namespace) -> Rows:
    last = None
    for tokens in options.tokens // 100, options.tokens // 10, options.tokens:
        chats = [requests(f"growth {tokens}.{number}", "chat", tokens, 2) for number in range(REPEATS)]
        times = [median(each) for each in zip(*[await in_turn(server, bodies) for bodies in chats], strict=True)]
        shown = [f"{figure(ms)} ms" + (f" ({ms / last[at]:.1f}×)" if last else "") for at, ms in enumerate(times)]
        messages, last = len(json.loads(chats[0][0])["messages"]), times
        yield f"A chat of {messages:,} messages", f"First sight {shown[0]}; next turn {shown[1]}"


def varied(client: int) -> Iterator[tuple[bytes, str]]:
    """New conversations for ever, of every size and API, each with a user and now and then a model of its own."""
    dice = Random(client)
    for number in count():
        name, api = f"soak{client}.{number}", dice.choice(list(DIALECTS))
        [(kind, tokens)] = dice.choices(list(SOAK_MIX), list(SOAK_MIX.values()))
        model = f"{MODEL}-{name}" if dice.random() < 0.05 else MODEL
        for body in requests(name, kind, tokens, dice.randint(1, 20), api, user=name, model=model):
            yield body, api


async def soak(server: Server, upstream: Upstream, options: argparse.Namespace) -> Rows:
    each = max(1, options.requests // SOAK_MARKS // CLIENTS)

    async def send(bodies: Iterator[tuple[bytes, str]]) -> None:
        for body, api in islice(bodies, each):
            await post(server, body, api)

    clients, resident, total = list(map(varied, range(CLIENTS))), [], each * CLIENTS * SOAK_MARKS
    earlier, began = await server.booked(), time.perf_counter()
    for mark in range(1, SOAK_MARKS + 1):
        await asyncio.gather(*map(send, clients))
        resident.append(f"{server.resident_mb():.0f}")
        page.progress(f"Soak: {mark * each * CLIENTS:,} requests, {resident[-1]} MB")
    rate = total / (time.perf_counter() - began)
    booked = await server.booked() - earlier
    yield f"Soak of {total:,} requests from {CLIENTS} clients", f"{rate:,.0f} a second; {booked:,} in the ledger"
    yield "Resident after each tenth of the soak", f"{', '.join(resident)} MB"


PARTS = {"idle": idle, "streams": streams, "hold-up": hold_up, "growth": growth, "soak": soak}


async def measure(options: argparse.Namespace) -> list[tuple[str, str]]:
    rows = []
    for part in options.parts:
        async with running_upstream() as upstream, running(trimproxy(), upstream.origin) as server:
            await in_turn(server, requests("warm", "chat", 10_000, 3))
            await server.booked()
            async for row in PARTS[part](server, upstream, options):
                page.progress(": ".join(row))
                rows.append(row)
    return rows


def main() -> None:
    parser = page.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="which to run")
    parser.add_argument("--streams", type=int, default=2000, help="open at once")
    parser.add_argument("--tokens", type=int, default=1_000_000, help="in the largest request")
    parser.add_argument("--requests", type=int, default=200_000, help="in the soak")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # this process holds both ends of each stream
    table = page.table(["Load", "Result"], uvloop.run(measure(options)), labels=2)
    page.publish("load", [table], write=page.should_write(parser, options))


if __name__ == "__main__":
    main()
