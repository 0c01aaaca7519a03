"""Script files: a list with one reply for each assistant turn."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from trimproxy.content import ToolCall
from trimproxy.json_values import encode
from trimproxy.refusal import SetupError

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
