"""Ollama's own API. Its messages are those of Chat Completions, with images and thinking in fields of their own."""

from collections.abc import Callable

from msgspec.structs import replace

from trimproxy.content import Ids, Message, Usage
from trimproxy.dialects import attachments
from trimproxy.dialects.answers import THINKING_SLACK, Replies
from trimproxy.dialects.chat import ChatReading, ChatWriting
from trimproxy.dialects.dialect import Amendment, Dialect, Needs
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Names, Request
from trimproxy.dialects.streams import JSON_LINES
from trimproxy.json_values import Json, as_count, as_list, as_object, as_objects, as_string, as_text, encode, value_at

_MESSAGE_FIELDS = ("images", "thinking", "tool_name")


# Only this API has these top-level fields.
_OWN_FIELDS = ("options", "keep_alive", "think")
# Ollama loads a model again for a request that differs in one of these, or in `num_ctx`.
_LOAD_OPTIONS = ("num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap")


class OllamaReading(ChatReading):
    PREAMBLE_FIELDS = ("tools",)  # `format` becomes a grammar, and adds nothing to the prompt.

    def message(self, item: Json) -> Message:
        shared = {name: value for name, value in item.items() if name not in _MESSAGE_FIELDS}
        shared["role"] = as_text(item.get("role")).lower()  # Ollama takes a role in any case.
        read = self.plain.message(shared) or super().message(shared)
        if images := as_list(item.get("images")):
            read = replace(read, media=(*read.media, *map(attachments.image, images)))
        if thinking := as_text(item.get("thinking")):
            read = replace(read, reasoning=(*read.reasoning, thinking))
        return read

    def ids(self, item: Json) -> Ids:
        """Reads the ids of calls and results. Where a client sends none, the tool's name stands for one."""
        calls = [call.get("id") or value_at(call, "function", "name") for call in as_objects(item.get("tool_calls"))]
        answered = item.get("tool_call_id") or item.get("tool_name")
        return Ids(list(map(as_text, calls)), [as_text(answered)] if answered else [])


class OllamaWriting(ChatWriting):
    names = Names(output_caps=())  # Its cap on the answer is in `options`, which `_needs` reads.
    ordering = Ordering(merged_lists=("images",))
    reasoning_fields = ("thinking", *ChatWriting.reasoning_fields)

    def binds_reasoning(self, request: Request) -> bool:
        return False  # A local model may have been given Claude's name.

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        """Once our count has proved too low, asks Ollama to refuse what it would cut, so that a retry can follow."""
        if is_asked_for and outgoing.request.field("truncate") is None:
            return Amendment({"truncate": b"false"})
        return Amendment()


class OllamaReplies(Replies):
    ANSWER_FIELD = "done"
    USAGE_KEYS = ("prompt_eval_count",)
    TEXT_KEYS = DELTA_KEYS = ("content", "thinking")

    def error(self, status: int, message: str, code: str | None) -> bytes:
        return encode({"error": message})

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        """Writes a one-turn request. If it is too long, Ollama refuses it, where it would otherwise cut it silently."""
        fields = {"model": model, "stream": False, "truncate": False}
        fields |= self.chat_fields(instructions, [{"role": "user", "content": text}])
        if reasoning:  # Some models think whatever they are told.
            return {**fields, "options": {"num_predict": max_tokens + THINKING_SLACK}}
        return {**fields, "think": False, "options": {"num_predict": max_tokens}}

    def text_delta(self, event: Json) -> str:
        return as_string(value_at(event, "message", "content"))

    def finished_text(self, reply: Json) -> str:
        return self.text_delta(reply) if reply.get("done") and reply.get("done_reason") != "length" else ""

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
        if not (prompt := as_count(event.get("prompt_eval_count"))):  # This count includes what was cached.
            return earlier
        return Usage(prompt, as_count(event.get("eval_count")), as_count(event.get("prompt_eval_cached_count")))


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
    reading=OllamaReading(),
    writing=OllamaWriting(),
    replies=OllamaReplies(),
    stream=JSON_LINES,
    cuts_in_silence=True,
    needs=_needs,
    loaded_alike=_loaded_alike,
)
