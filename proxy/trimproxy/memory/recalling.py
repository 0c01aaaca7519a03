"""Recall as a memory: finds the newest question, and adds the quotes that bear on it.

It stands outside the `recall` package, so that a process that never recalls never loads numpy.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.clients import own_texts, typed_words
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS, Prompt
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.trimming.history import History, Words
from trimproxy.upstream.call import Call

if TYPE_CHECKING:
    from trimproxy.memory import recall

SLOW_TO_INDEX = 25_000  # This many new tokens take some 6 ms to index, and a thread would add a third.
RECENT_MESSAGES = 100
AGENT_USER_SHARE = 1 / 4  # The user of an agent writes less than this share of the recent messages.
LAST_ANSWERS = 4
# No prompt cache holds the quotes, so by default only a short question gets any, and a weak match gets few.
LONGEST_QUESTION, WEAK_MATCH_TOKENS = 200, 200
_QUESTION_MARK = re.compile("[?？¿؟՞፧\u037e]")  # The last is Greek's, which only looks like a semicolon.
_NEXT_SENTENCE = re.compile(r"(?:[.!…।]\s|[。！\n])\s*\S")


class Recalling:
    source: Source = "recall"

    def __init__(self) -> None:
        self._recall: recall.Recall | None = None

    def applies(self, plan: Plan) -> bool:
        return bool(plan.dropped and plan.limits.recall)

    async def blocks(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Sequence[Block]:
        prompt = plan.prompt
        history, request = prompt.history, prompt.request
        asked = _last_words(history, len(history))
        # With nothing ahead of it, the question is an agent's one task, and all that was dropped is work on that task.
        if asked is None or asked == history.head or not plan.cut.holds(asked):
            return []
        is_default, question = plan.rules.recall is None, next(_questions(prompt, asked))
        if (is_default and not _is_short_question(question)) or _is_command_output(prompt, asked, question):
            return []
        if obstacle := prompt.dialect.writing.recall_obstacle(request, asked, plan.budget.quirks):
            return [Block("recall", state=obstacle)]
        searcher = self._recall = self._recall or await offload(True, _load)

        # The search stops at the question, so that its own tool rounds do not change the block.
        end = min(asked, plan.cut.start)
        source = _source(call, plan, earlier, asked, end)
        allowance = plan.allowances().recall - BLANK_LINE_TOKENS
        if_weak = min(allowance, WEAK_MATCH_TOKENS) if is_default else allowance
        search = partial(searcher.quote, source, _questions(prompt, asked), allowance, prompt.counter, if_weak)
        new_tokens = sum(history.sizes[history.head + searcher.indexed(source) : end])
        quotes = await offload(new_tokens > SLOW_TO_INDEX or len(request.body) > LARGE_TO_SCAN, search)
        if quotes is None:
            return []
        quoted = {history.head + at: is_whole for at, is_whole in quotes.quoted.items()}
        return [Block("recall", quotes.text, asked, len(quoted), quoted=quoted)]


def _load() -> "recall.Recall":
    """Imports numpy and the stemmers, which is slow."""
    from trimproxy.memory import recall

    return recall.Recall()


def _source(call: Call, plan: Plan, earlier: Sequence[Block], asked: int, end: int) -> "recall.Source":
    from trimproxy.memory import recall

    prompt, cut, head = plan.prompt, plan.cut, plan.prompt.history.head
    shown = [at for at in (*cut.carried, *cut.linked) if at not in cut.shortened]
    shown += [at for block in earlier for at, is_whole in block.quoted.items() if is_whole]
    recent = max(head, asked - RECENT_MESSAGES)
    return recall.Source(
        tenant=call.caller.tenant,
        digests=prompt.table.content(head, end),
        messages=lambda places: prompt.request.messages([head + at for at in places]),
        shown={at - head for at in shown},
        is_agent=prompt.history.count_with_words(recent, asked) < AGENT_USER_SHARE * (asked - recent),
    )


def _last_words(history: History, end: int) -> int | None:
    """Finds the last message ahead of `end` that has words of the user's own."""
    request = history.last_with(Words.REQUEST, history.head, end)
    few = history.last_with(Words.FEW, request or history.head, end)
    return request if few is None else few


def _questions(prompt: Prompt, asked: int | None) -> Iterator[str]:
    """Yields the user's own words in this message, and then in each earlier one."""
    while asked is not None:
        yield typed_words("\n".join(own_texts(prompt.request.message(asked).texts)))[1]
        asked = _last_words(prompt.history, asked)


def _is_short_question(text: str) -> bool:
    """Half of the short questions that people type have no mark, so one sentence counts as a question too."""
    return len(text) <= LONGEST_QUESTION and bool(_QUESTION_MARK.search(text) or not _NEXT_SENTENCE.search(text))


def _is_command_output(prompt: Prompt, asked: int, text: str) -> bool:
    """Recognises an unknown agent that sends tool output as the user's message, by the commands ahead of it.

    A block there would be paid for at every step, and would quote what resembles the output, not what was asked.
    """
    may_be_output = "\n" in text and not text.endswith(("?", "？"))
    return may_be_output and prompt.writes_commands(range(max(0, asked - 2 * LAST_ANSWERS), asked))
