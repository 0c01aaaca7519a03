"""Ollama's own API. Its messages are those of Chat Completions, with images and thinking in fields of their own."""

from trimproxy.dialects.dialect import Dialect, Needs
from trimproxy.dialects.ollama import reading, replies
from trimproxy.dialects.ollama.writing import OllamaWriting
from trimproxy.dialects.request import Request
from trimproxy.dialects.streams import JSON_LINES
from trimproxy.json_values import Json, as_count, as_object, as_objects, value_at

_OWN_FIELDS = ("options", "keep_alive", "think")
# Ollama loads a model again for a request that differs in one of these, or in `num_ctx`.
_LOAD_OPTIONS = ("num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap")


def _recognises(body: Json) -> bool:
    return any(name in body for name in _OWN_FIELDS) or any(map(_is_own, as_objects(body["messages"])))


def _is_own(message: Json) -> bool:
    if not isinstance(message.get("content"), str | None):
        return False
    if "tool_name" in message or isinstance(message.get("thinking"), str):
        return True
    if isinstance(images := message.get("images"), list) and any(isinstance(image, str) for image in images):
        return True
    calls = as_objects(message.get("tool_calls"))
    return any("type" not in call and isinstance(value_at(call, "function", "arguments"), dict) for call in calls)


def _needs(request: Request) -> Needs:
    options = as_object(request.field("options"))
    others = {name: value for name, value in options.items() if name in _LOAD_OPTIONS}
    return Needs(
        output=as_count(options.get("num_predict")) or None,
        window=as_count(options.get("num_ctx")) or None,
        loads_with=others if len(request) else None,  # A request with no messages may be there to unload the model.
    )


def _loaded_alike(question: Json, needs: Needs) -> Json:
    window = {"num_ctx": needs.window} if needs.window else {}
    return question | {"options": question["options"] | (needs.loads_with or {}) | window}


OLLAMA = Dialect(
    name="ollama",
    vendor="ollama",
    path="/api/chat",
    base_path="",
    stateless_routes=(
        "POST /api/(?:generate|embed|embeddings|show)",
        "GET /api/(?:tags|ps|version)",
        "HEAD /api/(?:tags|version)",
    ),
    model_path_endings=("/api/generate", "/api/embed"),
    refused_paths=("/api/(?:pull|push|create|copy|delete|signout|blobs/.*|user/keys/.*)",),
    recognises=_recognises,
    precedence=1,
    reading=reading,
    writing=OllamaWriting(),
    replies=replies,
    stream=JSON_LINES,
    cuts_in_silence=True,
    needs=_needs,
    loaded_alike=_loaded_alike,
)
