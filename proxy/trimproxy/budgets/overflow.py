"""Recognises an upstream's refusal of a prompt that is too long, and reads the numbers in it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from trimproxy.json_values import parse


class Limit(Enum):
    """What the upstream measured."""

    WINDOW = auto()  # the prompt alone, against a window that the answer must share
    WITH_OUTPUT = auto()  # the prompt plus the output asked for, against the window
    INPUT = auto()  # the prompt, against a cap of its own
    OTHER = auto()  # something that a shorter history may cure, but which says nothing of tokens


class Overflow(NamedTuple):
    kind: Limit
    limit: int | None = None
    input_tokens: int | None = None  # only a true count, never a lower bound
    output_tokens: int | None = None


# Each starts where its message starts, and the first match wins. In braces: limit, input, output, total.
_MAXIMUM = r"This (?:model|endpoint)'s maximum context length is {limit} tokens"
_REQUESTED = _MAXIMUM + r"[.,] However,? you requested "
WORDINGS = (
    # OpenAI, Azure, DeepSeek, OpenRouter, older vLLM
    (Limit.WINDOW, _MAXIMUM + r"\. However, your messages resulted in {input} tokens"),
    (Limit.WITH_OUTPUT, _REQUESTED + r"(?:about )?{total} tokens \([^)]*?\b{output} (?:in|for) the (?:compl|output)"),
    (Limit.WINDOW, _REQUESTED + r"(?:about )?{input} tokens"),
    (
        Limit.INPUT,
        r"Input tokens exceed the configured limit of {limit} tokens(?:\. Your messages resulted in {input})?",
    ),
    (Limit.WINDOW, r"Your input exceeds the context window"),
    # vLLM. Its "at least" is merely the limit plus one
    (
        Limit.WITH_OUTPUT,
        r"'max_tokens' or 'max_completion_tokens' is too large: {output}\. "
        + _MAXIMUM
        + " and your request has {input}",
    ),
    (Limit.WITH_OUTPUT, _REQUESTED + r"{output} output tokens(?: and your prompt contains {input} input tokens)?"),
    (Limit.WINDOW, _MAXIMUM + r"(?:\. However, your (?:prompt contains|request has) {input} input tokens)?"),
    (
        Limit.WINDOW,
        r"The (?:decoder )?prompt \((?:total )?length {input}\) (?:is longer than the maximum model length of"
        r"|is too long to fit into the model \(context length) {limit}",
    ),
    (Limit.WINDOW, r"Input length \({input}\) exceeds model's maximum context length \({limit}\)"),
    (Limit.WINDOW, r"Input prompt \({input} tokens\) is too long and exceeds limit of {limit}"),
    (Limit.WINDOW, r"You passed \d+ input tokens [^.]*\. However, the model's context length is only {limit}"),
    # Anthropic, Bedrock
    (Limit.WINDOW, r"prompt is too long(?:: {input} tokens > {limit} maximum)?"),
    (Limit.WITH_OUTPUT, r"input length and `max_tokens` exceed context limit: {input} \+ {output} > {limit}"),
    (Limit.OTHER, r"Request exceeds the maximum size"),
    (Limit.WINDOW, r"Input is too long for requested model"),
    # Gemini
    (Limit.INPUT, r"The input token count (?:\({input}\) )?exceeds the maximum number of tokens allowed \(?{limit}"),
    # llama.cpp
    (Limit.WINDOW, r"request \({input} tokens\) exceeds the available context size \({limit} tokens\)"),
    (Limit.WINDOW, r"the request exceeds the available context size"),
    # SGLang, TGI, Together
    (Limit.WINDOW, r"The input \({input} tokens\) is longer than the model's context length \({limit} tokens\)"),
    (
        Limit.WITH_OUTPUT,
        r"Requested token count exceeds the model's maximum context length of {limit} tokens"
        r"(?:\. You requested a total of \d+ tokens: {input} tokens from the input messages and {output} tokens)?",
    ),
    (
        Limit.WITH_OUTPUT,
        r"`inputs` tokens \+ `max_new_tokens` must be <= {limit}\. Given: {input} `inputs` tokens and {output}",
    ),
    (Limit.INPUT, r"Input length \({input} tokens\) exceeds the maximum allowed length \({limit} tokens\)"),
    (Limit.INPUT, r"`inputs` must have less than {limit} tokens\. Given: {input}"),
    # LM Studio. The tokens that it would keep need not be the whole prompt
    (Limit.WINDOW, r"Trying to keep the first \d+ tokens when [^.]*\. However, [^.]* context length of only {limit}"),
    (Limit.WINDOW, r"Cannot truncate prompt with n_keep \(\d+\) >= n_ctx \({limit}\)"),
    (Limit.WINDOW, r"The number of tokens to keep from the initial prompt is greater (?:[^.]*n_ctx: {limit})?"),
    # Ollama. The second follows its own truncation, but also a request that never had a user message
    (Limit.WINDOW, r"prompt too long; exceeded (?:max )?context length|the input length exceeds the context length"),
    (Limit.OTHER, r"no user query found in messages"),
    # Groq, Mistral, xAI
    (Limit.WITH_OUTPUT, r"Please reduce the length of the messages or completion"),
    (Limit.WINDOW, r"Prompt contains {input} tokens[^.]* too large for model with {limit} maximum context length"),
    (Limit.WINDOW, r"This model's maximum prompt length is {limit} but the request contains {input} tokens"),
    # Kimi, DashScope, Copilot, MiniMax, Poolside, DS4, LiteLLM
    (Limit.WINDOW, r"Your request exceeded model token limit(?:: {limit})?"),
    (Limit.INPUT, r"Range of input length should be \[1, ?{limit}\]"),
    (Limit.INPUT, r"prompt token count of {input} exceeds the limit of {limit}"),
    (Limit.WINDOW, r"context window exceeds limit"),
    (Limit.INPUT, r"Input length {input} exceeds the maximum allowed input length of {limit}"),
    (Limit.WINDOW, r"Prompt has {input} tokens, but the configured context size is {limit}"),
    (Limit.WINDOW, r"Context Window exceeded for given call"),
    # MLX servers, Z.ai
    (Limit.WINDOW, r"Prompt too long(?:: {input} tokens exceeds max context window of {limit})?"),
    (Limit.WINDOW, r"Prompt exceeds max(?:imum context)? length"),
)
# An error's `code` or `type`, for wordings that the table lacks.
CODES = {
    "context_length_exceeded": Limit.WINDOW,
    "exceed_context_size_error": Limit.WINDOW,
    "model_context_window_exceeded": Limit.WINDOW,
    "model_max_prompt_tokens_exceeded": Limit.INPUT,
    "request_too_large": Limit.OTHER,
}
# Where frameworks and gateways put an error, or its text, besides `error`.
ENVELOPE_FIELDS = (
    "detail",
    "details",
    "errors",
    "message",
    "msg",
    "Message",
    "error_message",
    "status_msg",
    "base_resp",
)
STATUSES = {200, 400, 413, 422, 500}
LONGEST_MESSAGE = 1000
DEEPEST_NESTING = 5

_NUMBERS = {name: rf"(?P<{name}>\d{{1,9}}(?:,\d{{3}}){{0,2}})(?!\d)" for name in ("limit", "input", "output", "total")}
_PATTERNS = [(kind, re.compile(wording.format_map(_NUMBERS), re.IGNORECASE)) for kind, wording in WORDINGS]
# What gateways put before a provider's message. Anything else there means that the caller's own text is being quoted.
_WRAPPER = re.compile(
    r"""\s*|[^'"`]*(?:errors?|exception|failed|request|param(?:eter)?s?|\b[45]\d\d)\W? ?[:,-] +(?:\[\w+\] )?"""
    r"""|messages\.[\w.]+: |Invalid data for image - """
    r"""|(?!.*['"](?:input|content)['"]).*['"](?:message|detail|error)['"]: ?['"]""",
    re.IGNORECASE | re.DOTALL,
)


def read_overflow(status: int, body: bytes) -> Overflow | None:
    """`body` is an error reply, or the data of a stream's event with status 200. None: any other reply."""
    errors = errors_in(status, body)
    for read in (_from_fields, _from_wording, _from_code):
        for error in errors:
            if overflow := read(error):
                return overflow
    return None


def errors_in(status: int, body: bytes) -> list[dict[str, Any]]:
    """Finds the error objects in a reply whose status may mean that the request was too large."""
    return list(_errors(_json_or_text(body), is_error=status != 200)) if status in STATUSES else []


def find_wording(pattern: re.Pattern[str], error: dict[str, Any]) -> re.Match[str] | None:
    """Finds a wording in an error's message, unless the message only quotes it."""
    if not isinstance(message := error.get("message"), str):
        return None
    match = pattern.search(message, 0, LONGEST_MESSAGE)
    return match if match and _WRAPPER.fullmatch(message, 0, match.start()) else None


def _json_or_text(data: bytes) -> object:
    value = parse(data)
    return data.decode(errors="replace") if value is None else value


def _errors(value: object, is_error: bool, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The error objects in an envelope. Other fields are never read: they may hold the request or the answer."""
    if isinstance(value, list) and value:  # Gemini
        value = value[0]
    if isinstance(value, str) and is_error:
        yield {"message": value}
    if not isinstance(value, dict) or depth > DEEPEST_NESTING:
        return
    if is_error or "error" in (value.get("type"), value.get("object")):
        yield value
        for field in ENVELOPE_FIELDS:
            yield from _errors(value.get(field), True, depth + 1)
    yield from _errors(value.get("error"), True, depth + 1)
    yield from _errors(value.get("response"), False, depth + 1)
    yield from _errors(value.get("choices"), False, depth + 1)  # OpenRouter
    metadata = value.get("metadata")
    if is_error and isinstance(metadata, dict) and isinstance(raw := metadata.get("raw"), str):  # OpenRouter
        yield from _errors(_json_or_text(raw.encode(errors="replace")), True, depth + 1)


def _from_fields(error: dict[str, Any]) -> Overflow | None:
    limit, count = error.get("n_ctx"), error.get("n_prompt_tokens")  # llama.cpp
    if type(limit) is int and type(count) is int and 0 < limit <= count < 10**9:
        return Overflow(Limit.WINDOW, limit, count)
    return None


def _from_wording(error: dict[str, Any]) -> Overflow | None:
    for kind, pattern in _PATTERNS:
        if match := find_wording(pattern, error):
            numbers = {name: int(digits.replace(",", "")) for name, digits in match.groupdict().items() if digits}
            limit, output = numbers.get("limit") or None, numbers.get("output", 0)
            count = numbers.get("input") or numbers.get("total", 0) - output
            explains_refusal = limit is not None and count > 0 and count + output >= limit
            return Overflow(kind, limit, count if explains_refusal else None, output or None)
    return None


def _from_code(error: dict[str, Any]) -> Overflow | None:
    names = (error.get("code"), error.get("type"))
    return next((Overflow(kind) for code, kind in CODES.items() if code in names), None)
