"""Gives each call its budget, and learns from the reply how to do better."""

from trimproxy.budgets.budgets import Budgets, Retry
from trimproxy.budgets.correction import Corrections
from trimproxy.budgets.overflow import read_overflow
from trimproxy.dialects.answers import SummedUsage
from trimproxy.dialects.reports import Report
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.call import Call

AMENDMENT_SECONDS = 3600


class Learner:
    def __init__(self, budgets: Budgets, learnt: Learnt) -> None:
        self._budgets, self._learnt, self._corrections = budgets, learnt, Corrections(learnt)

    async def budget(self, call: Call, prompt: Prompt, retry: Retry | None) -> Budget:
        counter = prompt.counter
        scale = self._corrections.scale(_subject(call), counter.margin) if counter.correctable else 1.0
        tokens, _ = await self._budgets.budget(
            call.route,
            call.caller,
            max_output=prompt.request.max_output(),
            scale=scale,
            conversation=prompt.conversation,
            retry=retry,
        )
        return Budget(tokens, scale)

    def needs_amendment(self, call: Call) -> bool | None:
        """Says whether this upstream has asked for the dialect's amendment, or refused it. None means neither."""
        said = self._learnt.get(f"amend {_subject(call)}")
        return None if said is None else bool(said)

    def learn(
        self, call: Call, prompt: Prompt, sent: Result, status: int, report: Report, retry: Retry | None
    ) -> Retry | None:
        """Takes the lessons of a reply. Returns the state for another try, if that may come out otherwise."""
        counter = prompt.counter
        tells_size = not (sent.passes_whole or isinstance(report.usage, SummedUsage))
        if report.usage and tells_size and sent.is_exact and counter.correctable:
            self._corrections.observe(
                _subject(call), counted=sent.counted, reported=report.usage.input, margin=counter.margin
            )
        if report.error is None or sent.passes_whole or sent.is_shadow:
            return None
        if sent.body and status == 400 and (is_needed := call.dialect.writing.hint_from(report.error)) is not None:
            self._learnt.put(f"amend {_subject(call)}", is_needed, AMENDMENT_SECONDS)
            return retry or Retry()
        if call.route.rules.budget == "none" or not (overflow := read_overflow(status, report.error)):
            return None
        return self._budgets.learn(
            call.route,
            call.caller.tenant,
            overflow,
            counted=sent.counted,
            scale=sent.budget.scale,
            max_output=prompt.request.max_output(),
            conversation=prompt.conversation,
            is_exact=sent.is_exact,
            in_stream=status == 200,
            retry=retry,
        )


def _subject(call: Call) -> str:
    """Names what a lesson is about. Each tenant learns alone, so that none can mislead another."""
    route = call.route
    return f"{route.upstream.url} {route.model} {call.dialect.name} {route.rules.tokenizer} {call.caller.tenant}"
