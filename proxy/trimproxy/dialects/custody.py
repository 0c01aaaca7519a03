"""Recognises the requests whose history is not the proxy's to trim as usual.

A server may hold the history, and the request then has only its end. Or a client may ask for a summary that will
replace its own history for good: a **compaction**.
"""

from collections.abc import Sequence
from typing import NamedTuple

from trimproxy.dialects.request import Request
from trimproxy.json_values import as_object, kind_of, parse

# When a client asks for a compaction in plain words, a line of its last user message starts with one of these.
COMPACTION_PROMPTS = (
    "Your task is to create a detailed summary of th",  # Claude Code: "the conversation", "this conversation"
    "You are performing a CONTEXT CHECKPOINT COMPACTION",  # Codex
    "Provide a detailed prompt for continuing our conversation",  # opencode, older
    "Please provide a concise summary of our conversation so far, capturing the key context",  # Continue
)
# When a client has a separate agent for compaction, a line of its instructions starts with one of these.
COMPACTION_INSTRUCTIONS = (
    "You are a context summarization a",  # opencode: "agent"; pi: "assistant"
    "You are an anchored context summarization assistant",  # opencode, older
    "You are a helpful AI assistant tasked with summarizing conversations",  # Claude Code; opencode, older
    "*Briefly* summarize this partial conversation",  # aider
)
INSTRUCTIONS_START = 1024  # Clients put a line or two of their own first, within this many bytes.
LAST_ITEMS = 3  # System messages may follow the last user message.

_PROMPTS = [words.encode() for words in COMPACTION_PROMPTS]
_INSTRUCTIONS = [words.encode() for words in COMPACTION_INSTRUCTIONS]


class Custody(NamedTuple):
    """How a request on one API shows that the server holds its history, or that it asks for a compaction."""

    server_fields: tuple[str, ...] = ()  # With any of these fields set, the server holds the history.
    compaction_field: str = ""  # This field asks for a compaction.
    compaction_item: str = ""  # So does a last item of this type.
    compaction_header: tuple[bytes, str, str] | None = None  # So does this header, if its JSON has this key and value.

    def is_with_server(self, request: Request) -> bool:
        return any(map(request.field, self.server_fields))

    def asks_to_compact(self, request: Request, headers: Sequence[tuple[bytes, bytes]]) -> bool:
        if not len(request):
            return False
        if self.compaction_field and request.field(self.compaction_field):
            return True
        if self.compaction_header:
            name, key, value = self.compaction_header
            if any(sent == name and as_object(parse(text)).get(key) == value for sent, text in headers):
                return True
        if self.compaction_item and self._ends_in_compaction_item(request):
            return True
        return _has_instructions(request) or _has_prompt(request)

    def _ends_in_compaction_item(self, request: Request) -> bool:
        kind, last = self.compaction_item, len(request) - 1
        return kind.encode() in request.raw_item(last) and kind_of(request.item(last)) == kind


def _has_instructions(request: Request) -> bool:
    if not _mentions(request.raw_item(0)[:INSTRUCTIONS_START], _INSTRUCTIONS):
        return False
    message = request.message(0)
    return message.role == "system" and _starts_a_line(message.texts, COMPACTION_INSTRUCTIONS)


def _has_prompt(request: Request) -> bool:
    """Looks for a compaction prompt in the user's last words.

    A tool's result does not count, since it may quote one.
    """
    last = range(len(request))[-LAST_ITEMS:]
    if not _mentions(request.raw_array(last), _PROMPTS):
        return False
    for message in map(request.message, reversed(last)):
        if message.role != "system":
            return message.role == "user" and _starts_a_line(message.texts, COMPACTION_PROMPTS)
    return False


def _mentions(data: bytes, phrases: Sequence[bytes]) -> bool:
    """Searches the bytes, which spares nearly all requests the decoding of a message."""
    return max(map(data.find, phrases)) >= 0


def _starts_a_line(texts: Sequence[str], phrases: tuple[str, ...]) -> bool:
    return any(line.startswith(phrases) for text in texts for line in text.splitlines())
