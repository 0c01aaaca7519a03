"""claude.ai's export, conversations.json. One saved answer holds all its steps: text, calls and their results."""

from trimproxy.json_values import Json, as_object, as_objects, as_string
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import UNSAVED_IMAGE, Transcript, live_branch, text_of

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def recognises(value: object) -> bool:
    return isinstance(as_object(value).get("chat_messages"), list)


def read(entry: Entry) -> SavedConversation:
    saved, transcript = entry.value, Transcript()
    messages = as_objects(saved["chat_messages"])
    if any(message.get("parent_message_uuid") for message in messages):  # Older exports are a plain list.
        nodes = {as_string(message.get("uuid")): message for message in messages}
        messages = live_branch(nodes, saved.get("current_leaf_message_uuid"), "parent_message_uuid")
    for number, message in enumerate(messages, 1):
        if message.get("sender") in ("human", "user"):
            _add_question(transcript, message)
        elif message.get("sender") == "assistant":
            _add_answer(transcript, message)
        else:
            raise SetupError(f'{entry.where}: message {number} has no role. Its "sender" should be human or assistant.')
    model = as_string(saved.get("model"))
    return transcript.conversation(entry.where, saved.get("name"), saved.get("updated_at"), model=model)


def _blocks(message: Json) -> list[Json]:
    """`text` only repeats the blocks, but older exports have nothing else."""
    return as_objects(message.get("content")) or [{"type": "text", "text": message.get("text")}]


def _add_question(transcript: Transcript, message: Json) -> None:
    texts = [attachment.get("extracted_content") for attachment in as_objects(message.get("attachments"))]
    texts += [block.get("text") for block in _blocks(message)]
    names = [as_string(file.get("file_name")).lower() for file in as_objects(message.get("files"))]
    images = [UNSAVED_IMAGE for name in names if name.endswith(_IMAGE_SUFFIXES)]
    transcript.say("user", "\n\n".join(filter(None, map(as_string, texts))), images)


def _add_answer(transcript: Transcript, message: Json) -> None:
    for block in _blocks(message):
        if block.get("type") == "tool_use":
            transcript.call(block.get("name"), block.get("input"))
        elif block.get("type") == "tool_result":
            transcript.result(text_of(block.get("content")), block.get("name"))
        else:
            # A block of thinking has no `text`, and is not sent again.
            transcript.say("assistant", as_string(block.get("text")))
