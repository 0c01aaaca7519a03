"""Gives each call its budget, and learns from the reply how to do better."""

import re
from math import inf

from trimproxy.budgets.budgets import BudgetQuery, Budgets, Retry
from trimproxy.budgets.caps import TOO_LARGE, LearntCaps, read_excess
from trimproxy.budgets.correction import Corrections
from trimproxy.budgets.overflow import guess_overflow, read_overflow
from trimproxy.dialects.answers import Report, SummedUsage
from trimproxy.dialects.dialect import Quirks
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.call import Call

QUIRK_SECONDS = 3600

_ABOUT_A_MARK = re.compile(rb"cache[_ ]?(?:control|breakpoint)", re.IGNORECASE)


class Learner:
    def __init__(self, budgets: Budgets, learnt: Learnt) -> None:
        self._budgets, self._learnt = budgets, learnt
        self._corrections, self._caps = Corrections(learnt), LearntCaps(learnt)

    async def budget(self, call: Call, prompt: Prompt, retry: Retry | None) -> Budget:
        counter, subject = prompt.counter, _subject(call)
        scale, fixed = 1.0, 0
        if counter.correctable:
            scale, fixed = self._corrections.scale(subject, counter.margin), self._corrections.fixed(subject)
        tokens, _, spare_window = await self._budgets.budget(_query(call, prompt, scale, fixed), retry)
        caps = {} if call.route.rules.budget == "none" else self._caps.caps(subject, retry)
        most_messages = caps.pop("messages", None)
        quirks = self._quirks(subject, retry)
        return Budget(tokens, scale, most_messages, fixed, tuple(caps.items()), quirks, spare_window)

    def learn(
        self, call: Call, prompt: Prompt, sent: Result, status: int, report: Report, retry: Retry | None
    ) -> Retry | None:
        """Learns from a reply. Returns what a retry needs to know, or None if a retry would fare no better."""
        if sent.passes_whole:  # The reply is about messages that the request does not hold.
            return None
        counter, usage, subject = prompt.counter, report.usage, _subject(call)
        if usage and not isinstance(usage, SummedUsage) and sent.is_exact and counter.correctable:
            self._corrections.observe(subject, counted=sent.counted, reported=usage.input, margin=counter.margin)
        if call.dialect.cuts_in_silence and usage and usage.input > max(sent.budget.tokens or inf, sent.tokens_after):
            # The server may have cut this prompt silently, so later requests ask it to refuse instead.
            self._learnt.put(f"amend {subject}", True, QUIRK_SECONDS)
        if report.error is None and status != TOO_LARGE:
            if retry and status < 300:
                self._caps.keep(subject, retry.caps)
                self._budgets.confirm(retry)
                if retry.leaves_out_marks:
                    self._learnt.put(f"refuses marks {subject}", True, QUIRK_SECONDS)
            return None
        if sent.is_shadow:
            return None

        error = report.error or b""
        if sent.body and status == 400 and (is_needed := call.dialect.writing.asks_for_amendment(error)) is not None:
            self._learnt.put(f"amend {subject}", is_needed, QUIRK_SECONDS)
            return retry or Retry()
        if sent.has_placed_mark and status in (400, 422) and _ABOUT_A_MARK.search(error):
            return (retry or Retry())._replace(leaves_out_marks=True)
        if call.route.rules.budget == "none":
            return None
        if excess := read_excess(status, error):
            refused = sent.body or prompt.request.body
            return self._caps.learn(subject, excess, call.dialect, refused, sent.budget, retry)
        overflow = read_overflow(status, error) or guess_overflow(status, error, sent.budget.theirs(sent.counted))
        if not overflow:
            return None
        query = _query(call, prompt, sent.budget.scale, sent.budget.fixed)
        in_stream = status == 200
        return self._budgets.learn(query, overflow, sent.counted, retry, is_exact=sent.is_exact, in_stream=in_stream)

    def _quirks(self, subject: str, retry: Retry | None) -> Quirks:
        amend = self._learnt.get(f"amend {subject}")
        refuses_marks = (retry and retry.leaves_out_marks) or self._learnt.get(f"refuses marks {subject}")
        return Quirks(None if amend is None else bool(amend), bool(refuses_marks))


def _query(call: Call, prompt: Prompt, scale: float, fixed: int) -> BudgetQuery:
    return BudgetQuery(call.route, call.caller, call.dialect.needs(prompt.request), scale, fixed, prompt.conversation)


def _subject(call: Call) -> str:
    """Names what a lesson is about. Each tenant learns alone, so that none can mislead another."""
    route = call.route
    return f"{route.upstream.url} {route.model} {call.dialect.name} {route.rules.tokenizer} {call.caller.tenant}"
