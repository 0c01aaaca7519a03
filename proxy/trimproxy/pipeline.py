"""One call from top to bottom: read, budget, cap, plan, remember, write, send, retry.

The server, the library and every command go through here.
"""

import codecs
import dataclasses
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from trimproxy.budgets.budgets import Budgets, Retry
from trimproxy.budgets.learner import Learner
from trimproxy.budgets.windows import ServedModels
from trimproxy.dialects import Dialect
from trimproxy.dialects.attachments import Hurry
from trimproxy.dialects.raw import InvalidJson
from trimproxy.exchange import Exchange
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.capping import Capper
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import Prompt, Sizers, prompt_if_quick, prompt_of
from trimproxy.fitting.result import Result
from trimproxy.fitting.write import untouched, write
from trimproxy.memory import Memory, StandingMemory
from trimproxy.memory.history_block import HistoryBlock
from trimproxy.memory.recalling import Recalling
from trimproxy.memory.summary import Summaries, Summariser
from trimproxy.offload import LARGE_TO_SCAN, LARGE_TO_TOKENISE, MANY_ITEMS, MANY_TO_RANK, QUICK_TO_TOKENISE, offload
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal, SetupError
from trimproxy.store.errors import StoreDown
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.own_calls import fetch
from trimproxy.upstream.sender import Sender
from trimproxy.upstream.target import Target

RETRIES = 3
COMPACTION_STEP = 0.05  # No later request extends a compaction, so its cut need free no room.
NOBODY = Caller("local", [])  # A command or the library calls for itself.

log = logging.getLogger("trimproxy")


class Pipeline:
    """Unless `looks_up_windows` is set, only `served` and the built-in table give a model's window.

    `on_finish` hears of each call that was fitted, however it ended.
    """

    def __init__(
        self,
        sender: Sender,
        learnt: Learnt | None = None,
        summariser: Summariser | None = None,
        *,
        facts: StandingMemory | None = None,
        looks_up_windows: bool = False,
        served: ServedModels | None = None,
        on_finish: Callable[[Exchange], None] = lambda exchange: None,
    ) -> None:
        learnt = learnt or Learnt()
        self._sender, self._summariser = sender, summariser or Summariser()
        self._facts, self._on_finish = facts, on_finish
        self._sizers, self._capper = Sizers(), Capper()
        self._budgets = Budgets(partial(fetch, sender) if looks_up_windows else None, learnt, served=served)
        self._learner = Learner(self._budgets, learnt)
        summaries = Summaries(self._summariser, sender, self._budgets)
        self._memories: Sequence[Memory] = summaries, HistoryBlock(), Recalling()

    async def read(
        self, policy: Policy, dialect: Dialect, body: bytes, target: Target | None = None, caller: Caller = NOBODY
    ) -> tuple[Call, Prompt]:
        """Routes a body and sizes its messages. Raises a Refusal if it cannot be read or routed."""
        is_large = len(body) > LARGE_TO_SCAN
        request = await offload(is_large, dialect.read, body.removeprefix(codecs.BOM_UTF8))
        call = Call.of(policy, dialect, target or Target(dialect.path), caller, request)
        if call.route.alias:
            request = await offload(is_large, request.with_model, call.route.model)
        quick = QUICK_TO_TOKENISE if call.route.rules.has_built_in_tokenizer else LARGE_TO_TOKENISE
        if (sizer := self._sizers.loaded(dialect, call.route)) is None:
            try:
                sizer = await offload(True, self._sizers.load, dialect, call.route)
            except SetupError as error:
                raise Refusal(503, str(error), "tokenizer_unavailable") from None
        if len(request) <= MANY_ITEMS:
            with Hurry():
                if prompt := prompt_if_quick(request, sizer, quick):
                    return call, prompt
        return call, await offload(True, prompt_of, request, sizer)

    async def fit(self, call: Call, prompt: Prompt, retry: Retry | None = None) -> Result:
        """Works out what to send. Only a summary or a look-up of the model's window goes upstream."""
        custody = prompt.dialect.custody
        if custody.asks_to_compact(prompt.request, call.caller.headers):
            call = _for_compaction(call)
        budget = await self._learner.budget(call, prompt, retry)
        if custody.is_with_server(prompt.request):
            return untouched(prompt, budget, is_shadow=call.route.rules.shadow, passes_whole=True)
        if not budget.caps:
            return await self._trim(call, prompt, budget)
        capped = await offload(True, self._capper.capped, prompt, budget)
        result = await self._trim(call, capped.prompt, capped.budget, is_edited=bool(capped.media_removed))
        counted = prompt.tokens if result.is_shadow else result.counted
        return replace(
            result, tokens_before=budget.theirs(prompt.tokens), counted=counted, media_removed=capped.media_removed
        )

    async def _trim(self, call: Call, prompt: Prompt, budget: Budget, *, is_edited: bool = False) -> Result:
        """Plans, remembers and writes. `is_edited` says that the prompt is no longer what the client sent."""
        rules, is_large = call.route.rules, len(prompt.request.body) > LARGE_TO_SCAN
        facts = await _remember("facts", self._facts.blocks(call)) if self._facts and rules.facts else ()
        plan = await offload(is_large or prompt.most_to_rank() > MANY_TO_RANK, Plan, prompt, rules, budget, facts)
        blocks = [*plan.facts]
        for memory in self._memories:
            if memory.applies(plan):
                blocks += await _remember(memory.source, memory.blocks(call, plan, blocks))

        if not (plan.trims or is_edited or any(block.text for block in blocks)):
            return untouched(prompt, budget, blocks, is_shadow=rules.shadow)
        return await offload(is_large, write, plan, blocks)

    @asynccontextmanager
    async def send(
        self,
        call: Call,
        prompt: Prompt,
        received: bytes | None = None,
        on_fitted: Callable[[Exchange], None] | None = None,
        sender: Sender | None = None,
    ) -> AsyncIterator[Exchange]:
        """Fits the prompt, sends it, and yields the reply. Raises a Refusal if there is none.

        `received` is the body as it came, if it came packed. It is sent in place of a prompt that needs no change.
        `on_fitted` hears of the exchange before it is sent. `sender` sends it in place of the pipeline's own.
        """
        exchange = Exchange(call, prompt, await self.fit(call, prompt), received or prompt.request.body)
        retry = None
        try:
            refuse_if_over_budget(call, exchange.result)
            if on_fitted:
                on_fitted(exchange)
            for retries_left in range(RETRIES, -1, -1):
                await exchange.send(sender or self._sender)
                if not exchange.is_judged or not (retry := self._learn(exchange, retry)) or not retries_left:
                    break
                refitted = await self.fit(call, prompt, retry)
                if not _is_worth_sending(refitted, exchange.result):
                    break
                exchange.adopt(refitted)
            yield exchange
        except Refusal as refusal:
            exchange.ending = refusal.status
            refusal.headers, refusal.is_accounted = exchange.own_headers(), True
            raise
        finally:
            has_more_to_teach = not exchange.is_judged
            exchange.close()
            if has_more_to_teach:  # A stream's lessons come too late for this call, but serve the next.
                self._learn(exchange, retry)
            self._on_finish(exchange)

    async def aclose(self) -> None:
        await self._summariser.close()
        await self._budgets.close()

    def _learn(self, exchange: Exchange, retry: Retry | None) -> Retry | None:
        call, prompt, sent = exchange.call, exchange.prompt, exchange.result
        return self._learner.learn(call, prompt, sent, exchange.status, exchange.report, retry)


def refuse_if_over_budget(call: Call, result: Result) -> None:
    """Raises the Refusal that `over_budget: reject` asks for."""
    is_binding = not (result.is_shadow or result.passes_whole)
    if call.route.rules.over_budget == "reject" and is_binding and result.over_budget:
        raise Refusal(
            400,
            f"The prompt is too long: what cannot be dropped takes {result.tokens_after} tokens, and the budget is "
            f"{result.budget.tokens}. {result.budget.advice}",
            "context_length_exceeded",
        )


def _for_compaction(call: Call) -> Call:
    """A client's compaction replaces its history for good, so it loses only what the window cannot hold."""
    rules = call.route.rules
    budget = "none" if rules.budget == "none" else "auto"
    rules = replace(rules, budget=budget, step=COMPACTION_STEP, max_turns=None, keep_turns=None, recall=0, facts=False)
    return replace(call, route=dataclasses.replace(call.route, rules=rules))


async def _remember(source: Source, blocks: Awaitable[Sequence[Block]]) -> Sequence[Block]:
    """The chat goes on without a memory that fails, and a header says so."""
    try:
        return await blocks
    except InvalidJson:  # The fault is the request's, not the memory's.
        raise
    except Exception as error:
        if not isinstance(error, StoreDown):  # The store logs its own faults.
            log.exception("Left out of a request: %s.", source)
        return [Block(source, missing=(source,))]


def _is_worth_sending(refitted: Result, refused: Result) -> bool:
    """A retry must be smaller than what was refused, or be amended otherwise."""
    limits = [(result.budget.tokens, result.budget.spare_window) for result in (refitted, refused)]
    is_stuck = refitted.over_budget and limits[0] == limits[1]
    is_smaller = refitted.counted < refused.counted and not is_stuck
    has_less_media = refitted.media_removed > refused.media_removed and refitted.body != refused.body
    is_changed = (refitted.body, refitted.flags) != (refused.body, refused.flags)
    is_amended = is_changed and refitted.budget.quirks != refused.budget.quirks
    return refitted.body is not None and (is_smaller or has_less_media or is_amended)
