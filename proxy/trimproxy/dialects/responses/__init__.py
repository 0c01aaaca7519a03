"""OpenAI's Responses API."""

from trimproxy.dialects.custody import Custody
from trimproxy.dialects.dialect import Dialect
from trimproxy.dialects.responses import reading, replies
from trimproxy.dialects.responses.writing import ResponsesWriting
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import Json, as_objects, kind_of

_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file")


def _recognises(body: Json) -> bool:
    items = as_objects(body["input"])
    if any(kind_of(item) and "role" not in item for item in items):
        return True
    return any(kind_of(part) in _OWN_PARTS for item in items for part in as_objects(item.get("content")))


RESPONSES = Dialect(
    name="responses",
    vendor="openai",
    path="/responses",
    stateless_routes=("POST /responses/(?:input_tokens|compact)",),
    recognises=_recognises,
    reading=reading,
    writing=ResponsesWriting(),
    replies=replies,
    stream=SSE,
    custody=Custody(
        server_fields=("previous_response_id", "conversation"),
        compaction_item="compaction_trigger",
        compaction_header=(b"x-codex-turn-metadata", "request_kind", "compaction"),
    ),
    is_opening=replies.is_opening,
)
