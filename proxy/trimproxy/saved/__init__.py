"""Finds the conversations in text that a user saved or pasted. It does no I/O.

An entry is one JSON value of the text: a line of JSON Lines, or an item of a list of conversations.
A format is one program's way to write them. Each has a file with two functions, and a row in the table below.
The live branch is what is left of a conversation without the messages that were edited, retried or rewound.

Every format's reader gives a `SavedConversation`, which is the request that the program would send next.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from trimproxy.json_values import as_object
from trimproxy.refusal import SetupError
from trimproxy.saved import chatgpt, claude_ai, claude_code, codex, open_webui, opencode, requests, sharegpt
from trimproxy.saved.conversation import SavedConversation, choose, is_message, label
from trimproxy.saved.entries import Entry, entries_in, without_half_written_line

__all__ = ["FORMS", "Findings", "SavedConversation", "choose", "label", "read"]

FORMS = (
    'Give a request such as {"model": "lab", "messages": [{"role": "user", "content": "Hi"}]}, a list of messages, '
    "a Claude Code, Codex or opencode session, a ChatGPT, claude.ai or Open WebUI export, or ShareGPT."
)


class Document(NamedTuple):
    """A format in which each entry is a conversation. `read` raises SetupError for one that is of no use."""

    recognises: Callable[[Any], bool]
    read: Callable[[Entry], SavedConversation]
    is_export: bool = True  # The user did not write an export and cannot mend it, so a damaged entry is only left out.


class Log(NamedTuple):
    """A format in which each entry is a message, an event or a session. One such entry settles the whole text."""

    recognises: Callable[[Any], bool]
    read: Callable[[str, list[Entry]], Iterable[SavedConversation]]


# The first row that recognises an entry reads it.
FORMATS: tuple[Document | Log, ...] = (
    Document(chatgpt.recognises, chatgpt.read),
    Document(claude_ai.recognises, claude_ai.read),
    Document(open_webui.recognises, open_webui.read),
    Log(opencode.recognises, opencode.read),
    Document(requests.recognises, requests.read, is_export=False),
    Document(sharegpt.recognises, sharegpt.read),
    Log(claude_code.recognises, claude_code.read),
    Log(codex.recognises, codex.read),
    Log(is_message, requests.read_lines),
)


class Findings(NamedTuple):
    conversations: list[SavedConversation]  # There is at least one, and they are in the order of the text.
    left_out: list[str]  # These say why each empty, damaged or half-written entry was left out.


def read(text: str, name: str) -> Findings:
    """Finds the conversations in a text, which errors call by this name. Raises SetupError."""
    try:
        whole_lines = without_half_written_line(text)
        findings = _read(whole_lines, name)
    except RecursionError:
        raise SetupError(f"{name} is nested too deeply.") from None
    if not findings.conversations:
        raise SetupError(f"{name} has no messages from a user." if text.strip() else f"{name} is empty. {FORMS}")
    if len(whole_lines) < len(text):
        line = whole_lines.count("\n") + 1
        findings.left_out.append(f"{name}, line {line} is only half written.")
    return findings


def _read(text: str, name: str) -> Findings:
    entries = entries_in(text, name, _opens_history)
    found: list[SavedConversation] = []
    unknown: list[Entry] = []  # A log may open with records that no format recognises.
    faults: list[str] = []
    is_export = True
    for entry in entries:
        match _format_of(entry.value):
            case Document() as document:
                is_export = is_export and document.is_export
                try:
                    found.append(document.read(entry))
                except SetupError as fault:
                    faults.append(str(fault))
            case Log() as log if not found:
                return Findings(list(log.read(name, [*unknown, entry, *entries])), [])
            case _:
                unknown.append(entry)
                faults.append(f"{entry.where} has no messages: {_described(entry.value)}.")
    if faults and not (found and is_export):
        raise SetupError(f"{faults[0]} {FORMS}" if unknown else faults[0])
    return Findings(found, faults)


def _format_of(value: object) -> Document | Log | None:
    return next((known for known in FORMATS if known.recognises(value)), None)


def _opens_history(value: object) -> bool:
    return is_message(value) and not isinstance(_format_of(value), Document)


def _described(value: object) -> str:
    if is_message(value):
        return "it is one message, among whole conversations"
    if keys := [ascii(key[:40]) for key in list(as_object(value))[:6]]:
        return f'it has {", ".join(keys)}, and no "role" or "messages"'
    return "it is empty" if value in ({}, []) else "it is not a JSON object"
