"""OpenAI Responses: the proxy's own requests and errors, and the text and usage of replies."""

import re
from collections.abc import Sequence

from trimproxy.content import Usage
from trimproxy.dialects.answers import THINKING_SLACK, is_error, openai_error, text_of, without_thinking
from trimproxy.json_values import Json, as_count, as_object, as_objects, as_string, parse

ANSWER_FIELD = "output"
USAGE_KEYS = ("usage",)
TEXT_KEYS = ("text", "arguments")
DELTA_KEYS = ("delta",)
MIN_OUTPUT_TOKENS = 16  # OpenAI refuses a lower cap
_OPENING = re.compile(rb'"type": ?"(?:response\.(?:created|queued|in_progress)|keepalive|codex\.rate_limits)"')

error = openai_error


def question(model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
    return {
        "model": model,
        "instructions": instructions,
        "input": [{"role": "user", "content": text}],
        "max_output_tokens": max_tokens + THINKING_SLACK if reasoning else max(max_tokens, MIN_OUTPUT_TOKENS),
        "store": False,
    }


def chat_fields(system: str | None, messages: Sequence[Json]) -> Json:
    head = {"instructions": system} if system else {}
    return {**head, "input": messages, "store": False}


def text_delta(event: Json) -> str:
    is_text = event.get("type") in ("response.output_text.delta", "response.refusal.delta")
    return as_string(event.get("delta")) if is_text else ""


def is_opening(data: bytes) -> bool:
    """The opening events repeat the instructions and the tools, so they are not parsed."""
    return bool(_OPENING.search(data))


def answer(body: bytes) -> str | None:
    reply = as_object(parse(body))
    messages = [item for item in as_objects(reply.get("output")) if item.get("type") == "message"]
    if failed(reply) or any(part.get("status") not in (None, "completed") for part in (reply, *messages)):
        return None
    if any(part.get("type") == "refusal" for message in messages for part in as_objects(message.get("content"))):
        return None
    final = [message for message in messages if message.get("phase") != "commentary"]
    return without_thinking("\n".join(text_of(message.get("content"), "output_text") for message in final))


def failed(event: Json) -> bool:
    return is_error(event) or is_error(as_object(event.get("response")))


def usage(event: Json, earlier: Usage | None) -> Usage | None:
    counts = as_object(event.get("usage") or as_object(event.get("response")).get("usage"))
    if not (prompt := as_count(counts.get("input_tokens"))):
        return earlier
    details = as_object(counts.get("input_tokens_details"))
    read, written = as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))
    return Usage(prompt, as_count(counts.get("output_tokens")), read, written)
