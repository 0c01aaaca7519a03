"""OpenAI's Chat Completions API, which most other servers speak too."""

from trimproxy.dialects.chat import reading, replies
from trimproxy.dialects.chat.writing import ChatWriting
from trimproxy.dialects.dialect import Dialect
from trimproxy.dialects.sse import SSE
from trimproxy.json_values import Json, as_objects


def _recognises(body: Json) -> bool:
    return any("tool_calls" in message or message.get("role") == "tool" for message in as_objects(body["messages"]))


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
    reading=reading,
    writing=ChatWriting(),
    replies=replies,
    stream=SSE,
    is_opening=replies.is_opening,
)
