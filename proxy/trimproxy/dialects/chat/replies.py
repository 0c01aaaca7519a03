"""Chat Completions: the proxy's own requests and errors, and the text and usage of replies."""

from collections.abc import Sequence

from trimproxy.content import Usage
from trimproxy.dialects.answers import THINKING_SLACK, hour_write, is_error, openai_error, text_of, without_thinking
from trimproxy.json_values import Json, as_count, as_object, as_objects, as_string, first_object, parse

ANSWER_FIELD = "choices"
USAGE_KEYS = ("usage", "timings")
TEXT_KEYS = DELTA_KEYS = ("content", "reasoning", "arguments")
UNFINISHED = ("length", "model_length", "content_filter", "error", "abort", "insufficient_system_resource")

error = openai_error


def question(model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
    cap = {"max_completion_tokens": max_tokens + THINKING_SLACK} if reasoning else {"max_tokens": max_tokens}
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    return {"model": model, "messages": messages, **cap}


def chat_fields(system: str | None, messages: Sequence[Json]) -> Json:
    head = [{"role": "system", "content": system}] if system else []
    return {"messages": [*head, *messages], "stream_options": {"include_usage": True}}


def text_delta(event: Json) -> str:
    delta = as_object(first_object(event.get("choices")).get("delta"))
    return text_of(delta.get("content")) or as_string(delta.get("refusal"))


def is_opening(data: bytes) -> bool:
    """A stream opens with the speaker's role alone, and on Azure with an event that has no choices."""
    event = as_object(parse(data))
    if "choices" not in event or is_error(event):
        return False
    for choice in as_objects(event["choices"]):
        says_more = any(value for name, value in as_object(choice.get("delta")).items() if name != "role")
        if says_more or choice.get("finish_reason") or choice.get("error"):
            return False
    return True


def answer(body: bytes) -> str | None:
    reply = as_object(parse(body))
    choice = first_object(reply.get("choices"))
    message = as_object(choice.get("message"))
    if failed(reply) or choice.get("finish_reason") in UNFINISHED or message.get("refusal"):
        return None
    return without_thinking(text_of(message.get("content")))


def failed(event: Json) -> bool:
    return is_error(event) or bool(first_object(event.get("choices")).get("error"))  # OpenRouter


def usage(event: Json, earlier: Usage | None) -> Usage | None:
    counts = as_object(
        event.get("usage")
        or as_object(event.get("x_groq")).get("usage")
        or first_object(event.get("choices")).get("usage")  # Moonshot
    )
    prompt, completion = as_count(counts.get("prompt_tokens")), as_count(counts.get("completion_tokens"))
    if not prompt:
        return _timed(as_object(event.get("timings"))) or earlier
    details = as_object(counts.get("prompt_tokens_details"))
    read = (
        details.get("cached_tokens")
        or counts.get("prompt_cache_hit_tokens")  # DeepSeek
        or counts.get("cached_tokens")  # Moonshot, Together
        or as_object(event.get("timings")).get("cache_n")  # llama.cpp
    )
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")  # the latter: LiteLLM
    # Gemini and xAI bill reasoning as output but show it only in the total.
    output = max(completion, as_count(counts.get("total_tokens")) - prompt)
    for_an_hour = hour_write(details.get("cache_creation_token_details"))  # LiteLLM passes this on.
    return Usage(prompt, output, as_count(read), as_count(written), for_an_hour)


def _timed(timings: Json) -> Usage | None:
    """Reads the timings that llama.cpp sends even unasked. Their `prompt_n` leaves out what was cached."""
    if "cache_n" not in timings:
        return None
    cached = as_count(timings["cache_n"])
    return Usage(as_count(timings.get("prompt_n")) + cached, as_count(timings.get("predicted_n")), cached)
