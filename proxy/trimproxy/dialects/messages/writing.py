"""What Anthropic Messages allows a trim to do.

Newer models bind each thinking block to all that comes before it, and refuse a request in which that has changed.
So thinking that was written under an earlier cut is removed, from the front, and `drop_block` covers the open tool
round, which has to keep its own.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from trimproxy.dialects import raw
from trimproxy.dialects.editing import Clip, clipped_member, content_of, type_of, without_parts
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Outgoing
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Amendment, Writing
from trimproxy.json_values import as_object

BINDING_BETA = (b"anthropic-beta", b"thinking-binding-controls-2026-08-01")
DROP_BLOCK = b'{"prefix_mismatch_behavior":"drop_block"}'
FIRST_BINDING = {"fable": (5, 1), "mythos": (5, 1)}
OTHERS_FIRST_BINDING = (5, 5)

_MODEL = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_FOLLOWING = re.compile("(?<=[Atc])[At]|c")
_THINKING = re.compile(rb'"type"\s*:\s*"(?:redacted_)?thinking"')
_BREAKPOINT = re.compile(rb'"cache_control"\s*:\s*\{')


@lru_cache(maxsize=256)
def binds_thinking(model: str) -> bool:
    named = _MODEL.search(model.lower())
    if not named:
        return False
    return (int(named[2]), int(named[3] or 0)) >= FIRST_BINDING.get(named[1], OTHERS_FIRST_BINDING)


class MessagesWriting(Writing):
    names = Names(instructions="system")
    SYSTEM_FOLLOWS_USER = True

    def bind(self, kinds: str) -> str:
        return super().bind(_FOLLOWING.sub("a", kinds))

    def shortened(self, item: bytes, clip: Clip, *, keep_media: bool) -> bytes:
        content = content_of(item)
        if not content.startswith(b"["):
            return item
        blocks = [
            clipped_member(block, "content", self.names.text_type, clip, keep_media=keep_media)
            if type_of(block) == b'"tool_result"'
            else block
            for block in raw.elements(content)
        ]
        return raw.with_members(item, {"content": raw.array(blocks)})

    def recall_obstacle(self, request: Request, question: int) -> str | None:
        if request.field("cache_control"):
            return "automatic-caching"
        if any(map(_BREAKPOINT.search, request.raw_items(question + 1, len(request)))):
            return "later-cache-breakpoint"
        if binds_thinking(request.model) and _thinks(request):
            return "signed-thinking"
        return None

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], hint: bool | None) -> Amendment:
        request = outgoing.request
        if not (hint or binds_thinking(request.model)):
            return Amendment()
        if thoughts := [at for at, item in outgoing.kept() if _THINKING.search(item)]:
            stale = min(first_fresh(), outgoing.open_step())
            for at in thoughts:
                if at < stale:
                    outgoing.edit(at, lambda item: without_parts(item, b'"thinking"', b'"redacted_thinking"'))
        setting = as_object(request.field("thinking"))
        if hint is False or setting.get("type") == "disabled" or not (setting or thoughts):
            return Amendment()
        if setting.get("block_binding"):
            return Amendment(flags=[BINDING_BETA])
        thinking = request.raw_field("thinking") if setting else b'{"type":"adaptive"}'
        return Amendment({"thinking": raw.with_members(thinking, {"block_binding": DROP_BLOCK})}, [BINDING_BETA])

    def hint_from(self, error: bytes) -> bool | None:
        if b"bound to a different conversation" in error:
            return True
        return False if b"block_binding" in error or BINDING_BETA[1] in error else None


def _thinks(request: Request) -> bool:
    if setting := as_object(request.field("thinking")):
        return setting.get("type") != "disabled"
    return bool(_THINKING.search(request.body))
