"""Follows the ids by which messages name each other."""

from collections.abc import Container, Iterator

from trimproxy.content import Ids, Message, Trait
from trimproxy.fitting.prompt import Prompt
from trimproxy.trimming.cut import Link


def results_of(prompt: Prompt, at: int, tools: Container[str]) -> Iterator[tuple[int, Message, int]]:
    """Finds the results of this message's calls to these tools. Yields each one's place, message and part's index."""
    calls = prompt.request.message(at).calls
    if not any(call.name in tools for call in calls):
        return
    named = list(zip(_ids(prompt, at).calls, calls, strict=False))
    # An id that another tool's call has too would let that tool's output pass for this one's.
    wanted = {id for id, call in named if call.name in tools} - {id for id, call in named if call.name not in tools}
    for place in range(at + 1, prompt.history.unit_from(at + 1)):
        if wanted.isdisjoint(ids := _ids(prompt, place).results):
            continue
        message = prompt.request.message(place)
        for number, id in enumerate(ids[: len(message.results)]):
            if id in wanted:
                wanted.remove(id)
                yield place, message, len(message.texts) + number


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
