"""Reads a script file, which lists one reply for each assistant turn, and finds a conversation's place in it."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_digest

from trimproxy.cache import Cache
from trimproxy.content import Message, ToolCall
from trimproxy.json_values import Json, encode
from trimproxy.refusal import SetupError
from trimproxy.stub.words import GREETING

CALL_ID = re.compile(r"call_stub(\d{1,9})_")
MAX_BYTES = 1 << 20
ENTRY_BYTES = 200

FORM = (
    "A reply has `text` and `calls: [{name, arguments}]`, or is a text: "
    "quote it if it has a colon, or is a number, yes or no."
)


class ScriptedReply(Struct):
    text: str = ""
    calls: Sequence[ToolCall] = ()


class _WrittenCall(Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] = {}


class _WrittenReply(Struct, forbid_unknown_fields=True):
    text: str = ""
    calls: list[_WrittenCall] = []


def load_script(path: Path) -> list[ScriptedReply]:
    import yaml

    try:
        data = path.read_bytes()
        replies = json.loads(data) if path.suffix.lower() == ".json" else yaml.safe_load(data)
    except OSError as error:
        raise SetupError(f"Cannot read the script {path}: {error.strerror}.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise SetupError(f"{path} is not valid YAML or JSON in UTF-8: {error}") from None
    if not isinstance(replies, list) or not replies:
        raise SetupError(f"{path} must be a list of replies, such as a line `- Hello` for each.")
    script = []
    for number, reply in enumerate(replies, 1):
        try:
            script.append(_scripted(reply))
        except (ValueError, TypeError, RecursionError) as error:
            raise SetupError(f"{path}, reply {number}: {error}. {FORM}") from None
    return script


def _scripted(reply: object) -> ScriptedReply:
    written = msgspec.convert({"text": reply} if isinstance(reply, str) else reply, _WrittenReply)
    if not written.text.strip() and not written.calls:
        raise ValueError("it is empty")
    # to_builtins turns the dates that YAML finds back into strings.
    calls = [ToolCall(call.name, encode(msgspec.to_builtins(call.arguments)).decode()) for call in written.calls]
    return ScriptedReply(written.text, calls)


def call_id(place: int, unique: str) -> str:
    """Makes an id that carries a call's place in the script, since clients send it back."""
    return f"call_stub{place}_{unique}"


class Player:
    """Plays a script. A proxy in front drops old turns, so counting them does not show the place in the script.

    The script therefore goes on from the last reply that the request holds. With `in_order` there is only one
    conversation, and each request simply gets the next reply.
    """

    def __init__(self, script: Sequence[ScriptedReply], *, in_order: bool) -> None:
        self.script = script
        self._places = count() if in_order else None
        self._texts = [_said([reply.text], reply.calls) for reply in script]
        # This holds the place of each reply that was played, under the hash of the message that it answered.
        self._played: Cache[bytes, int] = Cache(MAX_BYTES)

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
        """A script may hold one text in several places.

        This keeps the places whose earlier replies match the conversation's for longest.
        """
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
