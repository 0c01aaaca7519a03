"""Finds a conversation's place in a script.

A proxy in front drops old turns, so counting them tells nothing. The script goes on from the last reply received.
"""

import re
from collections.abc import Callable, Sequence
from itertools import count, groupby

from xxhash import xxh3_128_digest

from trimproxy.cache import Cache
from trimproxy.content import Message, ToolCall
from trimproxy.json_values import Json
from trimproxy.stub.script import ScriptedReply
from trimproxy.stub.words import GREETING

CALL_ID = re.compile(r"call_stub(\d{1,9})_")
MAX_BYTES = 1 << 20
ENTRY_BYTES = 200


def call_id(place: int, unique: str) -> str:
    """Makes an id that carries a call's place in the script, since clients send it back."""
    return f"call_stub{place}_{unique}"


class Player:
    """Plays a script. `in_order` is for a lone conversation, whose place is then known whatever was dropped."""

    def __init__(self, script: Sequence[ScriptedReply], *, in_order: bool) -> None:
        self.script = script
        self._places = count() if in_order else None
        self._texts = [_said([reply.text], reply.calls) for reply in script]
        self._played: Cache[bytes, int] = Cache(MAX_BYTES)  # by the message that the reply answered

    def advance(self, messages: Sequence[Message], item: Callable[[int], Json]) -> int:
        """Returns the place of the reply that is due. Once the script has run out, that lies past its end."""
        if not self.script or not messages:
            return 0
        if self._places:
            return next(self._places)
        place = self._last_played(messages, item) + 1
        self._played.put(_key(messages[-1]), place, ENTRY_BYTES)
        return place

    def _last_played(self, messages: Sequence[Message], item: Callable[[int], Json]) -> int:
        runs = groupby(range(len(messages)), lambda at: messages[at].role)
        turns = [list(run) for role, run in runs if role == "assistant"]
        said = [_said([text for at in turn for text in messages[at].texts], messages[turn[-1]].calls) for turn in turns]
        while turns:
            turn, text = turns.pop(), said.pop()
            if messages[turn[-1]].calls and (marked := CALL_ID.search(repr(item(turn[-1])))):
                return int(marked[1])
            if places := [place for place, own in enumerate(self._texts) if own == text != ""]:
                places = self._narrow(places, said)
                remembered = self._played.get(_key(messages[turn[0] - 1]))
                return remembered if remembered is not None and remembered in places else places[0]
            if text.startswith(GREETING):
                return len(self.script)
        return -1

    def _narrow(self, places: list[int], earlier: Sequence[str]) -> list[int]:
        """Keeps those places of a repeated text that the earlier turns agree with the longest."""
        for back, text in enumerate(reversed(earlier), 1):
            agreeing = [place for place in places if place >= back and self._texts[place - back] == text]
            if len(places) == 1 or not agreeing:
                break
            places = agreeing
        return places


def _said(texts: Sequence[str], calls: Sequence[ToolCall]) -> str:
    """Returns what a reply is known by: its text, or else its calls, since Ollama's clients may drop their ids."""
    return "".join(texts).strip() or "".join(call.name + call.arguments for call in calls)


def _key(message: Message) -> bytes:
    return xxh3_128_digest(repr(message).encode())
