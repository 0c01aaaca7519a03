"""What the readers of exports share: finding the live branch, and writing it as a Chat Completions request."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from trimproxy.json_values import Json, as_objects, as_string, as_text, encode
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation

UNSAVED_IMAGE = "file:image"  # It is counted as any image that is given by its URL.


class Transcript:
    """Gives every call a result and every result a call, since exports leave out either."""

    def __init__(self) -> None:
        self._messages: list[Json] = []
        self._unanswered: deque[str] = deque()  # These are the ids of the newest step's calls that have no result yet.

    def say(self, role: str, text: str, images: Sequence[str] = ()) -> None:
        """Adds a message, unless it is empty. The API takes images only from the user."""
        content: str | list[Json] = text
        if images and role == "user":
            content = [{"type": "text", "text": text}] if text else []
            content += [{"type": "image_url", "image_url": {"url": url}} for url in images]
        elif not text.strip():
            return
        self._close_calls()
        self._messages.append({"role": role, "content": content})

    def call(self, name: object, arguments: object) -> None:
        if self._last_role() != "assistant":
            self._close_calls()
            self._messages.append({"role": "assistant"})
        calls = self._messages[-1].setdefault("tool_calls", [])
        call_id = f"call_{len(self._messages)}_{len(calls)}"
        function = {"name": as_string(name) or "tool", "arguments": as_text(arguments) or "{}"}
        calls.append({"id": call_id, "type": "function", "function": function})
        self._unanswered.append(call_id)

    def result(self, text: str, name: object = None) -> None:
        """Answers the oldest call that has no result."""
        if not self._unanswered:
            self.call(name, None)
        self._messages.append({"role": "tool", "tool_call_id": self._unanswered.popleft(), "content": text})

    def conversation(self, where: str, title: object, updated: object, **fields: object) -> SavedConversation:
        """Gives the request, with those of these fields that are set. Raises SetupError if the user said nothing."""
        self._close_calls()
        if not any(message["role"] == "user" for message in self._messages):
            raise SetupError(f"{where} has no messages from a user.")
        request = {name: value for name, value in fields.items() if value} | {"messages": self._messages}
        return SavedConversation(where, encode(request), "chat", as_string(title), _seconds(updated))

    def _last_role(self) -> str:
        return self._messages[-1]["role"] if self._messages else ""

    def _close_calls(self) -> None:
        while self._unanswered:
            self.result("")


def live_branch(nodes: Mapping[str, Json], leaf: object, parent_field: str) -> list[Json]:
    """Gives the nodes from the root down to the leaf. Where no such leaf is saved, the last one stands for it."""
    at = as_string(leaf)
    if at not in nodes:
        parents = {as_string(node.get(parent_field)) for node in nodes.values()}
        at = next((key for key in reversed(list(nodes)) if key not in parents), "")
    branch: dict[str, Json] = {}
    while at in nodes and at not in branch:  # A damaged file may have a loop.
        branch[at] = nodes[at]
        at = as_string(nodes[at].get(parent_field))
    return list(reversed(branch.values()))


def text_of(content: object) -> str:
    """Gives the words of a string, or of a list of parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, (as_string(part.get("text")) for part in as_objects(content))))
    return as_text(content)


def _seconds(time: object) -> float:
    with suppress(ValueError, OverflowError):
        if isinstance(time, str):
            return datetime.fromisoformat(time).timestamp()
        if isinstance(time, int | float):
            return float(time)
    return 0
