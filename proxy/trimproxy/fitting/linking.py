"""Follows the ids by which messages name each other."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from trimproxy.content import Ids, Message, Trait
from trimproxy.fitting.clients import Outcome, tool_purpose
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.rows import outcomes_of
from trimproxy.fitting.table import Mark
from trimproxy.trimming.cut import Link


class Pairing(NamedTuple):
    """A call and its result, each by its number within its message."""

    call: int
    place: int  # The result's message is here.
    result: int
    is_certain: bool  # No other tool's call has the same id, so no other tool's output can pass for this one's.


def results_of(prompt: Prompt, at: int) -> Iterator[Pairing]:
    """Finds the results of this message's calls. Those that share an id, or have none, are paired in order."""
    calls, history = prompt.request.message(at).calls, prompt.history
    waiting: dict[str, deque[int]] = defaultdict(deque, {"": deque(range(len(calls)))})
    for number, id in enumerate(_ids(prompt, at).calls[: len(calls)]):
        waiting[id].extend([number] if id else [])
    is_certain = {id: len({calls[number].name for number in numbers}) == 1 for id, numbers in waiting.items()}
    for place in range(at + 1, history.unit_from(at + 1)):
        results = prompt.request.message(place).results if history.has_results(place, place + 1) else ()
        for number, (_, id) in enumerate(
            zip_longest(results, _ids(prompt, place).results[: len(results)], fillvalue="")
        ):
            if waiting.get(id):
                yield Pairing(waiting[id].popleft(), place, number, is_certain[id])


def results_for(prompt: Prompt, at: int, purpose: str) -> Iterator[tuple[int, Message, int]]:
    """Yields the place, the message and the number of each good result of this message's tools of this purpose."""
    calls = prompt.request.message(at).calls
    for call, place, number, is_certain in results_of(prompt, at):
        if is_certain and tool_purpose(calls[call].name) == purpose and not outcomes_at(prompt, place)[number]:
            yield place, prompt.request.message(place), number


def outcomes_of_calls(prompt: Prompt, at: int) -> dict[int, Outcome]:
    """Says which of this message's calls failed or were refused, by their numbers. As a rule, the rows say none did."""
    after = range(at + 1, prompt.history.unit_from(at + 1) + 1)
    if not prompt.table.marked(Mark.FAILED | Mark.REFUSED, after):
        return {}
    if prompt.request.message(at).calls:
        outcomes = {pair.call: outcomes_at(prompt, pair.place)[pair.result] for pair in results_of(prompt, at)}
    else:  # The call is written in the text, and the next message is its result.
        outcomes = {0: outcomes_at(prompt, at + 1)[0]}
    return {call: outcome for call, outcome in outcomes.items() if outcome}


def outcomes_at(prompt: Prompt, at: int) -> list[Outcome]:
    request = prompt.request
    if not prompt.table[at].marks & (Mark.FAILED | Mark.REFUSED):
        return [""] * max(1, len(request.message(at).results))
    return list(outcomes_of(request.message(at), request.raw_item(at), request.names.error_flag))


def links_of(prompt: Prompt) -> list[Link]:
    """Lists the groups of steps that must not be parted, in the order of their first messages.

    A call is linked to results that come steps later, and a program to its calls. A step that loads deferred tools
    stays open for good, since the model may call them at any time.
    """
    history, table = prompt.history, prompt.table
    groups: list[tuple[set[int], bool]] = []
    loaders = {tuple(table.loads[table[at].digest]): at for at in reversed(table.loading_tools())}
    groups += [({at}, True) for at in loaders.values()]
    if starts := [at for at in table.with_trait() if table[at].trait != Trait.EXPIRES]:
        open_groups: dict[str, set[int]] = {}
        for at in range(starts[0], len(history)):
            ids = _ids(prompt, at)
            for id in (*ids.results, *ids.ends, *ids.callers):
                if id in open_groups:
                    open_groups[id].add(at)
            for id in {*ids.results, *ids.ends}.intersection(open_groups).difference(ids.pending):
                groups.append((open_groups.pop(id), False))
            for id in ids.pending:
                open_groups.setdefault(id, {at})
        groups += [(group, True) for group in open_groups.values()]
    steps = [({history.unit_of(at) for at in group if at >= history.head}, is_open) for group, is_open in groups]
    return [
        Link([at for step in sorted(group) for at in range(step, history.unit_from(step + 1))], is_open)
        for group, is_open in sorted(_merged(steps), key=lambda merged: min(merged[0]))
    ]


def _merged(groups: list[tuple[set[int], bool]]) -> list[tuple[set[int], bool]]:
    """Joins the groups that share a step."""
    merged: dict[int, tuple[set[int], bool]] = {}
    owners: dict[int, int] = {}
    for number, (steps, is_open) in enumerate(groups):
        for other in {owners[step] for step in steps if step in owners}:
            more, is_other_open = merged.pop(other)
            steps, is_open = steps | more, is_open or is_other_open
        if steps:
            merged[number] = steps, is_open
            owners |= dict.fromkeys(steps, number)
    return list(merged.values())


def _ids(prompt: Prompt, at: int) -> Ids:
    cache, key = prompt.sizer.caches.ids, prompt.sizer.key(prompt.request.hashes[at])
    if (ids := cache.get(key)) is None:
        ids = prompt.dialect.reading.ids(prompt.request.item(at))
        cache.put(key, ids, 400 + sum([60 + len(id) for group in ids for id in group]))
    return ids
