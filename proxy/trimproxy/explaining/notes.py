"""Says in words what the figures do not: where the budget came from, and why a memory added nothing.

A note is plain text, with the policy's keys between backticks. It holds nothing that a request wrote.
"""

from collections.abc import Iterator

from trimproxy.budgets.discovery import lists_windows
from trimproxy.fitting.block import Source
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.reserves import recalls_by_default, textbook_setting, wants_extract
from trimproxy.fitting.result import Result
from trimproxy.policy.schema import STUB, ModelPolicy, Summary
from trimproxy.upstream.call import Call

_RECALL_OBSTACLES = {
    "no-free-cache-mark": "the quotes need a cache mark ahead of them, and the request has all four already",
    "cache-mark-refused": "the quotes need a cache mark ahead of them, and the upstream refused one",
    "long-turn": "after so many tool rounds, the next turn would not find the cache entry ahead of the quotes",
    "signed-thinking": "the model binds its thinking to the earlier messages",
}
_MISSING = {
    "pin": "A pinned text could not be kept whole.",
    "facts": "The user's facts were left out, for lack of room or because the store was down.",
    "summary-start": "The summary leaves out the oldest messages, since the client keeps changing them.",
    "store": "The store was down, so the summary could not be read or saved.",
}


def on_result(call: Call, prompt: Prompt, result: Result) -> list[str]:
    """Returns the notes that hold for a real call and for a trial alike."""
    if result.passes_whole:
        return ["The upstream holds this conversation's history, so the request goes whole and no budget binds it."]
    rules, notes = call.route.rules, []
    if result.is_shadow:
        notes.append("In shadow mode the request goes as it came. The figures say what trimming would do.")
    if note := _on_budget(call, prompt, result):
        notes.append(note)
    if result.media_removed:
        notes.append(f"Attachments removed to meet a cap of the upstream's: {result.media_removed:,}.")
    if reason := _why_no_summary(rules, result):
        notes.append(f"No {'summary' if isinstance(rules.summary, Summary) else 'extract'} was added: {reason}.")
    if reason := _why_no_recall(rules, prompt, result):
        notes.append(f"Recall added nothing: {reason}.")
    return notes + [_MISSING[part] for part in result.missing if part in _MISSING]


def on_trial(call: Call, prompt: Prompt, result: Result, *, has_lessons: bool, has_facts: bool) -> Iterator[str]:
    """Yields the ways in which the server may do otherwise, since a trial reaches no upstream."""
    route, budget = call.route, result.budget
    may_have_window = route.upstream_name != STUB and lists_windows(route.upstream.url)
    if has_lessons and prompt.counter.correctable and (budget.scale, budget.fixed) != (prompt.counter.margin, 0):
        yield "The counts have the correction that the proxy has learnt from the upstream's usage."
    if may_have_window and not has_lessons and route.rules.budget != "none" and not result.passes_whole:
        yield "A trial asks this upstream for no window and knows of no overflow, so the server's budget may be lower."
    if result.summary == "fresh":
        yield "The built-in stub wrote this summary. The server would ask a model."
    if route.rules.facts and not has_facts:
        yield "The server would add the user's stored facts. A trial does not read them."


def why_textbook(rules: ModelPolicy, result: Result) -> str | None:
    """Says which setting has turned the default extract off, if one has."""
    is_plain = rules.summary is None and result.dropped and not _has_block(result, "extract")
    return textbook_setting(rules, result.budget) if is_plain else None


def _has_block(result: Result, source: Source) -> bool:
    return any(block.source == source and block.text for block in result.blocks)


def _on_budget(call: Call, prompt: Prompt, result: Result) -> str | None:
    """Explains a budget that is not simply the number that was asked for."""
    asked, tokens = call.route.rules.budget, result.budget.tokens
    if asked in ("none", tokens):
        return None
    if tokens is None:
        return "`budget` is `auto` and this model's window is not known, so nothing is trimmed for size."
    if prompt.dialect.custody.asks_to_compact(prompt.request, call.caller.headers):
        return f"The client is compacting its history, so only the model's window binds: {tokens:,} tokens."
    source = "the model's window less room to answer, or any lower limit that an overflow has taught"
    if isinstance(asked, int):
        return f"The budget is {tokens:,}, not {asked:,}: {source}."
    return f"`budget` is `auto`, which comes to {tokens:,}: {source}."


def _why_no_summary(rules: ModelPolicy, result: Result) -> str | None:
    if not isinstance(rules.summary, Summary):
        if not wants_extract(rules, result.budget) or _has_block(result, "extract"):
            return None
        if not result.dropped:
            return "nothing was dropped" if rules.summary else None
        return "there is no room for one, or what was dropped has no other words or calls to list"
    if _has_block(result, "summary"):
        return None
    if not result.dropped:
        return "nothing was dropped"
    if result.is_shadow:
        return "shadow mode calls no model, so an extract stands in for it"
    if result.summary == "failed":
        return "the summariser failed or was too slow"
    return "what cannot be dropped leaves no room for one"


def _why_no_recall(rules: ModelPolicy, prompt: Prompt, result: Result) -> str | None:
    is_default = bool(result.dropped) and recalls_by_default(prompt, rules, result.budget)
    if not (rules.recall or is_default) or result.recalled:
        return None
    if not result.dropped:
        return "nothing was dropped"
    if obstacle := result.recall_skipped:
        return _RECALL_OBSTACLES.get(obstacle, obstacle)
    if "recall" in result.missing:
        return "it failed, and the log says why"
    history = prompt.history
    if history.count_with_words(history.head, len(history)) <= 1:
        return "the user wrote only the task, so there is no later question to search for"
    if result.over_budget:
        return "what cannot be dropped leaves no room"
    if is_default:
        return "by default it needs a short question, which shares words with a dropped message that is not shown"
    return "nothing dropped that fits, and is not shown already, shares enough words with the newest question"
