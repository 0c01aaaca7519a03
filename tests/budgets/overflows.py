"""Each server's refusal of a long prompt, and the errors that only look like one.

A refusal is a function of the prompt's tokens, the limit and the output asked for. Beside it is what it tells.
"""

import json

from trimproxy.budgets.overflow import Measured

WINDOW, WITH_OUTPUT, INPUT, OTHER = Measured.WINDOW, Measured.WITH_OUTPUT, Measured.INPUT, Measured.OTHER


def openai(message, code=None, type="invalid_request_error"):
    return {"error": {"message": message, "type": type, "param": None, "code": code}}


def flat(message):
    return {"object": "error", "message": message, "type": "BadRequestError", "param": None, "code": 400}


def anthropic(message, type="invalid_request_error"):
    return {"type": "error", "error": {"type": type, "message": message}, "request_id": "req_1"}


def google(message):
    return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}


def bare(message):
    return {"error": message}


def routed(message):
    raw = json.dumps(anthropic(message))
    return {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}


def coded(message):
    return openai(message, "context_length_exceeded")


MAXIMUM = "This model's maximum context length is {limit} tokens. "
REDUCE = " Please reduce the length of the messages."
REQUESTED = MAXIMUM + "However, you requested {total} tokens ({input} in the messages, {output} in the completion)."
TOO_LONG = "prompt is too long: {input} tokens > {limit} maximum"
NO_NUMBERS = "Your input exceeds the context window of this model. Please adjust your input and try again."
TGI = "Input validation error: `inputs` tokens + `max_new_tokens` must be <= {limit}. Given: {input} `inputs` tokens "
GEMINI = "The input token count ({input}) exceeds the maximum number of tokens allowed ({limit})."

# status, envelope, wording, kind, and which of limit, input and output it tells
REFUSALS = {
    "openai": (400, coded, MAXIMUM + "However, your messages resulted in {input} tokens." + REDUCE, WINDOW, "li"),
    "openai-tools": (
        400,
        coded,
        MAXIMUM + "However, your messages resulted in {input} tokens (12 in the messages, 34 in the functions).",
        WINDOW,
        "li",
    ),
    "openai-output": (400, coded, REQUESTED + REDUCE, WITH_OUTPUT, "lio"),
    "openai-output-tools": (
        400,
        coded,
        MAXIMUM + "However, you requested {total} tokens (12 in the messages, 34 in the functions, "
        "and {output} in the completion).",
        WITH_OUTPUT,
        "lio",
    ),
    "gpt-5": (
        400,
        coded,
        "Input tokens exceed the configured limit of {limit} tokens. Your messages resulted in {input} tokens.",
        INPUT,
        "li",
    ),
    "responses": (400, coded, NO_NUMBERS, WINDOW, ""),
    "unknown-wording": (400, coded, "That will never do.", WINDOW, ""),
    "anthropic": (400, anthropic, TOO_LONG, WINDOW, "li"),
    "anthropic-output": (
        400,
        anthropic,
        "input length and `max_tokens` exceed context limit: {input} + {output} > {limit}, decrease input length",
        WITH_OUTPUT,
        "lio",
    ),
    "anthropic-bytes": (
        413,
        lambda message: anthropic(message, "request_too_large"),
        "Request exceeds the maximum size",
        OTHER,
        "",
    ),
    "gemini": (400, google, GEMINI, INPUT, "li"),
    "gemini-no-count": (
        400,
        google,
        "The input token count exceeds the maximum number of tokens allowed {limit}.",
        INPUT,
        "l",
    ),
    "gemini-array": (400, lambda message: [google(message)], GEMINI, INPUT, "li"),
    "vllm-old": (400, flat, REQUESTED + REDUCE + " None", WITH_OUTPUT, "lio"),
    "vllm-max-tokens": (
        400,
        lambda message: {"error": flat(message)},
        "'max_tokens' or 'max_completion_tokens' is too large: {output}. This model's maximum context length is "
        "{limit} tokens and your request has {input} input tokens ({output} > {limit} - {input}).",
        WITH_OUTPUT,
        "lio",
    ),
    "vllm-at-least": (
        400,
        openai,
        MAXIMUM + "However, you requested {output} output tokens and your prompt contains at least {bound} input "
        "tokens, for a total of at least {past} tokens.",
        WITH_OUTPUT,
        "lo",
    ),
    "vllm-prompt": (
        400,
        openai,
        MAXIMUM + "However, your prompt contains {input} input tokens, which exceeds this limit even without any.",
        WINDOW,
        "li",
    ),
    "vllm-prompt-at-least": (
        400,
        openai,
        MAXIMUM + "However, your prompt contains at least {past} input tokens, which exceeds this limit.",
        WINDOW,
        "l",
    ),
    "vllm-characters": (
        400,
        openai,
        MAXIMUM + "However, your prompt contains 900000 characters (more than 800000 characters, which is the "
        "upper bound for {limit} input tokens).",
        WINDOW,
        "l",
    ),
    "vllm-multimodal": (
        400,
        flat,
        "The decoder prompt (length {input}) is longer than the maximum model length of {limit}.",
        WINDOW,
        "li",
    ),
    "llama.cpp": (
        400,
        openai,
        "request ({input} tokens) exceeds the available context size ({limit} tokens), try increasing it",
        WINDOW,
        "li",
    ),
    "llama.cpp-old": (500, openai, "the request exceeds the available context size. try increasing it", WINDOW, ""),
    "sglang": (
        400,
        flat,
        "The input ({input} tokens) is longer than the model's context length ({limit} tokens).",
        WINDOW,
        "li",
    ),
    "sglang-output": (
        400,
        flat,
        "Requested token count exceeds the model's maximum context length of {limit} tokens. You requested a total "
        "of {total} tokens: {input} tokens from the input messages and {output} tokens for the completion.",
        WITH_OUTPUT,
        "lio",
    ),
    "tgi": (422, bare, TGI + "and {output} `max_new_tokens`", WITH_OUTPUT, "lio"),
    "tgi-input": (
        422,
        bare,
        "Input validation error: `inputs` must have less than {limit} tokens. Given: {input}",
        INPUT,
        "li",
    ),
    "together": (400, openai, TGI + "and {output} `max_new_tokens`", WITH_OUTPUT, "lio"),
    "lm-studio": (
        400,
        bare,
        "Trying to keep the first {input} tokens when context the overflows. However, the model is loaded with "
        "context length of only {limit} tokens, which is not enough.",
        WINDOW,
        "l",
    ),
    "lm-studio-200": (200, bare, "Cannot truncate prompt with n_keep ({input}) >= n_ctx ({limit})", WINDOW, "l"),
    "lm-studio-keep": (
        400,
        bare,
        "The number of tokens to keep from the initial prompt is greater than the context length "
        "(n_keep: {input}>= n_ctx: {limit}).",
        WINDOW,
        "l",
    ),
    "ollama": (400, bare, "prompt too long; exceeded max context length by 77 tokens", WINDOW, ""),
    "ollama-lost-task": (500, openai, "no user query found in messages", OTHER, ""),
    "groq": (400, coded, "Please reduce the length of the messages or completion.", WITH_OUTPUT, ""),
    "openrouter": (
        400,
        openai,
        "This endpoint's maximum context length is {limit} tokens. However, you requested about {total} tokens "
        "(12 of text input, 34 of tool input, {output} in the output).",
        WITH_OUTPUT,
        "lio",
    ),
    "openrouter-no-output": (
        400,
        openai,
        "This endpoint's maximum context length is {limit} tokens. However, you requested about {input} tokens "
        "({input} of text input).",
        WINDOW,
        "li",
    ),
    "openrouter-raw": (400, routed, TOO_LONG, WINDOW, "li"),
    "openrouter-choice": (200, lambda message: {"choices": [openai(message)]}, TOO_LONG, WINDOW, "li"),
    "mistral": (
        400,
        flat,
        "Prompt contains {input} tokens and 0 draft tokens, too large for model with {limit} maximum context length",
        WINDOW,
        "li",
    ),
    "deepseek": (400, lambda message: openai(message, "invalid_request_error"), REQUESTED, WITH_OUTPUT, "lio"),
    "xai": (
        400,
        lambda message: {"code": "Client specified an invalid argument", "error": message},
        "This model's maximum prompt length is {limit} but the request contains {input} tokens.",
        WINDOW,
        "li",
    ),
    "xai-sampling": (
        400,
        lambda message: {"code": "invalid-argument", "error": message},
        "Failed to start sampling: [input_too_large] The prompt is too long for this model's context window "
        "({input} tokens > {limit} tokens)",
        WINDOW,
        "li",
    ),
    "fireworks": (400, openai, "The prompt is too long: {input}, model maximum context length: {limit}", WINDOW, "li"),
    "mistral-short": (400, flat, "Prompt {input} > {limit} maximum context length", WINDOW, "li"),
    "z.ai-tokens": (400, openai, "tokens in request more than max tokens allowed", WINDOW, ""),
    "lm-studio-shared": (400, bare, "Context size has been exceeded.", OTHER, ""),
    "bedrock": (400, lambda message: {"message": message}, "Input is too long for requested model.", WINDOW, ""),
    "bedrock-claude": (
        400,
        lambda message: {"message": message},
        "The model returned the following errors: " + TOO_LONG,
        WINDOW,
        "li",
    ),
    "kimi": (400, openai, "Invalid request: Your request exceeded model token limit: {limit}", WINDOW, "l"),
    "dashscope": (
        400,
        openai,
        "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, {limit}]",
        INPUT,
        "l",
    ),
    "copilot": (400, openai, "prompt token count of {input} exceeds the limit of {limit}", INPUT, "li"),
    "minimax": (400, anthropic, "invalid params, context window exceeds limit (2013)", WINDOW, ""),
    "z.ai": (400, lambda message: openai(message, "1261"), "Prompt exceeds max length", WINDOW, ""),
    "poolside": (400, bare, "Input length {input} exceeds the maximum allowed input length of {limit}", INPUT, "li"),
    "omlx": (400, openai, "Prompt too long: {input} tokens exceeds max context window of {limit} tokens", WINDOW, "li"),
    "ollama-untruncated": (400, bare, "the input length exceeds the context length", WINDOW, ""),
    "detail": (400, lambda message: {"detail": message}, TOO_LONG, WINDOW, "li"),
    "detail-object": (400, lambda message: {"detail": openai(message)}, TOO_LONG, WINDOW, "li"),
    "detail-list": (422, lambda message: {"detail": [{"msg": message}]}, TOO_LONG, WINDOW, "li"),
    "tokens-as-413": (413, openai, TOO_LONG, WINDOW, "li"),
    "gateway": (400, openai, "gateway.BadRequestError: AnthropicException - " + TOO_LONG, WINDOW, "li"),
}


def refusal(name, tokens, limit, output):
    """The status and the body."""
    status, envelope, wording, _, _ = REFUSALS[name]
    numbers = {"total": tokens + output, "bound": limit + 1 - output, "past": limit + 1}
    return status, json.dumps(envelope(wording.format(input=tokens, limit=limit, output=output, **numbers))).encode()


_QUOTED = TOO_LONG.format(input=900, limit=100)
_PER_MINUTE = "Request too large for model m on tokens per minute (TPM): Limit 600, Requested 9000, please reduce it."
LOOK_ALIKES = {
    name: (status, body if isinstance(body, bytes) else json.dumps(body).encode())
    for name, (status, body) in {
        "groq-rate-limit": (413, openai(_PER_MINUTE, "rate_limit_exceeded", "tokens")),
        "openai-rate-limit": (429, openai(_PER_MINUTE, "rate_limit_exceeded", "tokens")),
        "bedrock-throttle": (400, {"message": "Too many tokens, please wait before trying again."}),
        "output-cap": (400, openai("`max_tokens` must be at most `8192`, which is less than the `context_window`")),
        "anthropic-output-cap": (400, anthropic("max_tokens: 90000 > 64000, which is the maximum allowed")),
        "token-quota": (400, openai("You exceeded your monthly limit of 9000 tokens: 9500 used.")),
        "coded-rate-limit": (400, openai("Too many tokens.", "rate_limit_exceeded")),
        "answer-too-long": (422, openai("max_new_tokens of 9500 exceeds the context length of 8192")),
        "named-output-cap": (400, openai("Invalid input: max_completion_tokens is too large and over the context.")),
        "go-timeout": (400, openai("context deadline exceeded")),
        "long-key": (400, openai("The access token is too long.")),
        "long-name": (400, openai("Invalid 'messages[3].name': string too long. Expected at most 64 characters.")),
        "echoed-in-quotes": (400, openai('Unknown tool "my context is too long, it\'s over 9000 tokens".')),
        "echoed-in-part": (400, openai("Cannot parse `too many tokens in the context")),
        "server-fault": (500, openai("The context overflowed: 9500 tokens for 8192.")),
        "echoed-cap": (400, openai("Invalid value: 'Too many images'.")),
        "message-quota": (400, openai("Too many messages. Your quota resets at noon.")),
        "echoed-value": (400, openai(f"Invalid value: '{_QUOTED}'. Supported values are: 'user' and 'system'.")),
        "echoed-request": (422, {"detail": [{"msg": "Field required", "input": {"message": _QUOTED}}]}),
        "an-answer-about-overflows": (200, {"choices": [{"message": {"content": _QUOTED}}], "message": _QUOTED}),
    }.items()
}
