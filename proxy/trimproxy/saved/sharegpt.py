"""ShareGPT, the usual form of training data: `conversations`, each message with `from` and `value`."""

from typing import Any

from trimproxy.json_values import Json, as_object, as_objects, as_string, parse
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import Transcript, text_of

_HISTORY_FIELDS = ("conversations", "conversation")
_ROLES = {
    "system": "system",
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "assistant", "chatgpt", "bing", "bard", "model"], "assistant"),
    **dict.fromkeys(["function_call", "tool_call"], "call"),
    **dict.fromkeys(["observation", "tool", "function_response", "tool_response"], "result"),
}


def recognises(value: object) -> bool:
    return any(isinstance(as_object(value).get(field), list) for field in _HISTORY_FIELDS)


def read(entry: Entry) -> SavedConversation:
    saved, transcript = entry.value, Transcript()
    messages = next(saved[field] for field in _HISTORY_FIELDS if isinstance(saved.get(field), list))
    transcript.say("system", as_string(saved.get("system")))
    for number, message in enumerate(map(as_object, messages), 1):
        role = _ROLES.get(as_string(message.get("from", message.get("role"))).lower())
        text = text_of(message.get("value", message.get("content")))
        if role is None:
            example = '{"from": "human", "value": "Hi"}, from human, gpt or system'
            raise SetupError(f"{entry.where}: message {number} has no role that is known. It should be {example}.")
        if role == "call":
            for call in _objects_in(text) or [{"arguments": text}]:
                transcript.call(call.get("name"), call.get("arguments"))
        elif role == "result":
            transcript.result(text)
        else:
            transcript.say(role, text)
            for call in as_objects(message.get("tool_calls")):
                transcript.call(_function(call).get("name"), _function(call).get("arguments"))
    tools = [{"type": "function", "function": _function(tool)} for tool in _objects_in(saved.get("tools"))]
    title = saved.get("title") or saved.get("id")
    return transcript.conversation(entry.where, title, None, model=as_string(saved.get("model")), tools=tools)


def _objects_in(value: Any) -> list[Json]:
    """Reads one object or a list of them, which these files often keep in a string."""
    if isinstance(value, str):
        value = parse(value.encode(errors="replace"))
    return as_objects(value if isinstance(value, list) else [value])


def _function(fields: Json) -> Json:
    return as_object(fields.get("function")) or fields
