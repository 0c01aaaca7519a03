"""What Chat Completions allows a trim to do.

A gateway may replay Claude's signed thinking, which newer models bind to all that comes before it. So thinking that was
written under an earlier cut is removed, as on Anthropic's own API. An open tool round loses its thinking too, since
gateways have no common way to ask for `drop_block`.
"""

import re
from collections.abc import Callable

from trimproxy.dialects import raw
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content, clipped_string
from trimproxy.dialects.editing import with_each, with_member, without_parts
from trimproxy.dialects.messages.writing import BINDING_ERROR, binds_thinking
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Outgoing
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Amendment, Quirks, Writing
from trimproxy.json_values import kind_of

SIGNED_FIELDS = ("thinking_blocks", "reasoning_details")  # These are LiteLLM's and OpenRouter's.

_SIGNED = re.compile(rb'"(?:thinking_blocks|reasoning_details)"\s*:\s*\[\s*\{|"(?:redacted_)?thinking"\s*[,}]')


class ChatWriting(Writing):
    names = Names(output_caps=("max_completion_tokens", "max_tokens"), mark="prompt_cache_breakpoint")
    removes_void_reasoning = True
    # As a rule reasoning is clipped and not removed, because DeepSeek refuses a message that has lost it.
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning")

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        members = raw.members(item)
        if members.get("role") in (b'"tool"', b'"function"'):
            return clipped_content(item, "content", clips.result)

        def function(fields: bytes) -> bytes:
            return clipped_arguments(fields, "arguments", clips)

        def call(fields: bytes) -> bytes:
            fields = with_member(fields, "custom", lambda custom: clipped_string(custom, "input", clips.argument))
            return with_member(fields, "function", function)

        for name in self.reasoning_fields:
            if clips.reasoning:
                item = clipped_string(item, name, clips.reasoning)
            elif len(members.get(name, b"")) > clips.characters and not raw.elements(members.get("tool_calls", b"")):
                item = raw.without_member(item, name)  # Only a round of calls, which may be open, has to keep it.
        item = with_member(with_each(item, "tool_calls", call), "function_call", function)
        return clipped_content(item, "content", clips.text)

    def may_clip_reasoning(self, request: Request) -> bool:
        """Z.ai's models want their reasoning back unedited."""
        return "glm" not in request.model.lower()

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(request.field("response_format")) == "json_object"

    def binds_reasoning(self, request: Request) -> bool:
        return binds_thinking(request.model)

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return bool(quirks.needs_amendment or binds_thinking(request.model)) and bool(_SIGNED.search(request.body))

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        is_known_to_bind = binds_thinking(outgoing.request.model)
        if not (is_asked_for or is_known_to_bind):
            return Amendment()
        if thoughts := [at for at, item in outgoing.steps() if _SIGNED.search(item)]:
            # If the upstream complains though the stale thinking was removed, something else has changed the prefix.
            stale = len(outgoing.request) if is_asked_for and is_known_to_bind else first_fresh()
            for at in thoughts:
                if at < stale:
                    outgoing.edit(at, self._without_thinking)
        return Amendment()

    def asks_for_amendment(self, error: bytes) -> bool | None:
        return True if BINDING_ERROR in error else None

    def _without_thinking(self, item: bytes) -> bytes:
        """The plain copy goes too, since without its signature it is of no use to Claude."""
        for name in (*SIGNED_FIELDS, *self.reasoning_fields):
            item = raw.without_member(item, name)
        return without_parts(item, b'"thinking"', b'"redacted_thinking"')
