"""What Ollama's API allows a trim to do."""

from collections.abc import Callable

from trimproxy.dialects.chat.writing import ChatWriting
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Amendment


class OllamaWriting(ChatWriting):
    names = Names(output_caps=())  # Its cap is among its `options`.
    ordering = Ordering(merged_lists=("images",))
    reasoning_fields = ("thinking", *ChatWriting.reasoning_fields)

    def binds_reasoning(self, request: Request) -> bool:
        return False  # A local model may have been given Claude's name.

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        """Once our count has proved too low, asks Ollama to refuse what it would cut, so that a retry can follow."""
        if is_asked_for and outgoing.request.field("truncate") is None:
            return Amendment({"truncate": b"false"})
        return Amendment()
