"""ChatGPT's export, conversations.json. Each conversation is a tree under `mapping`, live up to `current_node`."""

from itertools import groupby

from trimproxy.json_values import Json, as_object, as_objects, as_string, value_at
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import UNSAVED_IMAGE, Transcript, live_branch

_ROLES = ("system", "developer", "user", "assistant", "tool")
_REASONING = ("thoughts", "reasoning_recap")  # These are shown to the user, and not sent again.
# These are custom instructions, and what ChatGPT remembers.
_MEMORY = ("user_editable_context", "model_editable_context")
_TEXT_FIELDS = ("text", "result", "user_profile", "user_instructions", "model_set_context")


def recognises(value: object) -> bool:
    return isinstance(as_object(value).get("mapping"), dict)


def read(entry: Entry) -> SavedConversation:
    saved, transcript = entry.value, Transcript()
    nodes = {key: as_object(node) for key, node in saved["mapping"].items()}
    messages = [as_object(node.get("message")) for node in live_branch(nodes, saved.get("current_node"), "parent")]
    for number, message in enumerate(filter(None, messages), 1):
        if value_at(message, "author", "role") not in _ROLES:
            raise SetupError(f'{entry.where}: message {number} has no role that is known, under "author".')
    for role, run in groupby(messages, _role):
        if role == "tool":  # One call, such as a search, may be answered by many nodes.
            results = list(run)
            transcript.result("\n".join(filter(None, map(_text, results))), value_at(results[0], "author", "name"))
        elif role:
            for message in run:
                _add(transcript, role, message)
    slugs = [saved.get("default_model_slug"), *(value_at(message, "metadata", "model_slug") for message in messages)]
    model = next((slug for slug in map(as_string, reversed(slugs)) if slug not in ("", "auto")), None)
    return transcript.conversation(entry.where, saved.get("title"), saved.get("update_time"), model=model)


def _role(message: Json) -> str:
    """Gives the role in which the model saw this node on later turns. Empty if it did not."""
    role = as_string(value_at(message, "author", "role"))
    kind = value_at(message, "content", "content_type")
    if kind in _MEMORY:
        return "system"
    if kind in _REASONING or message.get("weight") == 0:
        return ""
    if role == "user" and value_at(message, "metadata", "is_visually_hidden_from_conversation"):
        return "system"  # ChatGPT wrote it in the user's name.
    return role


def _add(transcript: Transcript, role: str, message: Json) -> None:
    if role == "assistant" and message.get("recipient") not in (None, "all"):
        transcript.call(message["recipient"], _text(message))
    else:
        parts = as_objects(value_at(message, "content", "parts"))
        images = [UNSAVED_IMAGE for part in parts if part.get("content_type") == "image_asset_pointer"]
        transcript.say(role, _text(message), images)


def _text(message: Json) -> str:
    content = as_object(message.get("content"))
    parts = content["parts"] if isinstance(content.get("parts"), list) else []
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]  # Speech has its words in `text`.
    return "\n".join(filter(None, map(as_string, [*texts, *map(content.get, _TEXT_FIELDS)])))
