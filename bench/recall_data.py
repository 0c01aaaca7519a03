"""Reads long chats, and questions whose evidence their authors labelled, from LoCoMo's and BEAM's own files."""

import gzip
import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from trimproxy.refusal import SetupError

UNANSWERABLE = 5  # This is the category of LoCoMo's trick questions.
ABOUT_DATES = 2  # The answers in this category depend on the dates of the sessions, which the chats leave out.
# BEAM has a shortened copy of some chats, under this spelling. Where there is one, it is the chat that is asked about.
BEAM_CHATS = ("chat_trunecated.json", "chat.json")
BEAM_QUESTIONS = "probing_questions/probing_questions.json"
BEAM_PLAN_MARK = re.compile(r"\s*->->[^\n]*$")  # It ends some messages, and ties them to the chat's plan.
MOST_EVIDENCE_CHARS = 3000  # A question with more evidence, such as a call for a summary, is not one for recall.
ADVICE = "Pass LoCoMo's JSON file, or a folder of BEAM's such as chats/100K."

Messages = list[dict[str, str]]


class Question(NamedTuple):
    text: str
    evidence: list[str]
    answer: str  # This is empty where the data has none that a reply could be scored against.


class Chat(NamedTuple):
    name: str
    messages: Messages
    questions: list[Question]


def read_chats(path: Path, *, named: bool = True) -> list[Chat]:
    """Reads LoCoMo's file, one chat file of BEAM's, or every BEAM chat under a folder."""
    try:
        if path.is_dir():
            chats = [_beam_chat(file) for file in _beam_files(path)]
        elif path.name in BEAM_CHATS:
            chats = [_beam_chat(path)]
        else:
            chats = [_locomo_chat(sample, named=named) for sample in _json(path)]
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SetupError(f"Cannot read {path} ({type(error).__name__}: {error}). {ADVICE}") from None
    if not (chats := [chat for chat in chats if chat.questions]):
        raise SetupError(f"{path} has no questions with evidence. {ADVICE}")
    return chats


def _json(file: Path) -> Any:
    data = file.read_bytes()
    return json.loads(gzip.decompress(data) if file.suffix == ".gz" else data)


def _locomo_chat(sample: dict[str, Any], *, named: bool) -> Chat:
    """Makes the first speaker the user and the second the assistant. Dates and pictures are left out."""
    conversation = sample["conversation"]
    sessions = sorted(int(found[1]) for key in conversation if (found := re.fullmatch(r"session_(\d+)", key)))
    turns = [turn for session in sessions for turn in conversation[f"session_{session}"]]
    messages = [
        {
            "role": "user" if speaker == conversation["speaker_a"] else "assistant",
            "content": "\n".join((f"{speaker}: " if named else "") + turn["text"] for turn in run),
        }
        for speaker, run in groupby(turns, lambda turn: turn["speaker"])
    ]
    texts = {turn["dia_id"]: turn["text"] for turn in turns}
    questions = [
        Question(
            asked["question"],
            [texts[label] for label in asked["evidence"]],
            "" if asked["category"] == ABOUT_DATES else str(asked["answer"]),
        )
        for asked in sample["qa"]
        if asked["category"] != UNANSWERABLE and asked["evidence"] and texts.keys() >= set(asked["evidence"])
    ]
    return Chat(sample["sample_id"], _from_user_to_answer(messages), questions)


def _beam_files(folder: Path) -> Iterator[Path]:
    for questions in sorted(folder.glob(f"**/{BEAM_QUESTIONS}")):
        shortened, whole = (questions.parent.parent / name for name in BEAM_CHATS)
        yield shortened if shortened.exists() else whole


def _beam_chat(file: Path) -> Chat:
    """A chat is a list of batches of turns. Its questions, in a file beside it, name their evidence by message id."""
    said = [message for batch in _json(file) for turn in batch["turns"] for message in turn]
    messages = [{"role": message["role"], "content": BEAM_PLAN_MARK.sub("", message["content"])} for message in said]
    texts = {original["id"]: message["content"] for original, message in zip(said, messages, strict=True)}
    questions = []
    for category in _json(file.parent / BEAM_QUESTIONS).values():
        for asked in category:
            ids = dict.fromkeys(_ids_in(asked.get("source_chat_ids", [])))
            if ids and ids.keys() <= texts.keys() and sum(len(texts[label]) for label in ids) <= MOST_EVIDENCE_CHARS:
                questions.append(Question(asked["question"], [texts[label] for label in ids], asked.get("answer", "")))
    return Chat(f"beam-{file.resolve().parent.name}", _from_user_to_answer(messages), questions)


def _ids_in(labels: object) -> Iterator[object]:
    """Yields the ids in a list, or in lists that are grouped by what each is evidence of."""
    if isinstance(labels, dict | list):
        for group in labels.values() if isinstance(labels, dict) else labels:
            yield from _ids_in(group)
    else:
        yield labels


def _from_user_to_answer(messages: Messages) -> Messages:
    """Makes the chat open with the user and end with the assistant, so that a question can follow."""
    if messages[0]["role"] != "user":
        messages.insert(0, {"role": "user", "content": "Hello."})
    if messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": "I see."})
    return messages
