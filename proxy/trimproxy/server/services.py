"""The parts of one worker, how they start and stop, and the chores that run in the background meanwhile."""

import asyncio
import gc
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from starlette.types import Receive, Send

from trimproxy.budgets.windows import ServedModels
from trimproxy.captures.recorder import Recorder
from trimproxy.exchange import Exchange
from trimproxy.ledger import prices
from trimproxy.ledger.ledger import Ledger
from trimproxy.ledger.metrics import Metrics
from trimproxy.ledger.record import Record
from trimproxy.memory.facts import Facts
from trimproxy.memory.summary import Summariser
from trimproxy.pipeline import Pipeline
from trimproxy.policy.live import LivePolicy
from trimproxy.policy.loading import Overrides
from trimproxy.policy.schema import Settings
from trimproxy.server import logs
from trimproxy.server.connection import Load
from trimproxy.server.models import ModelLists
from trimproxy.spending.accounts import Accounts
from trimproxy.spending.gate import Gate
from trimproxy.spending.sharing import SpendingSharing
from trimproxy.store.database import Store
from trimproxy.store.errors import StoreDown
from trimproxy.store.learnt import Learnt
from trimproxy.store.learnt_sharing import LearntSharing
from trimproxy.store.summaries import StoredSummaries
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.http import Http
from trimproxy.upstream.sender import Sender

log = logging.getLogger("trimproxy")

SWITCH_SECONDS = 0.0005  # A thread that counts tokens may keep the event loop waiting for this long at a time.
YOUNG_OBJECTS = 20_000  # The garbage collector runs after this many new objects, which is less often than by default.
CLEAN_UP_SECONDS = 2  # When the server stops, cancelled requests get this long to clean up.


@dataclass(frozen=True)
class Options:
    config: Path
    overrides: Overrides
    # Settings that need a restart are read from these, so that a new worker agrees with the others.
    first_settings: Settings
    is_on_loopback: bool
    json_logs: bool = False
    shared_folder: str | None = None  # Workers leave their metrics and the last good policy here.


class Services:
    sender: Sender
    pipeline: Pipeline
    model_lists: ModelLists

    def __init__(self, options: Options) -> None:
        self.live = LivePolicy(options.config, options.overrides, options.shared_folder)
        settings = options.first_settings
        self.store = Store(settings.store or "")
        self.facts, self.ledger = Facts(self.store), Ledger(self.store, settings.ledger_days)
        self.metrics = Metrics(options.shared_folder)
        self.summaries = StoredSummaries(self.store)
        self.accounts, self.served, self.learnt = Accounts(), ServedModels(), Learnt()
        self.gate, self._spending = Gate(self.accounts), SpendingSharing(self.accounts, self.store)
        self._recorder = Recorder()

    async def live_through(self, receive: Receive, send: Send, load: Load) -> None:
        """Serves ASGI's lifespan: it starts the worker's parts and chores, and stops them when the server does."""
        await receive()
        http = Http()
        self.sender, sharing = StubSender(http), LearntSharing(self.learnt, self.store)
        summariser = Summariser(self.summaries, self._record, self.gate.admit_summariser)
        await self.store.open()
        self.pipeline = Pipeline(
            self.sender,
            self.learnt,
            summariser,
            facts=self.facts,
            looks_up_windows=True,
            served=self.served,
            on_finish=self._finish,
        )
        self.model_lists = ModelLists(self.sender)
        await sharing.sync()
        await self.share_spending()
        stopping: asyncio.Future[None] = asyncio.Future()
        chores = [
            asyncio.create_task(_every(seconds, chore, stopping))
            for seconds, chore in (
                (0.1, logs.flush_in_thread),
                (0.1, self.write_captures),
                (0.25, partial(asyncio.to_thread, self.live.refresh)),
                (0.5, self.share_spending),
                (1, self._save),
                (1, sharing.sync),
            )
        ]
        slow_chores = asyncio.create_task(self._warm_then_expire())
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.set_threshold(YOUNG_OBJECTS)
        await send({"type": "lifespan.startup.complete"})

        await receive()
        # uvicorn cancels the requests that outlast `--grace`, but does not wait for them to clean up.
        with suppress(TimeoutError):
            async with asyncio.timeout(CLEAN_UP_SECONDS):
                while load.requests:
                    await asyncio.sleep(0.01)
        await self.pipeline.aclose()
        await self.model_lists.close()
        stopping.set_result(None)
        slow_chores.cancel()
        await asyncio.gather(*chores, slow_chores, return_exceptions=True)
        await http.close()
        await asyncio.to_thread(self.store.close)
        logs.flush()
        await send({"type": "lifespan.shutdown.complete"})

    async def share_spending(self) -> None:
        if self.live.policy.has_spending_caps or self.accounts.unsaved:
            await self._spending.sync()

    async def write_captures(self) -> None:
        await self._recorder.flush(self.live.policy.settings.capture)

    def _finish(self, exchange: Exchange) -> None:
        record = exchange.record()
        self._record(record)
        logs.log_request(record, exchange)
        if capture := exchange.call.policy.settings.capture:
            self._recorder.record(capture, exchange, record, self.live.admin_key)

    def _record(self, record: Record) -> None:
        self.ledger.record(record)
        self.metrics.observe(record)
        if self.live.policy.spending_caps(record.tenant):
            self.gate.charge(record.tenant, record.user, record.route, record.usage)

    async def _save(self) -> None:
        self.metrics.flush()
        await self.ledger.flush()

    async def _warm_then_expire(self) -> None:
        if self.ledger.is_recording:
            await prices.load_in_thread()
        gc.freeze()  # Otherwise each full collection would walk every module again.
        await _every(3600, self._expire, asyncio.Future())

    async def _expire(self) -> None:
        await self.ledger.expire()
        await self._spending.expire()
        with suppress(StoreDown):
            await self.summaries.expire()


async def _every(seconds: float, chore: Callable[[], Awaitable[None]], stopping: asyncio.Future[None]) -> None:
    """Does a chore now, after each interval, and once more when the server stops."""
    while True:
        is_last = stopping.done()
        try:
            await chore()
        except Exception:
            log.exception("A background task failed.")
        if is_last:
            return
        await asyncio.wait([stopping], timeout=seconds)
