"""A request's effective budget: the least of the policy's number, the model's window and what overflows taught.

An overflow is the upstream's refusal of a prompt that is too long, and it can teach two things. A **limit** is a size
that the upstream stated, in its own tokens. A **ceiling** is the size, as we count it, that should get through. It is
for when the upstream stated no limit, or our count was too low. Neither depends on the scale that `correction` learns,
so both stay right when that changes.

A lesson applies only to the tenant whose request taught it. If our count of that request included an estimate, as for
a file, the estimate may be what was wrong. The ceiling then applies only to that one conversation.
"""

import math
from operator import itemgetter
from typing import NamedTuple

from trimproxy.budgets.correction import HIGHEST_SCALE
from trimproxy.budgets.discovery import Fetch
from trimproxy.budgets.known_windows import Window, usual_reserve
from trimproxy.budgets.overflow import USUAL_SURPRISE, Measured, Overflow
from trimproxy.budgets.windows import Served, ServedModels, Windows
from trimproxy.dialects.dialect import Needs
from trimproxy.fitting.budget import Caps
from trimproxy.fitting.ladder import rung_below
from trimproxy.policy.rules import Route
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.caller import Caller

LEARNT = "learnt from an overflow"
UNLOADED = "known once Ollama loads it"
LEARNT_SECONDS = 3600
DOUBT_SECONDS = 600
HOPELESS_OUTPUT_SHARE = 15 / 16
# When a refusal gives no numbers, the retry sends this share of the refused request. Each such refusal takes the next
# share.
BLIND_SHARES = (0.7, 0.5, 0.35)
SMALL_WINDOW = 4096  # Few models have a smaller window, so only the first of those shares may go below this.
# A ceiling is set a little low, since our count may be further off for the kept messages than for the whole.
COUNT_SLACK = 0.97


class BudgetQuery(NamedTuple):
    """What a request's budget depends on."""

    route: Route
    caller: Caller
    needs: Needs = Needs()
    scale: float = 1  # Our count times `scale`, plus `fixed`, is the upstream's count.
    fixed: int = 0
    conversation: bytes = b""


class SourcedBudget(NamedTuple):
    tokens: int | None  # This is in the upstream's tokens. None means that nothing is trimmed for size.
    source: str
    spare_window: int | None = None  # The upstream would take this many tokens more, if that is known.


class Retry(NamedTuple):
    """What the refusals of one request have shown so far. It applies only to that request's next try."""

    ceiling: int | None = None
    blind_cuts: int = 0
    was_doubted: bool = False  # An earlier request also seemed to call for a drastically low ceiling.
    # These are guesses at the upstream's caps on other things than tokens. Of two for one thing, the later counts.
    caps: Caps = ()
    guesses: tuple[tuple[str, str, int], ...] = ()  # These are kept as lessons if the retry succeeds.
    leaves_out_marks: bool = False  # The upstream may have refused a cache mark of the proxy's.


def room_for_prompt(window: int, input_only: bool, max_output: int | None) -> int:
    """Returns what a window leaves for the prompt.

    The room for the answer grows in coarse steps, so that a `max_tokens` that varies a little does not move the cut.
    """
    if input_only:
        return window
    step = usual_reserve(window)
    if max_output is None or max_output <= step:
        reserve = step
    elif 4 * max_output > 3 * window:  # A client that asks for nearly the whole window means "as much as there is".
        reserve = window // 2
    else:
        reserve = -(-max_output // step) * step
    return max(1, window - reserve - 1)  # Some servers refuse a total that equals the window.


class Budgets:
    def __init__(self, fetch: Fetch | None, learnt: Learnt, served: ServedModels | None = None) -> None:
        self._windows = Windows(fetch, served)
        self._learnt = learnt

    async def budget(self, query: BudgetQuery, retry: Retry | None = None) -> SourcedBudget:
        route, caller, needs, scale, fixed, _ = query
        wanted = route.rules.budget
        if wanted == "none":
            return SourcedBudget(None, "policy")
        served = self._windows.served(route)
        await self._windows.refresh(served, route, caller)
        if served.needs_load and needs.window is None and needs.loads_with is not None:
            await self._windows.load(served, route, caller, needs.loads_with)
        window = served.window_for(needs.window)

        limits = []  # Each of these is a limit of the upstream's, with its source.
        if window and not _is_widened(window, caller):
            limits.append((room_for_prompt(window.tokens, window.input_only, needs.output), window.source))
        if self._learnt.get(key := _key(served, window, caller.tenant)):
            limits += [(room, LEARNT) for room in self._learnt_rooms(key, query)]
        if retry and retry.ceiling:
            limits.append((max(1, math.floor(retry.ceiling * scale)) + fixed, LEARNT))
        most, source = min(limits, key=itemgetter(0)) if limits else (None, "")
        if most is not None and (wanted == "auto" or most < wanted):
            return SourcedBudget(most, source, 0)
        if wanted == "auto":
            return SourcedBudget(None, UNLOADED if served.needs_load else "no window known")
        # A request that has overflowed may not exceed its budget at all on the next try.
        spare = None if most is None else 0 if retry and retry.ceiling else most - wanted
        return SourcedBudget(wanted, "policy", spare)

    def learn(
        self,
        query: BudgetQuery,
        overflow: Overflow,
        counted: int,
        retry: Retry | None = None,
        *,
        is_exact: bool = True,
        in_stream: bool = False,
    ) -> Retry | None:
        """Learns from the overflow of a request that we counted as `counted` tokens.

        Returns None if no retry can help.
        """
        route, caller, needs, scale, fixed, conversation = query
        served = self._windows.served(route)
        known = served.window_for(needs.window)
        key = _key(served, known, caller.tenant)
        stated = overflow.limit and Window(overflow.limit, LEARNT, overflow.kind is Measured.INPUT)
        window = stated or known
        room = room_for_prompt(window.tokens, window.input_only, needs.output) if window else None
        if window and room and overflow.kind is Measured.WITH_OUTPUT:
            output = overflow.output_tokens or needs.output or 0
            if output >= HOPELESS_OUTPUT_SHARE * window.tokens:
                return None
            room = max(1, min(room, window.tokens - output - 1))
        if stated and not overflow.is_guess:
            keep_lowest(self._learnt, key, _limit_key(key, stated.input_only), stated.tokens)

        scope = b"" if is_exact else conversation
        doubt = f"{key} doubt {scope.hex()}"
        if retry is None or retry.ceiling is None:
            retry = (retry or Retry())._replace(was_doubted=bool(self._learnt.get(doubt)))
        # From here on, the upstream's figures are taken without the fixed overhead that it adds to every request.
        room = room and max(1, room - fixed)
        reported = max(0, (overflow.input_tokens or 0) - fixed)
        is_blind = False
        if room and reported > counted * scale:
            ceiling = _round_down(COUNT_SLACK * counted * room / reported)
        elif room and room < counted * scale:
            ceiling = math.ceil(room / scale)
        else:
            share = BLIND_SHARES[min(retry.blind_cuts, len(BLIND_SHARES) - 1)]
            ceiling = _round_down(max(share * counted, min(BLIND_SHARES[0] * counted, SMALL_WINDOW)))
            is_blind = True
        ceiling = max(1, min(ceiling, counted - 1))
        retry = retry._replace(ceiling=ceiling, blind_cuts=retry.blind_cuts + is_blind)

        if overflow.kind is Measured.OTHER or reported > HIGHEST_SCALE * counted:
            return retry  # No tokenizer explains this refusal. An attachment most likely does, so nothing is kept.
        if stated and overflow.is_guess:
            limit = key, _limit_key(key, stated.input_only), stated.tokens
            return retry._replace(guesses=(limit, (key, _ceiling_key(key, scope, needs.output), ceiling)))
        is_usual = ceiling * scale * USUAL_SURPRISE >= room if room else ceiling >= SMALL_WINDOW / 2
        if is_usual or retry.was_doubted:
            keep_lowest(self._learnt, key, _ceiling_key(key, scope, needs.output), ceiling)
        # A ceiling this far below the window may be a fluke. It is kept only if a second request calls for it too.
        else:
            self._learnt.put(doubt, 1, DOUBT_SECONDS)
            # After an error in a stream it may be the client that retries, so this conversation keeps it now.
            if in_stream:
                keep_lowest(self._learnt, key, _ceiling_key(key, conversation, needs.output), ceiling)
        return retry

    def confirm(self, retry: Retry) -> None:
        """Keeps what was guessed from an error in unknown words, now that a retry has succeeded with it."""
        for guess in retry.guesses:
            keep_lowest(self._learnt, *guess)

    async def close(self) -> None:
        await self._windows.close()

    def _learnt_rooms(self, key: str, query: BudgetQuery) -> list[int]:
        rooms = [
            room_for_prompt(int(limit), input_only, query.needs.output)
            for input_only in (False, True)
            if (limit := self._learnt.get(_limit_key(key, input_only)))
        ]
        for scope in (b"", query.conversation):
            if ceiling := self._learnt.get(_ceiling_key(key, scope, query.needs.output)):
                rooms.append(math.ceil(ceiling * query.scale) + query.fixed)
        return rooms


def keep_lowest(learnt: Learnt, flag: str, lesson: str, value: int) -> None:
    """Stores a lesson, unless a lower value is already known.

    It also sets `flag`, so that a request to which no lesson applies, as most are, finds that out with one read.
    """
    if (known := learnt.get(lesson)) is None or value < known:
        learnt.put(lesson, value, LEARNT_SECONDS)
        learnt.put(flag, 1, LEARNT_SECONDS)


def _key(served: Served, window: Window | None, tenant: str) -> str:
    """Names a tenant's lessons about a model.

    The name includes the window, so that the lessons do not apply to a request with another window, or to a server that
    was restarted with one.
    """
    return f"overflow {served.name} {window.tokens if window else 0} {tenant}"


def _limit_key(key: str, input_only: bool) -> str:
    return f"{key} input" if input_only else f"{key} window"


def _ceiling_key(key: str, conversation: bytes, max_output: int | None) -> str:
    """Names a ceiling.

    A large `max_tokens` may be what overflowed, so requests share a ceiling only if theirs are within a factor of about
    1.4.
    """
    return f"{key} ceiling {conversation.hex()} {int(2 * math.log2(max(max_output or 1, 1)))}"


def _round_down(tokens: float) -> int:
    """Rounds down to one of a few values, so that a lesson that is learnt again gives the same cut."""
    return int(rung_below(max(tokens, 1), 16))


def _is_widened(window: Window, caller: Caller) -> bool:
    """Says whether a beta header may have widened a 200k window.

    Anthropic's model list does not say for which models it does.
    """
    return window.tokens == 200_000 and any(
        name == b"anthropic-beta" and b"context-1m" in value for name, value in caller.headers
    )
