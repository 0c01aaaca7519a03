"""Edits to an item's content, which in all three APIs is a string or a list of typed parts."""

import json
from collections.abc import Callable

from trimproxy.dialects import raw
from trimproxy.json_values import encode

Clip = Callable[[str], str]

MEDIA_MARKER = "[an attachment was removed to fit the token budget]"
_TEXT_TYPES = (b'"text"', b'"input_text"', b'"output_text"')
_BULKY_TYPES = b'"image" "image_url" "input_image" "document" "file" "input_file" "input_audio" "search_result"'.split()


def item_with(role: str, content: bytes) -> bytes:
    return b'{"role":"%b","content":%b}' % (role.encode(), content)


def content_of(item: bytes) -> bytes:
    return raw.members(item).get("content", b"null")


def parts_of(content: bytes, text_type: str) -> list[bytes]:
    if content.startswith(b"["):
        return raw.elements(content)
    return [b'{"type":"%b","text":%b}' % (text_type.encode(), content) if content.startswith(b'"') else content]


def with_contents(item: bytes, text_type: str, *, before: bytes = b"null", after: bytes = b"null") -> bytes:
    """The item with other content around its own. Strings stay a string, which is all that some templates take."""
    spans = raw.member_spans(item)
    start, end = spans.get("content", (0, 0))
    contents = [content for content in (before, item[start:end], after) if content not in (b"", b"null", b'""')]
    if all(content.startswith(b'"') for content in contents):
        joined = b'"%b"' % rb"\n\n".join([content[1:-1] for content in contents])
    else:
        joined = raw.array([part for content in contents for part in parts_of(content, text_type)])
    return raw.with_members(item, {"content": joined}, spans)


def type_of(part: bytes) -> bytes:
    return raw.members(part).get("type", b"")


def without_parts(item: bytes, *types: bytes) -> bytes:
    """The item as it is, if that would leave it empty."""
    content = content_of(item)
    parts = raw.elements(content) if content.startswith(b"[") else []
    kept = [part for part in parts if type_of(part) not in types]
    return raw.with_members(item, {"content": raw.array(kept)}) if 0 < len(kept) < len(parts) else item


def clipped_member(holder: bytes, name: str, text_type: str, clip: Clip, *, keep_media: bool) -> bytes:
    """The object with the tool result under `name` shortened."""
    content = raw.members(holder).get(name, b"")
    if content.startswith(b'"'):
        text = _text(content)
        return holder if (short := clip(text)) == text else raw.with_members(holder, {name: encode(short)})
    if not content.startswith(b"["):
        return holder
    texts, others, last_text = [], [], b'{"type":"%b"}' % text_type.encode()
    lost_media = False
    for part in raw.elements(content):
        fields = raw.members(part)
        if fields.get("type") in _TEXT_TYPES and fields.get("text", b"").startswith(b'"'):
            texts.append(_text(fields["text"]))
            last_text = part
        elif fields.get("type") in _BULKY_TYPES and not keep_media:
            lost_media = True
        else:
            for stream in fields.keys() & ("stdout", "stderr"):
                part = clipped_member(part, stream, text_type, clip, keep_media=True)
            others.append(part)
    text = "\n".join([clip("\n".join(texts))] * bool(texts) + [MEDIA_MARKER] * lost_media)
    parts = [raw.with_members(last_text, {"text": encode(text)})] if text else []
    return raw.with_members(holder, {name: raw.array(parts + others)})


def _text(string: bytes) -> str:
    return str(json.loads(string))
