"""Anthropic Messages: the proxy's own requests and errors, and the text and usage of replies."""

from collections.abc import Sequence

from msgspec.structs import astuple

from trimproxy.content import Usage
from trimproxy.dialects.answers import THINKING_SLACK, SummedUsage, hour_write, is_error, text_of, without_thinking
from trimproxy.json_values import MAX_COUNT, Json, as_count, as_object, as_objects, as_string, encode, parse, value_at

ANSWER_FIELD = "content"
USAGE_KEYS = ("usage",)
TEXT_KEYS = DELTA_KEYS = ("text", "thinking", "partial_json")
UNFINISHED = ("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn")
CHAT_ANSWER_TOKENS = 4096  # this API requires a cap
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}

failed = is_error


def error(status: int, message: str, code: str | None) -> bytes:
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return encode({"type": "error", "error": {"type": kind, "message": message, **({"code": code} if code else {})}})


def question(model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
    cap = max_tokens + THINKING_SLACK if reasoning else max_tokens
    return {"model": model, "system": instructions, "messages": [{"role": "user", "content": text}], "max_tokens": cap}


def chat_fields(system: str | None, messages: Sequence[Json]) -> Json:
    head = {"system": system} if system else {}
    return {**head, "messages": messages, "max_tokens": CHAT_ANSWER_TOKENS}


def text_delta(event: Json) -> str:
    return as_string(value_at(event, "delta", "text"))


def is_opening(data: bytes) -> bool:
    event = as_object(parse(data))
    return event.get("type") in ("message_start", "ping") and not value_at(event, "message", "content")


def answer(body: bytes) -> str | None:
    reply = as_object(parse(body))
    if failed(reply) or reply.get("stop_reason") in UNFINISHED:
        return None
    return without_thinking(text_of(reply.get("content")))


def usage(event: Json, earlier: Usage | None) -> Usage | None:
    """Adds the server's compactions to the top-level counts, which leave them out."""
    counts = as_object(event.get("usage") or as_object(event.get("message")).get("usage"))
    compactions = [entry for entry in as_objects(counts.get("iterations")) if entry.get("type") == "compaction"]
    if not compactions:
        return _updated(counts, earlier) if counts else earlier
    answering = _updated(counts, None if isinstance(earlier, SummedUsage) else earlier)
    passes = filter(None, [answering, *[_updated(entry, None) for entry in compactions]])
    return SummedUsage(*[min(sum(column), MAX_COUNT) for column in zip(*map(astuple, passes), strict=True)])


def _updated(counts: Json, earlier: Usage | None) -> Usage | None:
    """Joins the prompt's counts, from `message_start`, with the totals that `message_delta` has since updated."""
    known = earlier or Usage()

    def latest(name: str, otherwise: int) -> int:
        return otherwise if counts.get(name) is None else as_count(counts[name])

    read = latest("cache_read_input_tokens", known.cache_read)
    written = latest("cache_creation_input_tokens", known.cache_write)
    fresh = latest("input_tokens", known.input - known.cache_read - known.cache_write)
    output = as_count(counts.get("output_tokens")) or known.output
    if not fresh + read + written:  # look-alike servers send zeros for what they do not repeat
        return earlier and Usage(known.input, output, known.cache_read, known.cache_write, known.hour_write)
    for_an_hour = hour_write(counts.get("cache_creation")) or known.hour_write
    return Usage(fresh + read + written, output, read, written, for_an_hour)
