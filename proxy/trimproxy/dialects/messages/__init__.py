"""Anthropic's Messages API."""

from trimproxy.dialects.custody import Custody
from trimproxy.dialects.dialect import Dialect
from trimproxy.dialects.messages import reading, replies
from trimproxy.dialects.messages.writing import MessagesWriting
from trimproxy.dialects.sse import SSE
from trimproxy.json_values import Json, as_objects, kind_of

_OWN_BLOCKS = ("tool_use", "tool_result", "image", "document")


def _recognises(body: Json) -> bool:
    if "system" in body or any("input_schema" in tool for tool in as_objects(body.get("tools"))):
        return True
    blocks = (block for message in as_objects(body["messages"]) for block in as_objects(message.get("content")))
    return any(kind_of(block) in _OWN_BLOCKS or "signature" in block for block in blocks)


MESSAGES = Dialect(
    name="messages",
    vendor="anthropic",
    path="/messages",
    hosts=("api.anthropic.com",),
    stateless_routes=("POST /messages/count_tokens",),
    model_path_endings=("/count_tokens",),
    pages_model_list=True,
    key_header=(b"x-api-key", b"%b"),
    required_headers=[(b"anthropic-version", b"2023-06-01")],
    recognises=_recognises,
    reading=reading,
    writing=MessagesWriting(),
    replies=replies,
    stream=SSE,
    custody=Custody(server_fields=("thread",), compaction_field="compaction"),
    is_opening=replies.is_opening,
)
