"""What Responses allows a trim to do."""

import re

from trimproxy.dialects import raw
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content
from trimproxy.dialects.editing import type_of
from trimproxy.dialects.marks import gpt_version
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Ordering
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Quirks, Writing
from trimproxy.json_values import kind_of, value_at
from trimproxy.trimming.kinds import each_starts_a_step, join_calls_to_reasoning, join_neighbours

FIRST_BINDING_GPT = (6, 2)  # From this version on, the API discards reasoning whose prefix has changed.

_ARGUMENTS = ("arguments", "input", "operation")
_REASONING_ITEM = re.compile(rb'"type"\s*:\s*"reasoning"')


def _are_both_settings(item: bytes, following: bytes) -> bool:
    """Two updates of the configuration may not be neighbours."""
    kind = b'"configuration_update"'
    return kind in item and kind in following and type_of(item) == type_of(following) == kind


class ResponsesWriting(Writing):
    names = Names(
        "input",
        "instructions",
        "input_text",
        result="output",
        output_caps=("max_output_tokens",),
        mark="prompt_cache_breakpoint",
    )
    ordering = Ordering(replaces=_are_both_settings)

    def join_steps(self, kinds: str) -> str:
        return each_starts_a_step(join_neighbours(join_calls_to_reasoning(kinds)))

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        fields = raw.members(item)
        is_for_program = type_of(fields.get("caller", b"")) == b'"program"'
        if is_for_program or fields.get("type") == b'"reasoning"':  # Code reads the one, and the other is sealed.
            return item
        for name in _ARGUMENTS:
            item = clipped_arguments(item, name, clips)
        return clipped_content(clipped_content(item, "output", clips.result), "content", clips.text)

    def may_omit_model(self, request: Request) -> bool:
        return bool(request.field("prompt"))  # A stored prompt names its own.

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(value_at(request.field("text"), "format")) == "json_object"

    def binds_reasoning(self, request: Request) -> bool:
        return gpt_version(request.model) >= FIRST_BINDING_GPT

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return self.binds_reasoning(request) and bool(_REASONING_ITEM.search(request.body))
