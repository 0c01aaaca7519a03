"""Which conversation a call belongs to. No I/O: it works on the histories that the caller has fetched.

An answered request leaves its conversation *waiting* at its history. The first rule that applies decides:

1. A session header names the conversation.
2. A request that extends a history takes one of the conversations waiting there. So two that open alike stay two.
3. The same history again is a retry. An opener is one only if it has had no answer.
4. A request that extends a history where none waits is an edit, and stays in that history's conversation.
5. Anything else begins a conversation.
"""

from collections.abc import Callable
from copy import copy

from msgspec import Struct

from trimproxy.ledger.entry import Entry

MOST_WAITING = 1000


class History(Struct, gc=False):
    """A row of `ledger_histories`. The last three fields are those of the latest answered request."""

    key: int
    at: int
    conversation: int
    waiting: str = ""  # ids, each after a space, the newest last
    unanswered: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    dropped: int = 0


class Linker:
    def __init__(self, known: dict[int, History], new_id: Callable[[], int]) -> None:
        self._known, self._new_id = known, new_id
        self.changed: dict[int, History] = {}

    def is_sure(self, entry: Entry) -> bool:
        """Whether no turn that is still on its way could change where this one goes."""
        if not entry.earlier:
            return True
        parent = self._known.get(entry.earlier[0])
        return parent is not None and bool(parent.waiting)

    def link(self, entry: Entry) -> tuple[int, bool, History | None]:
        """The conversation, whether it is new, and the history of the request before this one."""
        parent = next(filter(None, map(self._known.get, entry.earlier)), None)
        own = self._known.get(entry.own)
        answered = entry.served and not entry.summariser
        conversation = self._continued(entry, parent, own, answered)
        if entry.session_key is not None:
            conversation = session.conversation if (session := self._known.get(entry.session_key)) else None
        new = conversation is None
        if conversation is None:
            conversation = self._new_id()
        is_repeat = own is not None and own.tokens_before > 0 and own.conversation == conversation
        previous = copy(own) if is_repeat else parent
        if entry.session_key is not None:
            self._touch(entry.session_key, entry, conversation)
        if own is None or not entry.summariser:
            own = self._touch(entry.own, entry, conversation)
            own.unanswered = int(not answered)
        if answered:
            own.tokens_before, own.tokens_after, own.dropped = entry.tokens_before, entry.tokens_after, entry.dropped
            own.waiting = _with(own.waiting, conversation)
        return conversation, new, previous

    def _continued(self, entry: Entry, parent: History | None, own: History | None, answered: bool) -> int | None:
        if parent and parent.waiting:
            others, _, newest = parent.waiting.rpartition(" ")
            if answered:
                parent.waiting, parent.conversation = others, int(newest)
                self.changed[parent.key] = parent
            return int(newest)
        if own and (entry.earlier or own.unanswered or entry.summariser):
            return own.conversation
        return parent.conversation if parent else None

    def _touch(self, key: int, entry: Entry, conversation: int) -> History:
        history = self._known.get(key) or History(key, 0, conversation)
        history.at, history.conversation = max(history.at, int(entry.at)), conversation
        self._known[key] = self.changed[key] = history
        return history


def _with(waiting: str, conversation: int) -> str:
    added = f" {conversation}"
    if waiting.endswith(added):
        return waiting
    if waiting.count(" ") >= MOST_WAITING:
        waiting = waiting[waiting.index(" ", 1) :]
    return waiting + added
