"""OpenAI's Chat Completions API, which most other servers speak too."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trimproxy.content import Feature, Format, Ids, Media, Message, Preamble, Tool, ToolCall, Usage
from trimproxy.dialects import attachments, plain, raw
from trimproxy.dialects.answers import THINKING_SLACK, Replies, hour_write, is_error, text_of
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content, clipped_string
from trimproxy.dialects.decoding import Draft, Reading, role_of
from trimproxy.dialects.dialect import Amendment, Dialect, Quirks, Writing
from trimproxy.dialects.editing import with_each, with_member
from trimproxy.dialects.messages import BINDING_ERROR, binds_thinking, without_thinking
from trimproxy.dialects.outgoing import Outgoing
from trimproxy.dialects.request import Names, Request
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import (
    Json,
    as_count,
    as_list,
    as_object,
    as_objects,
    as_string,
    as_text,
    first_object,
    kind_of,
    parse,
)

_TEXT_PARTS = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text"})
_TEXT_FIELDS = frozenset({"text", "annotations", "logprobs"})  # The last two are not shown to the model again.
_MEASURES = {
    "input_audio": attachments.audio,
    "audio_url": attachments.audio,
    "input_video": attachments.video,
    "video_url": attachments.video,
    "document_url": attachments.file,
}
_SOURCE_FIELDS = ("data", "url", "audio_url", "video_url")

_REASONING = ("reasoning_content", "reasoning")
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")  # These are OpenRouter's and LiteLLM's.
_FIELDS = frozenset(
    {"role", "content", "name", "tool_calls", "function_call", "refusal", "annotations", "audio"}
    | {*_REASONING, *_REASONING_BLOCKS}
)
_CALL_FIELDS = frozenset({"function", "custom", "index", "name", "arguments", "input"})

_SIGNED = re.compile(rb'"(?:thinking_blocks|reasoning_details)"\s*:\s*\[\s*\{|"(?:redacted_)?thinking"\s*[,}]')

UNFINISHED = ("length", "model_length", "content_filter", "error", "abort", "insufficient_system_resource")

# A saved request with one of these fields or parts is likely to be of this API.
_USUAL_FIELDS = (
    *("max_completion_tokens", "stream_options", "response_format", "reasoning_effort", "functions"),
    *("n", "stop", "seed", "user", "frequency_penalty", "presence_penalty", "logprobs", "parallel_tool_calls"),
)
_USUAL_PARTS = ("image_url", "input_audio", "file")


class ChatReading(Reading):
    PREAMBLE_FIELDS: tuple[str, ...] = (
        "tools",
        "tool_choice",
        "functions",
        "function_call",
        "parallel_tool_calls",
        "response_format",
        "web_search_options",
        "chat_template_kwargs",
        "preserve_thinking",
    )
    plain = plain.CHAT

    def message(self, item: Json) -> Message:
        draft, name = Draft(), as_text(item.get("name"))
        words = read_content(item.get("content"), draft) + read_content(item.get("refusal"), draft)
        for call in as_list(item.get("tool_calls")):
            _read_call(call, draft, legacy=False)
        if item.get("function_call"):
            _read_call(item["function_call"], draft, legacy=True)
        if item.get("audio"):
            draft.media.append(Media("audio"))
        _read_reasoning(item, draft)
        draft.unknown_fields(item, _FIELDS)
        if item.get("role") in ("tool", "function"):
            draft.results.append("\n".join(words))
            # Only the older `function` role is billed for a name. A `tool` message's call names the tool.
            return draft.message("tool", name if item["role"] == "function" else "")
        draft.texts = words
        return draft.message(role_of(item), name)

    def ids(self, item: Json) -> Ids:
        calls = [as_text(call.get("id")) for call in as_objects(item.get("tool_calls"))]
        return Ids(calls, [as_text(item["tool_call_id"])] if "tool_call_id" in item else [])

    def preamble(self, fields: Mapping[str, Any]) -> Preamble:
        tools, legacy = as_objects(as_list(fields.get("tools"))), as_objects(as_list(fields.get("functions")))
        features: dict[Feature, bool] = {"legacy_functions": bool(legacy), "serial_calls": calls_serially(fields)}
        own = [tool for tool in tools if kind_of(tool) in ("function", "custom", "")]
        built_in = [kind for tool in tools if (kind := kind_of(tool)) not in ("function", "custom", "")]
        template = {**fields, **as_object(fields.get("chat_template_kwargs"))}  # Alibaba takes its settings at the top.
        result = Preamble(
            functions=[read_function(unwrapped(tool)) for tool in own + legacy],
            built_in=built_in,
            format=read_format(fields.get("response_format")),
            features=[feature for feature, used in features.items() if used],
            open_ended=bool(built_in) or fields.get("web_search_options") is not None,
            keeps_reasoning=template.get("preserve_thinking") is True,
        )
        read_choice(fields.get("tool_choice") or fields.get("function_call"), result)
        return result


def _read_call(call: Any, draft: Draft, *, legacy: bool) -> None:
    if not isinstance(call, dict):
        draft.unknown(call)
        return
    fields = unwrapped(call)
    arguments = fields.get("arguments", fields.get("input"))
    draft.calls.append(ToolCall(as_text(fields.get("name")), as_text(arguments), legacy))
    draft.unknown_fields({**call, **fields}, _CALL_FIELDS)


def _read_reasoning(item: Json, draft: Draft) -> None:
    for field in _REASONING:
        draft.think(item.get(field))
    for field in _REASONING_BLOCKS:
        for block in map(as_object, as_list(item.get(field))):
            draft.think(block.get("text") or block.get("thinking") or block.get("summary"))
            draft.sealed += len(as_text(block.get("data") or block.get("signature")))
    draft.reasoning = list(dict.fromkeys(draft.reasoning))  # Gateways repeat the same text in several fields.


# Responses writes its content, tools and settings nearly as this API does, so it uses the following readers too.


def read_content(content: Any, draft: Draft) -> list[str]:
    """Returns the content's words, and adds all else that it holds to the draft."""
    words = []
    for part in as_list(content):
        kind = kind_of(part)
        if isinstance(part, str):
            words.append(part)
        elif kind in _TEXT_PARTS:
            words.append(as_text(part.get("text")))
            draft.unknown_fields(part, _TEXT_FIELDS)
        elif kind == "refusal":
            words.append(as_text(part.get("refusal")))
        elif kind in ("image_url", "input_image", "computer_screenshot"):
            source = part.get("image_url")
            image = source if isinstance(source, dict) else {**part, "url": source}
            draft.media.append(attachments.image(image.get("url"), image.get("detail")))
        elif kind in ("file", "input_file"):
            draft.media.append(attachments.file(as_object(part.get("file", part)).get("file_data")))
        elif kind in _MEASURES:
            draft.media.append(_MEASURES[kind](_source_of(part, kind)))
        else:
            draft.unknown(part)
    return [text for text in words if text]


def _source_of(part: Json, kind: str) -> Any:
    """Finds a part's base64 or URL, which is under the name of its type, in an object there, or beside its type."""
    holder = part.get(kind, part)
    if not isinstance(holder, dict):
        return holder
    return next(filter(None, map(holder.get, _SOURCE_FIELDS)), None)


def unwrapped(value: Any) -> Json:
    """Returns the fields of a tool, a call or a format. Chat nests them under its type's name; Responses does not."""
    fields = as_object(value)
    return as_object(fields.get(kind_of(fields) or "function")) or fields


def read_function(fields: Json) -> Tool:
    parameters = as_object(fields.get("parameters"))
    description = as_text(fields.get("description"))
    if grammar := as_object(fields.get("format")):
        description += "\n" + as_text(unwrapped(grammar).get("definition"))
    return Tool(as_text(fields.get("name")), description, parameters, fields.get("defer_loading") is True)


def read_format(value: Any) -> Format | None:
    if kind_of(value) != "json_schema":
        return None
    fields = unwrapped(value)
    return Format(as_object(fields.get("schema")), as_text(fields.get("name")), as_text(fields.get("description")))


def read_choice(value: Any, preamble: Preamble) -> None:
    if value in ("none", "required"):
        preamble.choice = value
    elif name := as_text(unwrapped(value).get("name")):
        preamble.choice, preamble.chosen = "named", name


def calls_serially(fields: Mapping[str, Any]) -> bool:
    return fields.get("parallel_tool_calls") is False and bool(fields.get("tools"))


class ChatWriting(Writing):
    """What Chat Completions allows a trim to do.

    A gateway may replay Claude's signed thinking, which newer models bind to all that comes before it. So thinking that
    was written under an earlier cut is removed, as on Anthropic's own API. An open tool round loses its thinking too,
    since gateways have no common way to ask for `drop_block`.
    """

    names = Names(output_caps=("max_completion_tokens", "max_tokens"), mark="prompt_cache_breakpoint")
    removes_void_reasoning = True
    # As a rule reasoning is clipped and not removed, because DeepSeek refuses a message that has lost it.
    reasoning_fields: tuple[str, ...] = _REASONING

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        members = raw.members(item)
        if members.get("role") in (b'"tool"', b'"function"'):
            return clipped_content(item, "content", clips.result)

        def function(fields: bytes) -> bytes:
            return clipped_arguments(fields, "arguments", clips)

        def call(fields: bytes) -> bytes:
            fields = with_member(fields, "custom", lambda custom: clipped_string(custom, "input", clips.argument))
            return with_member(fields, "function", function)

        for name in self.reasoning_fields:
            if clips.reasoning:
                item = clipped_string(item, name, clips.reasoning)
            elif len(members.get(name, b"")) > clips.characters and not raw.elements(members.get("tool_calls", b"")):
                # Only a message with calls must keep it, since its round may still be open.
                item = raw.without_member(item, name)
        item = with_member(with_each(item, "tool_calls", call), "function_call", function)
        return clipped_content(item, "content", clips.text)

    def may_clip_reasoning(self, request: Request) -> bool:
        """Z.ai's models want their reasoning back unedited."""
        return "glm" not in request.model.lower()

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(request.field("response_format")) == "json_object"

    def binds_reasoning(self, request: Request) -> bool:
        return binds_thinking(request.model)

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return bool(quirks.needs_amendment or binds_thinking(request.model)) and bool(_SIGNED.search(request.body))

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        is_known_to_bind = binds_thinking(outgoing.request.model)
        if not (is_asked_for or is_known_to_bind):
            return Amendment()
        if thoughts := [at for at, item in outgoing.steps() if _SIGNED.search(item)]:
            # If the upstream complains though the stale thinking was removed, something else has changed the prefix.
            stale = len(outgoing.request) if is_asked_for and is_known_to_bind else first_fresh()
            for at in thoughts:
                if at < stale:
                    outgoing.edit(at, self._without_thinking)
        return Amendment()

    def asks_for_amendment(self, error: bytes) -> bool | None:
        return True if BINDING_ERROR in error else None

    def _without_thinking(self, item: bytes) -> bytes:
        """Removes signed thinking, and its unsigned copy too, which is of no use to Claude without the signature."""
        for name in (*_REASONING_BLOCKS, *self.reasoning_fields):
            item = raw.without_member(item, name)
        return without_thinking(item)


class ChatReplies(Replies):
    ANSWER_FIELD = "choices"
    USAGE_KEYS = ("usage", "timings")
    TEXT_KEYS = DELTA_KEYS = ("content", "reasoning", "arguments")

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        cap = {"max_completion_tokens": max_tokens + THINKING_SLACK} if reasoning else {"max_tokens": max_tokens}
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        return {"model": model, "messages": messages, **cap}

    def chat_fields(self, system: str | None, messages: Sequence[Json]) -> Json:
        return {**super().chat_fields(system, messages), "stream_options": {"include_usage": True}}

    def text_delta(self, event: Json) -> str:
        delta = as_object(first_object(event.get("choices")).get("delta"))
        return text_of(delta.get("content")) or as_string(delta.get("refusal"))

    def is_opening(self, data: bytes) -> bool:
        """A stream opens with the speaker's role alone, and on Azure with an event that has no choices."""
        event = as_object(parse(data))
        if "choices" not in event or is_error(event):
            return False
        for choice in as_objects(event["choices"]):
            says_more = any(value for name, value in as_object(choice.get("delta")).items() if name != "role")
            if says_more or choice.get("finish_reason") or choice.get("error"):
                return False
        return True

    def finished_text(self, reply: Json) -> str:
        choice = first_object(reply.get("choices"))
        message = as_object(choice.get("message"))
        is_unfinished = choice.get("finish_reason") in UNFINISHED or message.get("refusal")
        return "" if is_unfinished else text_of(message.get("content"))

    def failed(self, event: Json) -> bool:
        return is_error(event) or bool(first_object(event.get("choices")).get("error"))  # OpenRouter

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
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
        # LiteLLM sends the second of these.
        written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")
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


def _recognises(body: Json) -> bool:
    return any("tool_calls" in message or message.get("role") == "tool" for message in as_objects(body["messages"]))


def _resembles(body: Json) -> bool:
    """Looks for what is usual in this API.

    Gateways serve every vendor's models on it, so these signs count for more than the model's name.
    """
    if any(name in body for name in _USUAL_FIELDS) or any("function" in tool for tool in as_objects(body.get("tools"))):
        return True
    messages = as_objects(body["messages"])
    if messages and messages[0].get("role") in ("system", "developer"):
        return True
    return any(kind_of(part) in _USUAL_PARTS for message in messages for part in as_objects(message.get("content")))


CHAT = Dialect(
    name="chat",
    vendor="openai",
    path="/chat/completions",
    stateless_routes=(
        "POST /(?:completions|embeddings|moderations|rerank)",
        "POST /audio/(?:speech|transcriptions|translations)",
        "POST /images/(?:generations|edits|variations)",
        "GET /models(?:/.+)?",
    ),
    model_path_endings=("/completions", "/embeddings", "/rerank", "/speech", "/transcriptions"),
    recognises=_recognises,
    resembles=_resembles,
    reading=ChatReading(),
    writing=ChatWriting(),
    replies=ChatReplies(),
    stream=SSE,
)
