"""Which conversation a call belongs to. No I/O: it works on the histories that the caller has fetched.

An answered request leaves its conversation *waiting* at its history. The first rule that applies decides:

1. A session header names the conversation.
2. A request that extends a history takes one of the conversations waiting there. So two that open alike stay two.
3. The same history again is a retry. A conversation's first request is a retry only if it has had no answer.
4. A request that extends a history where none waits is an edit, and stays in that history's conversation.
5. Anything else begins a conversation.
"""

from collections.abc import Callable
from copy import copy

from msgspec import Struct

from trimproxy.ledger.priced_call import PricedCall

MOST_WAITING = 1000


class KnownHistory(Struct, gc=False):
    """A row of `ledger_histories`. Its last three fields describe the latest answered request with this history."""

    key: int
    at: int
    conversation: int
    waiting: str = ""  # These are the ids of the waiting conversations, each after a space, with the newest last.
    unanswered: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    dropped: int = 0


class Linker:
    def __init__(self, known: dict[int, KnownHistory], new_id: Callable[[], int]) -> None:
        self._known, self._new_id = known, new_id
        self.changed: dict[int, KnownHistory] = {}

    def is_sure(self, call: PricedCall) -> bool:
        """Says whether the call's place is settled, so that no turn that is still on its way could change it."""
        if not call.earlier:
            return True
        parent = self._known.get(call.earlier[0])
        return parent is not None and bool(parent.waiting)

    def link(self, call: PricedCall) -> tuple[int, bool, KnownHistory | None]:
        """Returns the call's conversation, whether that is new, and the history of the request before this one."""
        parent = next(filter(None, map(self._known.get, call.earlier)), None)
        own = self._known.get(call.own)
        answered = call.served and not call.summariser
        conversation = self._continued(call, parent, own, answered)
        if call.session_key is not None:
            conversation = session.conversation if (session := self._known.get(call.session_key)) else None
        new = conversation is None
        if conversation is None:
            conversation = self._new_id()
        is_repeat = own is not None and own.tokens_before > 0 and own.conversation == conversation
        previous = copy(own) if is_repeat else parent
        if call.session_key is not None:
            self._touch(call.session_key, call, conversation)
        if own is None or not call.summariser:
            own = self._touch(call.own, call, conversation)
            own.unanswered = int(not answered)
        if answered:
            own.tokens_before, own.tokens_after, own.dropped = call.tokens_before, call.tokens_after, call.dropped
            own.waiting = _with(own.waiting, conversation)
        return conversation, new, previous

    def _continued(
        self, call: PricedCall, parent: KnownHistory | None, own: KnownHistory | None, answered: bool
    ) -> int | None:
        if parent and parent.waiting:
            others, _, newest = parent.waiting.rpartition(" ")
            if answered:
                parent.waiting, parent.conversation = others, int(newest)
                self.changed[parent.key] = parent
            return int(newest)
        if own and (call.earlier or own.unanswered or call.summariser):
            return own.conversation
        return parent.conversation if parent else None

    def _touch(self, key: int, call: PricedCall, conversation: int) -> KnownHistory:
        history = self._known.get(key) or KnownHistory(key, 0, conversation)
        history.at, history.conversation = max(history.at, int(call.at)), conversation
        self._known[key] = self.changed[key] = history
        return history


def _with(waiting: str, conversation: int) -> str:
    added = f" {conversation}"
    if waiting.endswith(added):
        return waiting
    if waiting.count(" ") >= MOST_WAITING:
        waiting = waiting[waiting.index(" ", 1) :]
    return waiting + added
