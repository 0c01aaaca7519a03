"""Edits that shorten the long texts within an item, and leave it valid."""

import re
from collections.abc import Callable
from typing import NamedTuple

from trimproxy.dialects import raw
from trimproxy.dialects.editing import MARK_FIELDS, TEXT_TYPES
from trimproxy.json_values import encode

Clip = Callable[[str], str]

_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"(\s*+:)?')
_OTHER_TEXTS = ("stdout", "stderr")  # A shell's output has these in place of `text`.


class Clips(NamedTuple):
    """How to shorten each kind of text. Each has a marker of its own, and returns a short text as it is."""

    text: Clip
    result: Clip
    argument: Clip
    reasoning: Clip | None  # With None, reasoning is never edited.
    characters: int  # Each clip keeps roughly this many characters.


def clipped_string(holder: bytes, name: str, clip: Clip) -> bytes:
    """Returns the object with its member of this name shortened, if that is a string."""
    string = raw.members(holder).get(name, b"")
    if not string.startswith(b'"') or (short := _clipped(string, clip)) is string:
        return holder
    return raw.with_members(holder, {name: short})


def clipped_content(holder: bytes, name: str, clip: Clip) -> bytes:
    """Returns the object with its content shortened. Its text parts become one, so that one marker serves them all."""
    content = raw.members(holder).get(name, b"")
    if not content.startswith(b"["):
        return clipped_string(holder, name, clip)
    parts = raw.elements(content)
    texts = {at: text for at, part in enumerate(parts) if (text := _text_of(part)) is not None}
    edited = [part if at in texts else _clipped_other(part, clip) for at, part in enumerate(parts)]
    if (short := clip(whole := "\n".join(texts.values()))) != whole:
        last, fields = max(texts), [raw.members(parts[at]) for at in texts]
        marks = {key: each[key] for each in fields for key in MARK_FIELDS if each.get(key, b"").startswith(b"{")}
        edited[last] = raw.with_members(parts[last], {"text": encode(short), **marks})
        edited = [part for at, part in enumerate(edited) if at == last or at not in texts]
    return holder if edited == parts else raw.with_members(holder, {name: raw.array(edited)})


def clipped_arguments(holder: bytes, name: str, clips: Clips) -> bytes:
    """Returns the call with its arguments shortened. They may be a JSON value, or a string that spells one."""
    arguments = raw.members(holder).get(name, b"")
    if len(arguments) <= clips.characters:
        return holder
    try:
        if not arguments.startswith(b'"'):
            return raw.with_members(holder, {name: _clipped_json(arguments, clips)})
        spelt = raw.value(arguments).strip().encode()
        if not spelt.startswith(b"{"):
            return clipped_string(holder, name, clips.argument)
        return raw.with_members(holder, {name: encode(_clipped_json(spelt, clips).decode())})
    except raw.InvalidJson:  # A model does not always write JSON.
        return clipped_string(holder, name, clips.argument)


def _clipped_json(value: bytes, clips: Clips) -> bytes:
    """Shortens the long strings in an object. What is still long after that, such as a table, becomes a string."""

    def string(found: re.Match[bytes]) -> bytes:
        is_key = found[1] is not None
        return found[0] if is_key or len(found[0]) <= clips.characters else _clipped(found[0], clips.argument)

    def clipped(member: bytes) -> bytes:
        is_table = member.count(b'"') - member.count(b'\\"') > longest  # Its quotation marks alone are too long.
        short = member if is_table else _JSON_STRING.sub(string, member)
        is_done = len(short) <= longest or short.startswith(b'"')
        return short if is_done else encode(clips.argument(short.decode(errors="replace")))

    longest = 2 * clips.characters + 400
    is_dense = value.count(b'":') > raw.MOST_ELEMENTS or raw.has_too_many_values(value)
    spans = None if is_dense else raw.member_spans(value)  # This raises unless it is an object.
    if spans is None or sum(map(len, spans)) > longest:  # Its names alone are too long.
        return encode({"arguments": clips.argument(value.decode(errors="replace"))})
    long = {name: value[start:end] for name, (start, end) in spans.items() if end - start > clips.characters}
    return raw.with_members(value, {name: clipped(member) for name, member in long.items()}, spans)


def _text_of(part: bytes) -> str | None:
    fields = raw.members(part)
    is_text = fields.get("type") in TEXT_TYPES and fields.get("text", b"").startswith(b'"')
    return str(raw.value(fields["text"])) if is_text else None


def _clipped_other(part: bytes, clip: Clip) -> bytes:
    """Shortens the words in a part that is not plain text: a shell's output, a search result or a document."""
    fields = raw.members(part)
    for name in _OTHER_TEXTS:
        part = clipped_string(part, name, clip)
    if fields.get("type") == b'"search_result"':
        return _clipped_blocks(part, clip)
    if fields.get("type") == b'"document"' and (kind := raw.members(fields.get("source", b"")).get("type")):
        source = clipped_string(fields["source"], "data", clip) if kind == b'"text"' else fields["source"]
        return raw.with_members(part, {"source": _clipped_blocks(source, clip)})
    return part


def _clipped_blocks(holder: bytes, clip: Clip) -> bytes:
    """Shortens the blocks within a search result or a document.

    Those may be only text and images, so content that nests any deeper is left alone.
    """
    is_flat = (
        b'"search_result"' not in (content := raw.members(holder).get("content", b"")) and b'"document"' not in content
    )
    return clipped_content(holder, "content", clip) if is_flat else holder


def _clipped(string: bytes, clip: Clip) -> bytes:
    text = raw.value(string)
    return string if (short := clip(text)) == text else encode(short)
