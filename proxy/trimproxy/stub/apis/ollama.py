"""Ollama's own API as it serves it, except that a prompt that is too long is always refused, and never cut."""

from collections.abc import Sequence

from trimproxy.dialects.ollama import OLLAMA
from trimproxy.json_values import Json, as_count, as_object, as_objects, encode, parse, value_at
from trimproxy.refusal import Refusal
from trimproxy.stub.serving import Completion, ReplyOptions, deltas

CREATED_AT = "2026-01-01T00:00:00Z"
VERSION = "0.24.0"  # Clients choose their features by it.
DETAILS = {"format": "gguf", "family": "stub", "families": ["stub"], "parameter_size": "0", "quantization_level": ""}


def check(body: Json) -> None:
    """Ollama checks only the types of fields. It takes messages in any order, and calls without results."""
    for message in as_objects(body.get("messages")):
        if not isinstance(message.get("content"), str | None):
            raise _wrong_type("content", "string")
        for call in as_objects(message.get("tool_calls")):
            if not isinstance(value_at(call, "function", "arguments"), dict | None):
                raise _wrong_type("tool_calls.function.arguments", "object")


def _wrong_type(field: str, kind: str) -> Refusal:
    return Refusal(400, f"json: cannot unmarshal into Go struct field ChatRequest.messages.{field} of type {kind}")


def reply_options(body: Json) -> ReplyOptions:
    return ReplyOptions(body.get("stream") is not False, _option(body, "num_predict"), None)


def overflow(body: Json, prompt: int, window: int) -> bytes | None:
    if prompt <= min(window, _option(body, "num_ctx") or window):
        return None
    return OLLAMA.replies.error(400, "the input length exceeds the context length", None)


def whole(completion: Completion) -> Json:
    return _line(completion, {"content": completion.text, **_calls(completion)}) | _ending(completion)


def events(completion: Completion, body: Json) -> list[bytes]:
    lines = [_line(completion, {"content": piece}) for piece in deltas(completion.text)]
    if completion.calls:  # Calls come whole, in one line.
        lines.append(_line(completion, _calls(completion)))
    lines.append(_line(completion, {}) | _ending(completion))
    return [encode(line) + OLLAMA.stream.separator for line in lines]


def about_server(method: str, path: str, names: Sequence[str], window: int) -> Json | None:
    """Answers the routes that clients call before they chat. Any other route gives None."""
    if (method, path) == ("POST", "/api/show"):
        facts = {"general.architecture": "stub", "stub.context_length": window}
        return {"details": DETAILS, "model_info": facts, "capabilities": ["completion", "tools", "vision"]}
    entry = {"modified_at": CREATED_AT, "size": 0, "digest": "0" * 64, "details": DETAILS, "context_length": window}
    listing = {"models": [{"name": name, "model": name, **entry} for name in names]}
    routes: dict[str, Json] = {"/api/tags": listing, "/api/ps": listing, "/api/version": {"version": VERSION}}
    return routes.get(path) if method == "GET" else None


def _option(body: Json, name: str) -> int | None:
    return as_count(value_at(body, "options", name)) or None


def _line(completion: Completion, fields: Json) -> Json:
    message = {"role": "assistant", "content": "", **fields}
    return {"model": completion.model, "created_at": CREATED_AT, "message": message, "done": False}


def _calls(completion: Completion) -> Json:
    calls = [
        {"id": id, "function": {"index": index, "name": call.name, "arguments": _arguments(call.arguments)}}
        for index, (id, call) in enumerate(completion.calls.items())
    ]
    return {"tool_calls": calls} if calls else {}


def _arguments(spelt: str) -> Json:
    return as_object(parse(spelt.encode(errors="replace")))


def _ending(completion: Completion) -> Json:
    usage = completion.usage
    return {
        "done": True,
        "done_reason": "length" if completion.cut_off else "stop",
        "prompt_eval_count": usage.input,
        "prompt_eval_cached_count": usage.cache_read,
        "eval_count": usage.output,
    }
