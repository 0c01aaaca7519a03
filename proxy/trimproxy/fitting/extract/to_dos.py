"""An agent's to-do list. It is the assistant's own argument to a call, and no tool's output, so it may be quoted."""

from collections.abc import Iterable, Iterator
from typing import Any

from trimproxy.content import ToolCall
from trimproxy.fitting import clients
from trimproxy.fitting.linking import outcomes_of_calls, results_of
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import GAP, start_of
from trimproxy.fitting.table import Mark
from trimproxy.json_values import as_object, as_string, parse

OPEN_STATUSES = "pending", "in_progress"
STATUSES = *OPEN_STATUSES, "completed", "cancelled"
ITEM_CHARACTERS = 160

ToDos = dict[str, tuple[str, str]]  # Each item has a status and a text, under its number.


def keeps_to_dos(call: ToolCall) -> bool:
    return call.name in clients.TO_DO_TOOLS or bool(_whole_list(call))


def to_do_lines(prompt: Prompt, dropped: range, point: int) -> Iterator[tuple[int, str]]:
    """Yields the place of the latest list with ever shorter forms of it, unless the tail has it or all is done."""
    for at in reversed(prompt.table.marked(Mark.TO_DO, range(dropped.start, point))):
        for call in reversed(_calls_that_worked(prompt, at).values()):
            if call.name in clients.TO_DO_TOOLS:
                place, to_dos = _added_up(prompt, dropped)
                yield from ((place, text) for text in _forms(to_dos, has_numbers=True))
                return
            if to_dos := _whole_list(call):
                yield from ((at, text) for text in _forms(to_dos, has_numbers=False) if at in dropped)
                return


def _calls_that_worked(prompt: Prompt, at: int) -> dict[int, ToolCall]:
    outcomes = outcomes_of_calls(prompt, at)
    return {number: call for number, call in enumerate(prompt.request.message(at).calls) if number not in outcomes}


def _whole_list(call: ToolCall) -> ToDos:
    arguments = as_object(parse(call.arguments.encode(errors="replace"))) if clients.may_hold_to_dos(call) else {}
    for items in arguments.values():
        if isinstance(items, list) and items and all(map(_item, items)):
            return {str(number): item for number, item in enumerate(map(_item, items)) if item}
    return {}


def _item(value: Any) -> tuple[str, str] | None:
    fields = as_object(value)
    text = next(filter(None, [as_string(fields.get(name)) for name in clients.TO_DO_TEXTS]), "")
    return (fields["status"], text) if text and fields.get("status") in STATUSES else None


def _added_up(prompt: Prompt, dropped: range) -> tuple[int, ToDos]:
    """Claude Code builds its list one call at a time. The list's line stands where its open items began."""
    place, to_dos = dropped.start, ToDos()
    for at in prompt.table.marked(Mark.TO_DO, dropped):
        if not any(status in OPEN_STATUSES for status, _ in to_dos.values()):
            place, to_dos = at, {}
        results = {
            pair.call: prompt.request.message(pair.place).results[pair.result] for pair in results_of(prompt, at)
        }
        for number, call in _calls_that_worked(prompt, at).items():
            arguments = as_object(parse(call.arguments.encode(errors="replace")))
            subject, status = as_string(arguments.get("subject")), as_string(arguments.get("status"))
            if call.name == clients.CREATES_TO_DO and subject:  # Only the result tells a new item's number.
                numbered = clients.CREATED_TO_DO.match(results.get(number, ""))
                to_dos[numbered[1] if numbered else str(len(to_dos) + 1)] = "pending", subject
            elif call.name == clients.UPDATES_TO_DO and (id := str(arguments.get("taskId"))) in to_dos:
                status = "cancelled" if status == "deleted" else status
                to_dos[id] = status if status in STATUSES else to_dos[id][0], subject or to_dos[id][1]
    return place, to_dos


def _forms(to_dos: ToDos, *, has_numbers: bool) -> Iterator[str]:
    """The finished items go first, and then the last of the open ones."""

    def listed(ids: Iterable[str]) -> str:
        items = [(f"#{id} " if has_numbers else "", *to_dos[id]) for id in ids]
        return " ".join([f"[{number}{status}] {start_of(text, ITEM_CHARACTERS)}" for number, status, text in items])

    if still_open := [id for id, (status, _) in to_dos.items() if status in OPEN_STATUSES]:
        yield listed(to_dos)
    while still_open:
        yield f"{listed(still_open)} {GAP}"
        still_open = still_open[: len(still_open) * 3 // 4]
