"""Ollama: the proxy's own requests and errors, and the text and usage of replies."""

from collections.abc import Sequence

from trimproxy.content import Usage
from trimproxy.dialects.answers import THINKING_SLACK, is_error, without_thinking
from trimproxy.json_values import Json, as_count, as_object, as_string, encode, parse, value_at

ANSWER_FIELD = "done"
USAGE_KEYS = ("prompt_eval_count",)
TEXT_KEYS = DELTA_KEYS = ("content", "thinking")

failed = is_error


def error(status: int, message: str, code: str | None) -> bytes:
    return encode({"error": message})


def question(model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
    """Writes a one-turn request that Ollama refuses if it is too long, where it would otherwise cut it in silence."""
    fields = {"model": model, "stream": False, "truncate": False}
    fields |= chat_fields(instructions, [{"role": "user", "content": text}])
    if reasoning:  # Some models think whatever they are told.
        return {**fields, "options": {"num_predict": max_tokens + THINKING_SLACK}}
    return {**fields, "think": False, "options": {"num_predict": max_tokens}}


def chat_fields(system: str | None, messages: Sequence[Json]) -> Json:
    head = [{"role": "system", "content": system}] if system else []
    return {"messages": [*head, *messages]}


def text_delta(event: Json) -> str:
    return as_string(value_at(event, "message", "content"))


def answer(body: bytes) -> str | None:
    reply = as_object(parse(body))
    if failed(reply) or not reply.get("done") or reply.get("done_reason") == "length":
        return None
    return without_thinking(text_delta(reply))


def usage(event: Json, earlier: Usage | None) -> Usage | None:
    if not (prompt := as_count(event.get("prompt_eval_count"))):  # It includes what was cached.
        return earlier
    return Usage(prompt, as_count(event.get("eval_count")), as_count(event.get("prompt_eval_cached_count")))
