"""What the ledger costs a request, and how fast the dashboard opens on a large one.

    python -m bench.ledger [--rows 1000000] [--turns 20] [--store postgresql://…] [--browser]

It fills an empty store through `Ledger`, with conversations that take turns, spread over 90 days.
"""

import argparse
import asyncio
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import yaml
from playwright.async_api import async_playwright
from starlette.requests import Request

from bench.servers import KEY, TRIMPROXY, Launch, running
from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.ledger.ledger import Ledger, catch_up
from trimproxy.ledger.metrics import Metrics
from trimproxy.ledger.record import Lineage, Record
from trimproxy.policy.loading import from_bytes
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Upstream
from trimproxy.server.reports import REPORTS, report
from trimproxy.store.database import Store
from trimproxy.store.schema import conversations

DAYS = 90
AT_ONCE = 2000  # conversations under way, so that few of a batch's calls share one
USERS = 500
BUDGET = 8000
MODELS = ["gpt-5.5", "gpt-5.4", "gpt-5.4-mini", "claude-sonnet-5-5", "claude-opus-4-5", "claude-haiku-4-5"]
ROUTES = [Route(model, "defaults", ModelPolicy(), Upstream("http://127.0.0.1/v1")) for model in MODELS]
# The dashboard asks for these.
PAGE = {"overview": "limit=1000", "conversations": "limit=8&points=120", "users": "limit=8"}

# Gives the time from the start of navigation to the first frame that has every panel.
DRAWN = """window.drawn = new Promise((done) => {
  const parts = ["#tokens-chart rect", "#conversations td", "#models td", "#users td"];
  const look = () => parts.every((part) => document.querySelector(part))
    ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
  look();
})"""


def conversation(dice: random.Random, turns: int) -> Iterator[Record]:
    route, user = dice.choice(ROUTES), f"user-{dice.randrange(USERS)}"
    earlier: tuple[bytes, ...] = ()
    before = after = dropped = 0
    for _ in range(1 + round(dice.expovariate(1) * (turns - 1))):
        own, added, cached = dice.randbytes(16), dice.randrange(200, 900), after
        before, after = before + added, after + added
        if after > BUDGET:
            after, dropped, cached = BUDGET // 2, dropped + 14, 0
        yield Record(
            at=0, seconds=1.5, tenant="team", user=user, session=None, lineage=Lineage(own, earlier), api="chat",
            route=route, status=200, tokens_before=before, tokens_after=after, budget=BUDGET, dropped=dropped,
            usage=Usage(after, 150, cached), id=own.hex()[:16],
        )  # fmt: skip
        earlier = (own, *earlier[:3])


def traffic(rows: int, turns: int) -> Iterator[Record]:
    """The first `rows` records lie in the past, and the rest are stamped as they are made."""
    dice, start = random.Random(1), time.time() - DAYS * 86_400
    under_way = [conversation(dice, turns) for _ in range(AT_ONCE)]
    made = 0
    while True:
        slot = dice.randrange(AT_ONCE)
        if (record := next(under_way[slot], None)) is None:
            under_way[slot] = conversation(dice, turns)
            continue
        record.at = start + made / rows * DAYS * 86_400 if made < rows else time.time()
        made += 1
        yield record


async def cost(ledger: Ledger, metrics: Metrics, records: Iterator[Record], rate: int) -> None:
    """One flush for each `rate` records, as a server that takes so many a second makes."""
    on_loop, in_all = [], []
    for _ in range(15):
        batch = list(islice(records, rate))
        started = time.process_time()
        for record in batch:
            ledger.record(record)
            metrics.observe(record)
        on_loop.append(time.process_time() - started)
        await ledger.flush()
        metrics.flush()
        in_all.append(time.process_time() - started)
    each, hot = (1e6 * statistics.mean(times) / rate for times in (in_all, on_loop))
    print(f"{rate:>5} requests a second: {each:7.1f} µs of CPU each, {hot:.1f} of them on the request path")


async def reads(store: Store, ledger: Ledger) -> None:
    policy = from_bytes(b"defaults: {upstream: stub}", Path("policies.yaml"))
    services = SimpleNamespace(store=store, ledger=ledger, live=SimpleNamespace(policy=policy))
    for last in ("1h", "24h", "7d", "30d", "all"):
        medians = []
        for name, query in PAGE.items():
            request, times = Request({"type": "http", "query_string": f"{query}&last={last}&wait=0".encode()}), []
            for _ in range(5):
                started = time.perf_counter()
                await report(REPORTS[name], services, request)
                times.append(time.perf_counter() - started)
            medians.append(f"{name} {1000 * statistics.median(times):.0f} ms")
        print(f"last {last:>3}: {', '.join(medians)}")


async def opening(location: str) -> None:
    def launch(folder: Path, port: int, _: str) -> Launch:
        nonlocal link
        link = f"http://127.0.0.1:{port}/trim/#key={KEY}"
        policy = {"defaults": {"upstream": "stub"}, "store": location, "admin_key_env": "BENCH_ADMIN_KEY"}
        (folder / "policies.yaml").write_text(yaml.safe_dump(policy | {"ledger_days": 2 * DAYS}))
        return Launch([*TRIMPROXY, "serve", "--port", str(port)])

    link = ""
    async with running(launch, ""), async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        await asyncio.sleep(3)  # the proxy loads its tokenizer and prices
        for last in ("7d", "all"):
            times = []
            for _ in range(7):
                async with await browser.new_context() as empty_cache:
                    page = await empty_cache.new_page()
                    await page.add_init_script(f"sessionStorage.setItem('trimproxy-last', '{last}'); {DRAWN}")
                    await asyncio.sleep(0.5)  # the tab's own start
                    await page.goto(link)
                    times.append(await page.evaluate("window.drawn"))
            print(f"last {last:>3}: Chromium draws it in {statistics.median(times):.0f} ms, {max(times):.0f} at worst")


async def measure(location: str, folder: str, rows: int, turns: int) -> None:
    store = Store(location)
    if store.run_sync(lambda connection: connection.execute(conversations.select().limit(1)).first()):
        raise SystemExit("The store already has a ledger. Name an empty one.")
    ledger, records = Ledger(store, DAYS), traffic(rows, turns)
    prices.load()
    for left in range(rows, 0, -20_000):
        for record in islice(records, min(left, 20_000)):
            ledger.record(record)
        await ledger.flush()
    await catch_up(store, wait=True)
    print(f"{rows:,} rows, {turns} turns a conversation on average")
    await reads(store, ledger)
    for rate in (1000, 100, 10, 1):
        await cost(ledger, Metrics(folder), records, rate)
    await store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=20, help="the mean length of a conversation")
    parser.add_argument("--store", help="an empty store, which is left filled; unset, a temporary SQLite file")
    parser.add_argument("--browser", action="store_true", help="also time the page in Chromium")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.store or str(Path(folder, "ledger.sqlite"))
        location = location if "://" in location else str(Path(location).absolute())
        asyncio.run(measure(location, folder, options.rows, options.turns))
        if options.browser:
            asyncio.run(opening(location))
        if "://" not in location:
            print(f"The file takes {Path(location).stat().st_size / options.rows:.0f} bytes a row")


if __name__ == "__main__":
    main()
