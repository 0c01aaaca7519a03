"""Keeps a request's cache marks where they are of use.

Anthropic, and OpenAI from GPT-5.6 on, write a cache entry only at a **mark**, and read only an entry that an earlier
request wrote. So an edit can defeat the cache in two ways. A cut may drop the marked message and quote its text: the
mark then moves to the history block. Or recall's quotes, which the next turn lacks, may come ahead of the last mark:
a mark then goes ahead of the quotes.
"""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from xxhash import xxh3_128_digest

from trimproxy.cache import Cache
from trimproxy.content import Caching
from trimproxy.dialects import raw
from trimproxy.dialects.editing import MARK_FIELDS, NO_CONTENT, parts_of, type_of, with_each
from trimproxy.dialects.request import Names, Request

ANTHROPIC_FIELD, OPENAI_FIELD = MARK_FIELDS
MOST_MARKS = 4  # A request may have this many marks, counting the one that a provider may set at the end of the prompt.
# Anthropic looks for an entry 20 blocks back from a mark, and a round of calls takes up to four blocks. After more
# rounds than this, the next turn would not find the entry that lies ahead of the quotes.
MOST_ROUNDS_AFTER_QUOTES = 3
FIRST_GPT_WITH_MARKS = (5, 6)

_GPT = re.compile(r"(?<![a-z\d])gpt-(\d)(?:[.-](\d{1,2}))?(?![a-z\d])")
_MARK = re.compile(rb'"(cache_control|prompt_cache_breakpoint)"\s*:\s*\{')
_MARKABLE_PARTS = frozenset(
    b'"%b"' % kind
    for kind in b"text input_text image image_url input_image document file input_file tool_use tool_result".split()
)
_first_marks: Cache[bytes, list["CacheMark"]] = Cache(1 << 20)


class CacheMark(NamedTuple):
    field: str
    value: bytes  # This is the mark's JSON, with its `ttl` if it has one.

    def on(self, part: bytes) -> bytes:
        return raw.with_members(part, {self.field: self.value})


OPENAI_MARK = CacheMark(OPENAI_FIELD, b'{"mode":"explicit"}')


def gpt_version(model: str) -> tuple[int, int]:
    """Returns the major and minor version of a GPT model, or (0, 0) for any other model."""
    named = _GPT.search(model.lower())
    return (int(named[1]), int(named[2] or 0)) if named else (0, 0)


def openai_mode(request: Request) -> str | None:
    """Says whether OpenAI marks the prompt's end ("implicit") or not ("explicit"). None means that it uses no marks."""
    options = raw.members(request.raw_field("prompt_cache_options"))
    if request.names.mark != OPENAI_FIELD or not (options or gpt_version(request.model) >= FIRST_GPT_WITH_MARKS):
        return None
    return "explicit" if options.get("mode") == b'"explicit"' else "implicit"


def field_that_caches(request: Request) -> str | None:
    """Names the field at whose marks the request's provider caches. None means that it caches any prefix, or none."""
    if request.names.mark == ANTHROPIC_FIELD or (request.names.mark and "claude" in request.model.lower()):
        return ANTHROPIC_FIELD
    return OPENAI_FIELD if openai_mode(request) else None


def caching_of(request: Request) -> Caching:
    field = field_that_caches(request)
    if field is None or (field == OPENAI_FIELD and openai_mode(request) == "implicit"):
        return "automatic"
    return "marked" if request.body.rfind(b'"%b"' % field.encode()) >= 0 else "unmarked"


def marks_of(request: Request, start: int, end: int) -> list[CacheMark]:
    """Lists the marks in these items. A tool's argument that happens to have a mark's name does not count."""
    if not request.names.mark:
        return []
    return [mark for item in request.raw_items(start, end) if b"cache_" in item for mark in _marks_within(item, 2)]


def _marks_within(holder: bytes, depth: int) -> Iterator[CacheMark]:
    fields = raw.members(holder)
    for part in raw.elements(fields.get("content") or fields.get("output", b"")) if depth else ():
        yield from _marks_within(part, depth - 1)
    yield from (CacheMark(field, fields[field]) for field in MARK_FIELDS if fields.get(field, b"").startswith(b"{"))


def first_mark(request: Request, start: int, end: int) -> CacheMark | None:
    """Finds the first mark in these items. Between two cuts the same items are dropped, so they are searched once."""
    key = xxh3_128_digest(request.hashes[start:end].tobytes() + request.names.mark.encode())
    if (found := _first_marks.get(key)) is None:
        found = marks_of(request, start, end)[:1] if request.mentions(b"cache_", start, end) else []
        _first_marks.put(key, found, 400 + sum([len(mark.value) for mark in found]))
    return found[0] if found else None


def mark_for_quotes(request: Request, question: int) -> CacheMark | None:
    """Returns the mark that has to go ahead of quotes in this item, or None if no cache entry would end after them."""
    if not request.names.mark:
        return None
    if later := marks_of(request, question, len(request)):
        return later[0]
    if openai_mode(request) == "implicit":
        return OPENAI_MARK
    return CacheMark(ANTHROPIC_FIELD, request.raw_field(ANTHROPIC_FIELD)) if request.field(ANTHROPIC_FIELD) else None


def obstacle_to_quotes(request: Request, question: int, *, may_mark: bool) -> str | None:
    """Says why quotes in this item would cost the cache its hits, if they would."""
    if mark_for_quotes(request, question) is None:
        return None
    if not may_mark:
        return "cache-mark-refused"
    has_results = (bool(request.message(at).results) for at in range(question + 1, len(request)))
    rounds = (is_round for is_round, _ in groupby(has_results) if is_round)
    if any(islice(rounds, MOST_ROUNDS_AFTER_QUOTES, None)):
        return "long-turn"
    item = request.raw_item(question)
    can_move_its_own = without_marks(item) != item
    # This count may be too high, since it takes in dropped messages and look-alikes, but it is never too low.
    taken = len(_MARK.findall(request.body)) + (openai_mode(request) == "implicit")
    return None if can_move_its_own or taken < MOST_MARKS else "no-free-cache-mark"


def without_marks(item: bytes) -> bytes:
    """Takes the marks off a user's words. Those on tool results stay, since the results stay ahead of any quotes."""

    def unmarked(holder: bytes) -> bytes:
        for field in MARK_FIELDS if type_of(holder) != b'"tool_result"' else ():
            holder = raw.without_member(holder, field)
        return holder

    return with_each(unmarked(item), "content", unmarked) if _MARK.search(item) else item


def with_end_marked(item: bytes, mark: CacheMark, names: Names) -> bytes | None:
    """Returns the item with the mark on its last part, or None if it cannot take one there."""
    fields = raw.members(item)
    is_output = fields.get("type") == b'"function_call_output"'
    # OpenAI takes a mark only on input. The end of a user message or of a result is also where it looks for an entry
    # on a turn that has no quotes, and so no mark of ours.
    takes_answers = mark.field == ANTHROPIC_FIELD and names.text_type == "text"
    if not (is_output or fields.get("role") in (b'"user"', b'"tool"', b'"assistant"' if takes_answers else b"")):
        return None
    name = names.result if is_output else "content"
    parts = [] if (content := fields.get(name, b"")) in NO_CONTENT else parts_of(content, names.text_type)
    last = raw.members(parts[-1]) if parts else {}
    if any(holder.get(mark.field, b"").startswith(b"{") for holder in (fields, last)):
        return item
    if last.get("type") not in _MARKABLE_PARTS or last.get("text") == b'""':
        return None
    return raw.with_members(item, {name: raw.array([*parts[:-1], mark.on(parts[-1])])})
