"""What `opencode export` prints: a session's `info`, and its messages, each with an `info` and `parts` of its own."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from trimproxy.json_values import Json, as_object, as_objects, as_string, kind_of, value_at
from trimproxy.refusal import SetupError
from trimproxy.saved.conversation import SavedConversation
from trimproxy.saved.entries import Entry
from trimproxy.saved.transcript import Transcript, text_of

# opencode saves neither of these, and sends them in place of a compaction's request and of an unfinished call's result.
_COMPACTION_REQUEST = "What did we do so far?"
_NO_RESULT = "[Tool execution was interrupted]"


def recognises(value: object) -> bool:
    saved = as_object(value)
    return "info" in saved and any("parts" in message for message in as_objects(saved.get("messages")))


def read(name: str, entries: list[Entry]) -> Iterator[SavedConversation]:
    """Gives a conversation for each stretch between compactions."""
    for entry in entries:
        if not recognises(entry.value):
            raise SetupError(f"{entry.where} is not a session of opencode's, as another is. Give it a file of its own.")
        title, milliseconds = value_at(entry.value, "info", "title"), value_at(entry.value, "info", "time", "updated")
        for compactions, (stretch, inherited) in enumerate(_stretches(_sent_messages(entry))):
            if not any(_info(message, "role") == "user" for message in stretch):
                continue
            model = next(filter(None, (_info(message, "modelID") for message in reversed(stretch))), None)
            numbered = f"{as_string(title)}, after compaction {compactions}" if compactions else title
            found = _transcript(stretch).conversation(entry.where, numbered, milliseconds, model=model)
            steps = sum(len(_steps(message)) for message in inherited)
            yield replace(found, updated=found.updated / 1000, inherited_steps=steps)


def _sent_messages(entry: Entry) -> Iterator[Json]:
    """Leaves out what the user undid, and answers that failed. One that the user stopped is still sent."""
    undone = value_at(entry.value, "info", "revert", "messageID")
    for number, message in enumerate(as_objects(entry.value["messages"]), 1):
        if _info(message, "role") not in ("user", "assistant"):
            raise SetupError(f'{entry.where}: message {number} has no role. Its "info" should name user or assistant.')
        if undone and _info(message, "id") == undone:
            return
        if value_at(message, "info", "error", "name") in (None, "MessageAbortedError"):
            yield message


def _stretches(messages: Iterator[Json]) -> Iterator[tuple[list[Json], list[Json]]]:
    """Gives the messages between compactions, each with those of them that the model wrote or saw before."""
    stretch: list[Json] = []
    inherited: list[Json] = []
    for message in messages:
        if value_at(message, "info", "summary") is True and stretch and (asked := _parts(stretch[-1], "compaction")):
            request, ids = stretch.pop(), [_info(earlier, "id") for earlier in stretch]
            yield stretch, inherited
            kept_from = asked[0].get("tail_start_id")
            inherited = [request, message, *(stretch[ids.index(kept_from) :] if kept_from in ids else [])]
            stretch = inherited.copy()
        else:
            stretch.append(message)
    yield stretch, inherited


def _transcript(messages: list[Json]) -> Transcript:
    transcript = Transcript()
    for message in messages:
        if _info(message, "role") == "user":
            said = text_of([part for part in _parts(message, "text") if not part.get("ignored")])
            images = [file for file in _parts(message, "file") if as_string(file.get("mime")).startswith("image/")]
            urls = [as_string(image.get("url")) for image in images]
            transcript.say("user", _COMPACTION_REQUEST if _parts(message, "compaction") else said, urls)
        for step in _steps(message):
            transcript.say("assistant", text_of([part for part in step if kind_of(part) == "text"]))
            calls = [(part.get("tool"), as_object(part.get("state"))) for part in step if kind_of(part) == "tool"]
            for tool, state in calls:
                transcript.call(tool, state.get("input"))
            for _, state in calls:
                transcript.result(text_of(state.get("output", state.get("error", _NO_RESULT))))
    return transcript


def _steps(message: Json) -> list[list[Json]]:
    """Splits an answer's text and calls into its steps. Older versions save a whole turn as one message."""
    if _info(message, "role") != "assistant":
        return []
    runs = groupby(_parts(message, "step-start", "text", "tool"), key=lambda part: kind_of(part) == "step-start")
    return [list(parts) for is_boundary, parts in runs if not is_boundary]


def _info(message: Json, field: str) -> str:
    return as_string(value_at(message, "info", field))


def _parts(message: Json, *kinds: str) -> list[Json]:
    return [part for part in as_objects(message.get("parts")) if kind_of(part) in kinds]
