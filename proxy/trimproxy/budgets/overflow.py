"""Recognises an upstream's refusal of a prompt that is too long, and reads the numbers in it.

A table has the wordings that are known. They change every few months, so a general rule guesses at any other.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from trimproxy.json_values import as_string, parse


class Measured(Enum):
    """What the upstream measured."""

    WINDOW = auto()  # It measured the prompt alone, against a window that the answer must share.
    WITH_OUTPUT = auto()  # It measured the prompt plus the output that was asked for, against the window.
    INPUT = auto()  # It measured the prompt against a cap on the prompt alone.
    OTHER = auto()  # A shorter history may cure the error, but it says nothing about tokens.


class Overflow(NamedTuple):
    kind: Measured
    limit: int | None = None
    input_tokens: int | None = None  # This is set only if the error gives a true count, and not a lower bound.
    output_tokens: int | None = None
    is_guess: bool = False  # The general rule read it, so nothing is learnt until a retry has succeeded.


# Each pattern matches from the start of an error's message, and the first that matches wins. {limit}, {input}, {output}
# and {total} each stand for a number.
_MAXIMUM = r"This (?:model|endpoint)'s maximum context length is {limit} tokens"
_REQUESTED = _MAXIMUM + r"[.,] However,? you requested "
WORDINGS = (
    # OpenAI, Azure, DeepSeek, OpenRouter, older vLLM
    (Measured.WINDOW, _MAXIMUM + r"\. However, your messages resulted in {input} tokens"),
    (
        Measured.WITH_OUTPUT,
        _REQUESTED + r"(?:about )?{total} tokens \([^)]*?\b{output} (?:in|for) the (?:compl|output)",
    ),
    (Measured.WINDOW, _REQUESTED + r"(?:about )?{input} tokens"),
    (
        Measured.INPUT,
        r"Input tokens exceed the configured limit of {limit} tokens(?:\. Your messages resulted in {input})?",
    ),
    (Measured.WINDOW, r"Your input exceeds the context window"),
    # vLLM. Where it says "at least N tokens", N is only the limit plus one, so that number is not read.
    (
        Measured.WITH_OUTPUT,
        r"'max_tokens' or 'max_completion_tokens' is too large: {output}\. "
        + _MAXIMUM
        + " and your request has {input}",
    ),
    (Measured.WITH_OUTPUT, _REQUESTED + r"{output} output tokens(?: and your prompt contains {input} input tokens)?"),
    (Measured.WINDOW, _MAXIMUM + r"(?:\. However, your (?:prompt contains|request has) {input} input tokens)?"),
    (
        Measured.WINDOW,
        r"The (?:decoder )?prompt \((?:total )?length {input}\) (?:is longer than the maximum model length of"
        r"|is too long to fit into the model \(context length) {limit}",
    ),
    (Measured.WINDOW, r"Input length \({input}\) exceeds model's maximum context length \({limit}\)"),
    (Measured.WINDOW, r"Input prompt \({input} tokens\) is too long and exceeds limit of {limit}"),
    (Measured.WINDOW, r"You passed \d+ input tokens [^.]*\. However, the model's context length is only {limit}"),
    # Anthropic, Bedrock
    (Measured.WINDOW, r"prompt is too long(?:: {input} tokens > {limit} maximum)?"),
    (Measured.WITH_OUTPUT, r"input length and `max_tokens` exceed context limit: {input} \+ {output} > {limit}"),
    (Measured.OTHER, r"Request exceeds the maximum size"),
    (Measured.WINDOW, r"Input is too long for requested model"),
    # Gemini
    (Measured.INPUT, r"The input token count (?:\({input}\) )?exceeds the maximum number of tokens allowed \(?{limit}"),
    # llama.cpp
    (Measured.WINDOW, r"request \({input} tokens\) exceeds the available context size \({limit} tokens\)"),
    (Measured.WINDOW, r"the request exceeds the available context size"),
    # SGLang, TGI, Together
    (Measured.WINDOW, r"The input \({input} tokens\) is longer than the model's context length \({limit} tokens\)"),
    (
        Measured.WITH_OUTPUT,
        r"Requested token count exceeds the model's maximum context length of {limit} tokens"
        r"(?:\. You requested a total of \d+ tokens: {input} tokens from the input messages and {output} tokens)?",
    ),
    (
        Measured.WITH_OUTPUT,
        r"`inputs` tokens \+ `max_new_tokens` must be <= {limit}\. Given: {input} `inputs` tokens and {output}",
    ),
    (Measured.INPUT, r"Input length \({input} tokens\) exceeds the maximum allowed length \({limit} tokens\)"),
    (Measured.INPUT, r"`inputs` must have less than {limit} tokens\. Given: {input}"),
    # LM Studio. The "tokens to keep" need not be the whole prompt, so that number is not read.
    (
        Measured.WINDOW,
        r"Trying to keep the first \d+ tokens when [^.]*\. However, [^.]* context length of only {limit}",
    ),
    (Measured.WINDOW, r"Cannot truncate prompt with n_keep \(\d+\) >= n_ctx \({limit}\)"),
    (Measured.WINDOW, r"The number of tokens to keep from the initial prompt is greater (?:[^.]*n_ctx: {limit})?"),
    # llama.cpp sends this too. A parallel request may have filled the context, so it shows no limit.
    (Measured.OTHER, r"Context size has been exceeded"),
    # Ollama. It sends the second after its own truncation, but also for a request that never had a user message.
    (Measured.WINDOW, r"prompt too long; exceeded (?:max )?context length|the input length exceeds the context length"),
    (Measured.OTHER, r"no user query found in messages"),
    # Groq, Mistral, xAI, Fireworks
    (Measured.WITH_OUTPUT, r"Please reduce the length of the messages or completion"),
    (Measured.WINDOW, r"Prompt contains {input} tokens[^.]* too large for model with {limit} maximum context length"),
    (Measured.WINDOW, r"This model's maximum prompt length is {limit} but the request contains {input} tokens"),
    (Measured.WINDOW, r"Prompt {input} > {limit} maximum context length"),
    (
        Measured.WINDOW,
        r"(?:Failed to start sampling: \[input_too_large\] )?The prompt is too long for this model's context window"
        r"(?: \({input} tokens > {limit} tokens\))?",
    ),
    (Measured.WINDOW, r"The prompt is too long: {input}, model maximum context length: {limit}"),
    # Kimi, DashScope, Copilot, MiniMax, Poolside, DS4, LiteLLM
    (Measured.WINDOW, r"Your request exceeded model token limit(?:: {limit})?"),
    (Measured.INPUT, r"Range of input length should be \[1, ?{limit}\]"),
    (Measured.INPUT, r"prompt token count of {input} exceeds the limit of {limit}"),
    (Measured.WINDOW, r"context window exceeds limit"),
    (Measured.INPUT, r"Input length {input} exceeds the maximum allowed input length of {limit}"),
    (Measured.WINDOW, r"Prompt has {input} tokens, but the configured context size is {limit}"),
    (Measured.WINDOW, r"Context Window exceeded for given call"),
    # MLX servers, Z.ai
    (Measured.WINDOW, r"Prompt too long(?:: {input} tokens exceeds max context window of {limit})?"),
    (Measured.WINDOW, r"Prompt exceeds max(?:imum context)? length"),
    (Measured.WINDOW, r"tokens in request more than max tokens allowed"),
)
# These are matched against an error's `code` or `type` when the table lacks its wording.
CODES = {
    "context_length_exceeded": Measured.WINDOW,
    "exceed_context_size_error": Measured.WINDOW,
    "invalid_request_prompt_too_long": Measured.WINDOW,
    "model_context_window_exceeded": Measured.WINDOW,
    "model_max_prompt_tokens_exceeded": Measured.INPUT,
    "request_too_large": Measured.OTHER,
}
# Frameworks and gateways put an error, or its text, in these fields as well as in `error`.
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
GUESSED_STATUSES = {400, 413, 422}
SMALLEST_GUESSED_SIZE = 600  # A smaller number is more likely a status or an index.
USUAL_SURPRISE = 1.6  # Another tokenizer's count is likely to be within this factor of ours.

_NUMBERS = {name: rf"(?P<{name}>\d{{1,9}}(?:,\d{{3}}){{0,2}})(?!\d)" for name in ("limit", "input", "output", "total")}
_PATTERNS = [(kind, re.compile(wording.format_map(_NUMBERS), re.IGNORECASE)) for kind, wording in WORDINGS]
# Gateways put text like this before a provider's message. Any other text there means that the error is only quoting the
# caller's own words.
_WRAPPER = re.compile(
    r"""\s*|[^'"`]*(?:errors?|exception|failed|request|param(?:eter)?s?|\b[45]\d\d)\W? ?[:,-] +(?:\[\w+\] )?"""
    r"""|messages\.[\w.]+: |Invalid data for image - """
    r"""|(?!.*['"](?:input|content)['"]).*['"](?:message|detail|error)['"]: ?['"]""",
    re.IGNORECASE | re.DOTALL,
)

# The general rule takes an error for an overflow if it says that something is too long, and speaks of tokens or the
# context.
_TOO_LONG = re.compile(
    r"too[ _](?:long|large|big|many)|exceed|overflow|(?:long|larg|bigg|great)er than|more than|\d(?: tokens)? ?>=? ?\d"
    r"|(?:over|above|beyond|past) (?:the|this|its)\b|(?:not|n't) fit|limit (?:was |has been )?reached|at most|is full"
)
_OF_TOKENS = re.compile(r"tokens|token[ _](?:limit|count|length)|context")
_OF_SOMETHING_ELSE = re.compile(
    r"\brate[ _-]?limit|\b[io]?[tr]p[mhd]\b|(?:per|/|\ba|this) ?(?:sec|second|min|minute|hour|day|week|month)\b"
    r"|daily|monthly|throttl|please wait|(?:retry|try again) (?:in \d|after \d|later)|too many requests"
    r"|quota|credit|balance|billing|afford|deadline|timeout"
)
_OF_THE_ANSWER = re.compile(
    r"max_?(?:completion|output|new)?_?tokens|(?:completion|output|new|budget)[ _]tokens|for the (?:output|completion)"
)
_ADDS_THE_PROMPT = re.compile(
    r"(?:prompt|input|messages)[^.:]{0,60}(?:\+|\bplus\b|\band\b)|(?:\+|\bplus) \W?(?:prompt|input)"
)
_INNER_MESSAGE = re.compile(r"""['"](?:message|detail|error)['"]: ?['"]""")
_QUOTATION = re.compile(r"""(?<!\w)(['"`]).*?(?:\1(?!\w)|\Z)|“[^”]*|‘[^’]*""", re.DOTALL)
# A number that follows "by" is an excess, and one that touches a letter, a dot or a hyphen is part of a name.
_SIZE = re.compile(r"(?<!by )(?<![\w.,-])\d{1,9}(?:,\d{3}){0,2}(?!\w|[.,]\d|-(?!token))")


def read_overflow(status: int, body: bytes) -> Overflow | None:
    """Reads an overflow in known words, or returns None.

    `body` is an error reply, or else the data of a stream's event, whose status is 200.
    """
    errors = errors_in(status, body)
    for read in (_from_fields, _from_wording, _from_code):
        for error in errors:
            if overflow := read(error):
                return overflow
    return None


def guess_overflow(status: int, body: bytes, sent_tokens: int) -> Overflow | None:
    """Applies the general rule to an error that `read_overflow` does not know. `sent_tokens` is our own count."""
    errors = errors_in(status, body) if status in GUESSED_STATUSES else []
    fields = [as_string(error.get(name)) for error in errors for name in ("message", "code", "type", "param")]
    everything = ". ".join([field[:LONGEST_MESSAGE] for field in fields]).lower()
    is_of_the_answer = _OF_THE_ANSWER.search(everything)
    if _OF_SOMETHING_ELSE.search(everything) or (is_of_the_answer and not _ADDS_THE_PROMPT.search(everything)):
        return None
    for words in map(_own_words, errors):
        if _TOO_LONG.search(words) and _OF_TOKENS.search(words):
            numbers = {int(digits.replace(",", "")) for digits in _SIZE.findall(words)}
            sizes = sorted(number for number in numbers if number >= SMALLEST_GUESSED_SIZE)
            is_near = bool(sizes) and sent_tokens / USUAL_SURPRISE <= sizes[-1] <= sent_tokens * USUAL_SURPRISE
            if len(sizes) == 2 and is_near and not is_of_the_answer:
                return Overflow(Measured.WINDOW, sizes[0], sizes[1], is_guess=True)
            return Overflow(Measured.OTHER, is_guess=True)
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


def _own_words(error: dict[str, Any]) -> str:
    """Returns an error's message in lower case, without what it quotes. A gateway's wrapper is no quotation."""
    message = as_string(error.get("message"))[:LONGEST_MESSAGE]
    starts = [inner.end() for inner in _INNER_MESSAGE.finditer(message) if _WRAPPER.fullmatch(message, 0, inner.end())]
    return _QUOTATION.sub(" ", message[max(starts, default=0) :]).lower()


def _json_or_text(data: bytes) -> object:
    value = parse(data)
    return data.decode(errors="replace") if value is None else value


def _errors(value: object, is_error: bool, depth: int = 0) -> Iterator[dict[str, Any]]:
    """Yields the error objects in an envelope.

    No other fields are read, since they may hold the request or the answer.
    """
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
        return Overflow(Measured.WINDOW, limit, count)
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
