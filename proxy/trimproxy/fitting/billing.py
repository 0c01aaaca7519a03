"""Makes a table into a history, with each message at the size that the provider bills in this conversation."""

from typing import NamedTuple

from trimproxy.content import Overhead, Trait
from trimproxy.dialects import Dialect
from trimproxy.dialects.steps import tell_users_apart
from trimproxy.fitting.table import Table
from trimproxy.trimming import kinds
from trimproxy.trimming.history import History

_ASSISTANT_KINDS = kinds.ASSISTANT, kinds.DEPENDENT, kinds.COMPACTION
_RESULT_KINDS = kinds.RESULTS, kinds.RESULTS_AND_WORDS


class Reminders(NamedTuple):
    """System messages that expire. They have no size in the history, because a size there must never change."""

    live: int = 0  # Those that have yet to expire take this much.
    largest: int = 0  # This is the most that was ever live at once.


def history_of(table: Table, overhead: Overhead, dialect: Dialect) -> tuple[History, Reminders]:
    letters, sizes, reminders = table.kinds(), table.tokens(), Reminders()
    for at in table.with_text() if overhead.per_answer else ():
        if letters[at] in _ASSISTANT_KINDS:
            sizes[at] += overhead.per_answer
    for at in table.loading_tools() if overhead.loadable else ():
        sizes[at] += sum([overhead.loadable.get(name, 0) for name in table.loads[table[at].digest]])
    if places := table.with_trait():
        reminders = _apply_traits(table, places, letters, sizes)
    joined = dialect.writing.join_steps(letters.replace(kinds.COMPACTION, kinds.ASSISTANT))
    compaction = letters.rfind(kinds.COMPACTION)
    fleeting = [] if overhead.keeps_reasoning else table.fleeting()
    return History(tell_users_apart(joined), sizes, fleeting, table.words(), compaction), reminders


def _apply_traits(table: Table, places: list[int], letters: str, sizes: list[int]) -> Reminders:
    """Sets to nothing the sizes of reminders, and of the results that code reads."""
    newest_input = max(map(letters.rfind, (kinds.USER, *_RESULT_KINDS)))
    live = largest = together = 0
    for at in places:
        trait = table[at].trait
        if trait == Trait.CALLS_FOR_CODE and letters.startswith(kinds.RESULTS, at + 1):
            sizes[at + 1] = 0
        elif trait == Trait.EXPIRES:
            together = sizes[at] + (together if letters[at - 1] == kinds.SYSTEM else 0)
            largest = max(largest, together)
            live += sizes[at] if at > newest_input else 0
            sizes[at] = 0
    return Reminders(live, largest)
