"""Open WebUI's export. Each chat is a tree under `history`, and `messages` is an older copy of one branch."""

import html
import re

from trimproxy.json_values import Json, as_object, as_objects, as_string, parse
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import UNSAVED_IMAGE, Transcript, live_branch, text_of

# Reasoning and calls are written into an answer's text, as HTML for the page to fold away.
_FOLDED = re.compile(r'<details\s+type="(reasoning|tool_calls|code_interpreter)"([^<>]*)>')
_ATTRIBUTE = re.compile(r'\s(\w+)="([^"]*)"')


def recognises(value: object) -> bool:
    saved = as_object(value)
    return bool(_tree(_chat(saved))) or isinstance(as_object(saved.get("chat")).get("messages"), list)


def read(entry: Entry) -> SavedConversation:
    chat, transcript = _chat(entry.value), Transcript()
    if tree := _tree(chat):
        nodes = {key: as_object(node) for key, node in tree.items()}
        messages = live_branch(nodes, chat["history"].get("currentId"), "parentId")
    else:
        messages = as_objects(chat["messages"])
    transcript.say("system", as_string(as_object(chat.get("params")).get("system") or chat.get("system")))
    for number, message in enumerate(messages, 1):
        if message.get("role") in ("system", "user"):
            transcript.say(message["role"], text_of(message.get("content")), _images(message))
        elif message.get("role") != "assistant":
            raise SetupError(f'{entry.where}: message {number} has no role. Its "role" should be user or assistant.')
        elif output := as_objects(message.get("output")):
            _add_output(transcript, output)
        else:
            _add_folded_text(transcript, text_of(message.get("content")))
    chosen = chat["models"][:1] if isinstance(chat.get("models"), list) else []
    models = map(as_string, reversed([*chosen, *(message.get("model") for message in messages)]))
    title, updated = entry.value.get("title") or chat.get("title"), entry.value.get("updated_at")
    return transcript.conversation(entry.where, title, updated, model=next(filter(None, models), None))


def _chat(saved: Json) -> Json:
    return as_object(saved.get("chat")) or saved  # Older exports have no wrapper.


def _tree(chat: Json) -> Json:
    return as_object(as_object(chat.get("history")).get("messages"))


def _images(message: Json) -> list[str]:
    files = as_objects(message.get("files"))
    images = [file for file in files if as_string(file.get("content_type") or file.get("type")).startswith("image")]
    urls = [as_string(image.get("url")) for image in images]
    return [url if url.startswith("data:") else UNSAVED_IMAGE for url in urls]


def _add_output(transcript: Transcript, output: list[Json]) -> None:
    """Adds an answer that newer versions saved as Responses items."""
    for item in output:
        if item.get("type") == "function_call":
            transcript.call(item.get("name"), item.get("arguments"))
        elif item.get("type") == "function_call_output":
            transcript.result(text_of(item.get("output")))
        elif item.get("type") == "message":
            transcript.say("assistant", text_of(item.get("content")))


def _add_folded_text(transcript: Transcript, text: str) -> None:
    said = 0
    while (opening := _FOLDED.search(text, said)) and (end := text.find("</details>", opening.end())) >= 0:
        transcript.say("assistant", text[said : opening.start()].strip())
        if opening[1] != "reasoning":
            attributes = dict(_ATTRIBUTE.findall(opening[2]))
            inside = text[opening.end() : end].rpartition("</summary>")[2].strip()
            transcript.call(attributes.get("name", opening[1]), _unescaped(attributes.get("arguments", "")))
            transcript.result(_unescaped(attributes.get("result", inside)))
        said = end + len("</details>")
    transcript.say("assistant", text[said:].strip() if said else text)


def _unescaped(escaped: str) -> str:
    """Undoes both wrappings: a string is written as JSON, and that as HTML."""
    text = html.unescape(escaped)
    return as_string(parse(text.encode(errors="replace"))) or text
