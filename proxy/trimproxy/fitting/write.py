"""The last step: writes the body that a plan and its blocks call for, and counts it."""

from collections.abc import Sequence

from msgspec.structs import replace

from trimproxy.dialects.outgoing import Outgoing
from trimproxy.fitting.block import Block
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.fitting.shortening import shortened
from trimproxy.trimming.cut import Cut


def untouched(
    prompt: Prompt, budget: Budget, blocks: Sequence[Block] = (), *, is_shadow: bool, passes_whole: bool = False
) -> Result:
    """Returns the result of a request that goes on as it came."""
    tokens = budget.theirs(prompt.tokens)
    return Result(
        budget=budget,
        cut=Cut(prompt.history.head, prompt.history.tokens),
        tokens_before=tokens,
        tokens_after=tokens,
        counted=prompt.tokens,
        is_exact=prompt.is_exact,
        blocks=tuple(blocks),
        is_shadow=is_shadow,
        passes_whole=passes_whole,
    )


def write(plan: Plan, blocks: Sequence[Block]) -> Result:
    prompt, sizer, request = plan.prompt, plan.prompt.sizer, plan.prompt.request
    outgoing, budget = _edited(plan, blocks), plan.budget
    amendment = prompt.dialect.writing.amend(outgoing, plan.first_fresh, budget.quirks.needs_amendment)
    pieces = outgoing.pieces()
    table, overhead = sizer.table_of_pieces(pieces, prompt.table), prompt.overhead
    if not prompt.history.systems and table.is_instructed():
        overhead = sizer.overhead(request, instructed=True)
    sent = Prompt.of(request, sizer, table, overhead)
    counted = sent.tokens
    # The provider discards, and does not bill, reasoning that was written with other messages ahead of it.
    if plan.dropped and prompt.dialect.writing.binds_reasoning(request):
        fresh = len(request) - plan.first_fresh()
        counted -= sum(table.part(0, len(table) - fresh).reasoning())

    if plan.rules.shadow:
        as_it_came = untouched(prompt, budget, blocks, is_shadow=True)
        return replace(as_it_came, cut=plan.cut, dropped=plan.dropped, tokens_after=budget.theirs(counted))
    return Result(
        budget=budget,
        cut=plan.cut,
        tokens_before=budget.theirs(prompt.tokens),
        tokens_after=budget.theirs(counted),
        counted=counted,
        is_exact=sent.is_exact,
        body=outgoing.body(pieces, amendment.fields),
        pieces=pieces,
        sent=sent,
        flags=amendment.flags,
        has_placed_mark=outgoing.has_placed_mark,
        dropped=plan.dropped,
        blocks=tuple(blocks),
    )


def _edited(plan: Plan, blocks: Sequence[Block]) -> Outgoing:
    prompt, writing = plan.prompt, plan.prompt.dialect.writing
    outgoing = Outgoing(prompt.request, prompt.history, plan.cut, writing.ordering)
    for at, aim in plan.cut.shortened.items():
        outgoing.replace(at, shortened(prompt, at, aim)[0])
    for block in blocks:
        if not block.text:
            continue
        if block.place == "system":
            outgoing.add_to_system(block.text)
        elif block.place == "opening":
            outgoing.add_before_opening(block.text)
        elif block.place == "after opening":
            outgoing.add_after_opening(block.text)
    if not plan.budget.quirks.refuses_marks:
        outgoing.keep_dropped_marks()
    # This comes ahead of recall's quotes, since a word in those would come and go, and move the prefix.
    if (plan.dropped or plan.cut.shortened) and writing.must_mention_json(prompt.request):
        outgoing.mention_json()
    for block in blocks:
        if block.text and isinstance(block.place, int):
            outgoing.mark_ahead_of(block.place)
            outgoing.add_before_words(block.place, block.text)
    return outgoing
