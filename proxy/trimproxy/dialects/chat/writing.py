"""What Chat Completions allows a trim to do."""

from trimproxy.dialects import raw
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content, clipped_string
from trimproxy.dialects.editing import with_each, with_member
from trimproxy.dialects.names import Names
from trimproxy.dialects.request import Request
from trimproxy.dialects.writing import Writing
from trimproxy.json_values import kind_of


class ChatWriting(Writing):
    names = Names(output_caps=("max_completion_tokens", "max_tokens"))
    # Reasoning is clipped and never removed, because DeepSeek refuses a message that has lost it.
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning")

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        if raw.members(item).get("role") in (b'"tool"', b'"function"'):
            return clipped_content(item, "content", clips.result)

        def function(fields: bytes) -> bytes:
            return clipped_arguments(fields, "arguments", clips)

        def call(fields: bytes) -> bytes:
            fields = with_member(fields, "custom", lambda custom: clipped_string(custom, "input", clips.argument))
            return with_member(fields, "function", function)

        for name in self.reasoning_fields:
            item = clipped_string(item, name, clips.reasoning)
        item = with_member(with_each(item, "tool_calls", call), "function_call", function)
        return clipped_content(item, "content", clips.text)

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(request.field("response_format")) == "json_object"
