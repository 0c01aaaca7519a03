"""OpenAI's Chat Completions API, which most other servers speak too."""

from trimproxy.dialects.chat import reading, replies
from trimproxy.dialects.chat.writing import ChatWriting
from trimproxy.dialects.dialect import Dialect
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import Json, as_objects, kind_of

_USUAL_FIELDS = (
    *("max_completion_tokens", "stream_options", "response_format", "reasoning_effort", "functions"),
    *("n", "stop", "seed", "user", "frequency_penalty", "presence_penalty", "logprobs", "parallel_tool_calls"),
)
_USUAL_PARTS = ("image_url", "input_audio", "file")


def _recognises(body: Json) -> bool:
    return any("tool_calls" in message or message.get("role") == "tool" for message in as_objects(body["messages"]))


def _resembles(body: Json) -> bool:
    """Gateways serve every vendor's models on this API, so these signs count for more than the model's name."""
    if any(name in body for name in _USUAL_FIELDS) or any("function" in tool for tool in as_objects(body.get("tools"))):
        return True
    messages = as_objects(body["messages"])
    if messages and messages[0].get("role") in ("system", "developer"):
        return True
    return any(kind_of(part) in _USUAL_PARTS for message in messages for part in as_objects(message.get("content")))


CHAT = Dialect(
    name="chat",
    vendor="openai",
    path="/chat/completions",
    stateless_routes=(
        "POST /(?:completions|embeddings|moderations|rerank)",
        "POST /audio/(?:speech|transcriptions|translations)",
        "POST /images/(?:generations|edits|variations)",
        "GET /models(?:/.+)?",
    ),
    model_path_endings=("/completions", "/embeddings", "/rerank", "/speech", "/transcriptions"),
    recognises=_recognises,
    resembles=_resembles,
    reading=reading,
    writing=ChatWriting(),
    replies=replies,
    stream=SSE,
    is_opening=replies.is_opening,
)
