"""What Anthropic Messages allows a trim to do.

Newer models bind each thinking block to all that comes before it, and refuse a request in which that has changed.
So thinking that was written under an earlier cut is removed, from the front, and `drop_block` covers the open tool
round, which has to keep its own. The API caches a prompt without the blocks that it dropped, so removing that round's
thinking from the next request costs no second cache write.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from trimproxy.dialects import raw
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content, clipped_string
from trimproxy.dialects.editing import content_of, type_of, with_each, without_parts
from trimproxy.dialects.media import DOCUMENT_NUMBER, SEARCH_RESULT_NUMBER, without_citations
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Amendment, Quirks, Writing
from trimproxy.json_values import as_object
from trimproxy.trimming.kinds import each_starts_a_step, join_dependents, join_neighbours

BINDING_BETA = (b"anthropic-beta", b"thinking-binding-controls-2026-08-01")
BINDING_ERROR = b"bound to a different conversation"
DROP_BLOCK = b'{"prefix_mismatch_behavior":"drop_block"}'
FIRST_BINDING = {"fable": (5, 1), "mythos": (5, 1)}
OTHERS_FIRST_BINDING = (5, 5)

_MODEL = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_WITHOUT_BINDING = ("disabled", "between_tools")  # These settings of `thinking` refuse `block_binding`.
_CITABLE = re.compile(rb'"type"\s*:\s*"(?:document|search_result)"')
_THINKING = re.compile(rb'"type"\s*:\s*"(?:redacted_)?thinking"')


@lru_cache(maxsize=256)
def binds_thinking(model: str) -> bool:
    named = _MODEL.search(model.lower())
    if not named:
        return False
    return (int(named[2]), int(named[3] or 0)) >= FIRST_BINDING.get(named[1], OTHERS_FIRST_BINDING)


class MessagesWriting(Writing):
    names = Names(instructions="system", error_flag="is_error", mark="cache_control")
    removes_void_reasoning = True
    ordering = Ordering(system_follows_user=True)

    def join_steps(self, kinds: str) -> str:
        """The API reads neighbouring assistant messages as one, and a server tool's result needs its use."""
        return each_starts_a_step(join_dependents(join_neighbours(kinds)))

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        types = set(map(type_of, raw.elements(content_of(item))))
        if b'"tool_result"' in types:
            return with_each(item, "content", lambda block: _shortened_block(block, b'"tool_result"', clips))
        if b'"tool_use"' in types:  # A round of calls may still be open, and then has to keep its thinking.
            item = with_each(item, "content", lambda block: _shortened_block(block, b'"tool_use"', clips))
            return with_each(item, "content", lambda block: clipped_string(block, "text", clips.text))
        return clipped_content(_without_thinking(item), "content", clips.text)

    def binds_reasoning(self, request: Request) -> bool:
        return binds_thinking(request.model)

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return bool(quirks.needs_amendment or binds_thinking(request.model)) and _thinks(request)

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        request = outgoing.request
        _remove_broken_citations(outgoing)
        if not (is_asked_for or binds_thinking(request.model)):
            return Amendment()
        setting = as_object(request.field("thinking"))
        may_drop_blocks = setting.get("type") not in _WITHOUT_BINDING
        if thoughts := [at for at, item in outgoing.steps() if _THINKING.search(item)]:
            stale = min(first_fresh(), outgoing.history.open_step()) if may_drop_blocks else first_fresh()
            for at in thoughts:
                if at < stale:
                    outgoing.edit(at, _without_thinking)
        if is_asked_for is False or not may_drop_blocks or not (setting or thoughts):
            return Amendment()
        if setting.get("block_binding"):
            return Amendment(flags=[BINDING_BETA])
        thinking = request.raw_field("thinking") if setting else b'{"type":"adaptive"}'
        return Amendment({"thinking": raw.with_members(thinking, {"block_binding": DROP_BLOCK})}, [BINDING_BETA])

    def asks_for_amendment(self, error: bytes) -> bool | None:
        if BINDING_ERROR in error:
            return True
        return False if b"block_binding" in error or BINDING_BETA[1] in error else None


def _shortened_block(block: bytes, kind: bytes, clips: Clips) -> bytes:
    if type_of(block) != kind:
        return block
    return clipped_arguments(clipped_content(block, "content", clips.result), "input", clips)


def _without_thinking(item: bytes) -> bytes:
    return without_parts(item, b'"thinking"', b'"redacted_thinking"')


def _remove_broken_citations(outgoing: Outgoing) -> None:
    """A citation names its source by number and by offset, so none can be trusted once a source has gone or changed."""
    request, cut = outgoing.request, outgoing.cut
    if not (citing := [at for at, item in outgoing.steps() if b'_index"' in item]):
        return
    changed = [at for at in range(outgoing.history.head, cut.start) if not cut.holds(at)] + list(cut.shortened)
    if any(_CITABLE.search(request.raw_item(at)) for at in changed):
        for at in citing:
            outgoing.edit(at, lambda item: without_citations(item, (DOCUMENT_NUMBER, SEARCH_RESULT_NUMBER)))


def _thinks(request: Request) -> bool:
    if setting := as_object(request.field("thinking")):
        return setting.get("type") != "disabled"
    return bool(_THINKING.search(request.body))
