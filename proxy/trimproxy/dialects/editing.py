"""Edits to an item's content, which in every API is a string or a list of typed parts."""

from collections.abc import Callable

from trimproxy.dialects import raw

TEXT_TYPES = (b'"text"', b'"input_text"', b'"output_text"')
MARK_FIELDS = ("cache_control", "prompt_cache_breakpoint")  # These hold a cache mark: Anthropic's, and OpenAI's.
NO_CONTENT = (b"", b"null", b'""')


def item_with(role: str, content: bytes) -> bytes:
    return b'{"role":"%b","content":%b}' % (role.encode(), content)


def content_of(item: bytes) -> bytes:
    return raw.members(item).get("content", b"null")


def type_of(part: bytes) -> bytes:
    return raw.members(part).get("type", b"")


def with_contents(item: bytes, text_type: str, *, before: bytes = b"null", after: bytes = b"null") -> bytes:
    """Puts other content around the item's own. Strings stay a string, which is all that some templates take.

    Tool results stay first, since Anthropic refuses a message in which anything precedes them.
    """
    spans = raw.member_spans(item)
    start, end = spans.get("content", (0, 0))
    contents = [content for content in (before, item[start:end], after) if content not in NO_CONTENT]
    if all(content.startswith(b'"') for content in contents):
        joined = b'"%b"' % rb"\n\n".join([content[1:-1] for content in contents])
    else:
        parts = [part for content in contents for part in parts_of(content, text_type)]
        joined = raw.array(sorted(parts, key=lambda part: type_of(part) != b'"tool_result"'))
    return raw.with_members(item, {"content": joined}, spans)


def with_each(holder: bytes, name: str, edit: Callable[[bytes], bytes]) -> bytes:
    """Edits each element of the object's member of this name, if that is a list."""
    elements = raw.elements(raw.members(holder).get(name, b""))
    edited = list(map(edit, elements))
    return holder if edited == elements else raw.with_members(holder, {name: raw.array(edited)})


def with_member(holder: bytes, name: str, edit: Callable[[bytes], bytes]) -> bytes:
    """Edits the object's member of this name, if it has one."""
    member = raw.members(holder).get(name)
    return holder if member is None else raw.with_members(holder, {name: edit(member)})


def without_parts(item: bytes, *types: bytes) -> bytes:
    """Removes the parts of these types, unless that would leave the item empty."""
    parts = raw.elements(content_of(item))
    kept = [part for part in parts if type_of(part) not in types]
    return raw.with_members(item, {"content": raw.array(kept)}) if 0 < len(kept) < len(parts) else item


def parts_of(content: bytes, text_type: str) -> list[bytes]:
    if content.startswith(b"["):
        return raw.elements(content)
    return [b'{"type":"%b","text":%b}' % (text_type.encode(), content) if content.startswith(b'"') else content]
