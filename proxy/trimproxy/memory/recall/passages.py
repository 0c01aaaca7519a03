"""Splits a message into passages, and finds the terms of each."""

import struct
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from trimproxy.content import Message
from trimproxy.fitting.clients import purposes_of
from trimproxy.fitting.quoting import speaker_label
from trimproxy.memory.recall.terms import TERM_BYTES, speaker_term, terms_of

WHOLE_CHARS = 1000  # A text of up to this length is one passage.
PIECE_CHARS = 300  # A long answer makes many separate points, so its pieces are smaller than those of other text.
_BREAKS = ("\n\n", "\n", ". ", "。", "। ", ", ", " ")  # The best place to split comes first.

# These are the two ways to read one passage's row: in bulk, and singly.
ROW = np.dtype([(name, "<u4") for name in ("part", "start", "end", "terms", "speaker", "is_output")])
_pack_row = struct.Struct("<6I").pack


class Passage(Struct, frozen=True, order=True, gc=False):
    """Passages sort in the order of the conversation."""

    message: int
    part: int  # This is a place in `parts_of(message)`.
    start: int
    end: int


class Quotable(Struct, gc=False):
    """One text of a message, with the label that its quotes get."""

    label: str
    text: str


class SplitMessage(Struct, gc=False):
    """The row of each passage, and the terms of all of them in order. It holds no text."""

    rows: bytes
    terms: bytes


def parts_of(message: Message) -> list[Quotable]:
    """Lists what can be quoted of a message."""
    parts, speaker = [], speaker_label(message.role, message.name)
    for result in message.results:
        parts.append(Quotable("tool", result))
    purposes = purposes_of(message.texts) if message.role == "user" else [None] * len(message.texts)
    for text, purpose in zip(message.texts, purposes, strict=True):
        # What a client or a tool put in a user message must not be quoted with the user's authority.
        parts.append(Quotable("tool" if purpose in ("aside", "result") else speaker, text))
    for call in message.calls:
        parts.append(Quotable("call", f"{call.name} {call.arguments}"))
    return parts


def split(message: Message) -> SplitMessage:
    rows, terms = [], []
    for part, quotable in enumerate(parts_of(message)):
        text, is_tools = quotable.text, quotable.label in ("tool", "call")
        is_long_answer = message.role == "assistant" and not is_tools and len(text) > WHOLE_CHARS
        is_output = is_tools or is_long_answer
        speaker = 0 if is_tools else speaker_term(message.name, text)
        for start, end in _spans(text, PIECE_CHARS if is_long_answer else WHOLE_CHARS):
            terms.append(found := terms_of(text[start:end]))
            rows.append(_pack_row(part, start, end, len(found) // TERM_BYTES, speaker, is_output))
    return SplitMessage(b"".join(rows), b"".join(terms))


def _spans(text: str, longest: int) -> Iterator[tuple[int, int]]:
    """Covers the text with passages. Each ends at the best break after its first quarter, which is mostly a line's."""
    start = 0
    while len(text) - start > longest:
        end = start + longest
        for mark in _BREAKS:
            if (found := text.rfind(mark, start + longest // 4, end)) >= 0:
                end = found + len(mark)
                break
        yield start, end
        start = end
    if text:
        yield start, len(text)
