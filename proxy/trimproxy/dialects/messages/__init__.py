"""Anthropic's Messages API."""

from trimproxy.dialects.custody import Custody
from trimproxy.dialects.dialect import Dialect
from trimproxy.dialects.messages import reading, replies
from trimproxy.dialects.messages.writing import MessagesWriting
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import Json, as_objects, as_text, kind_of

_OWN_FIELDS = ("system", "stop_sequences", "anthropic_version")
_OWN_BLOCKS = ("tool_use", "tool_result", "image", "document", "server_tool_use", "redacted_thinking", "search_result")
# Gateways take these in Chat Completions too, and pass them on.
_USUAL_FIELDS = ("output_config", "output_format", "context_management", "mcp_servers", "container")


def _recognises(body: Json) -> bool:
    if any(name in body for name in _OWN_FIELDS):
        return True
    if any("input_schema" in tool for tool in as_objects(body.get("tools"))):
        return True
    blocks = (block for message in as_objects(body["messages"]) for block in as_objects(message.get("content")))
    return any(kind_of(block) in _OWN_BLOCKS or "signature" in block for block in blocks)


def _resembles(body: Json) -> bool:
    """A gateway's name for a model, such as anthropic/claude-sonnet-5-5, is no sign of this API."""
    if as_text(body.get("model")).lower().startswith("claude") or any(name in body for name in _USUAL_FIELDS):
        return True
    return any("name" in tool and kind_of(tool) != "function" for tool in as_objects(body.get("tools")))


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
    resembles=_resembles,
    reading=reading,
    writing=MessagesWriting(),
    replies=replies,
    stream=SSE,
    custody=Custody(server_fields=("thread",), compaction_field="compaction"),
    is_opening=replies.is_opening,
)
