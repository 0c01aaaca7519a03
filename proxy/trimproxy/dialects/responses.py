"""OpenAI's Responses API."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from trimproxy.content import Feature, Ids, Message, Preamble, Tool, ToolCall, Trait, Usage
from trimproxy.counting.typescript import declaration
from trimproxy.dialects import attachments, plain, raw
from trimproxy.dialects.answers import THINKING_SLACK, Replies, event_in, is_error, text_of
from trimproxy.dialects.chat import calls_serially, read_choice, read_content, read_format, read_function
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content
from trimproxy.dialects.custody import Custody
from trimproxy.dialects.decoding import Draft, Reading, role_of
from trimproxy.dialects.dialect import Dialect, Quirks, Writing
from trimproxy.dialects.editing import type_of
from trimproxy.dialects.marks import gpt_version
from trimproxy.dialects.outgoing import Ordering
from trimproxy.dialects.plain import STORED_ITEM, sealed_reasoning
from trimproxy.dialects.request import Names, Request
from trimproxy.dialects.steps import each_starts_a_step, join_calls_to_reasoning, join_neighbours
from trimproxy.dialects.streams import SSE, Events
from trimproxy.json_values import (
    Json,
    as_count,
    as_list,
    as_object,
    as_objects,
    as_string,
    as_text,
    encode,
    kind_of,
    value_at,
)

_SYSTEM_ITEMS = ("additional_tools", "configuration_update", "compaction")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_CALL_FIELDS = frozenset({"name", *_ARGUMENTS})
_CLIENT_RUN_TOOLS = ("computer", "local_shell", "apply_patch")
_HELD_BY_SERVER = ("previous_response_id", "conversation", "prompt")

FIRST_BINDING_GPT = (6, 2)  # From this version on, the API discards reasoning whose prefix has changed.
_CLIPPED_ARGUMENTS = ("arguments", "input", "operation")
_REASONING_ITEM = re.compile(rb'"type"\s*:\s*"reasoning"')

MIN_OUTPUT_TOKENS = 16  # OpenAI refuses a lower cap.
_OPENING = re.compile(rb'"type": ?"(?:response\.(?:created|queued|in_progress)|keepalive|codex\.rate_limits)"')

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")

_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file")


class ResponsesReading(Reading):
    PREAMBLE_FIELDS = (
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "text",
        "reasoning",
        "previous_response_id",
        "conversation",
        "prompt",
    )
    plain = plain.RESPONSES

    def message(self, item: Json) -> Message:
        draft, kind = Draft(), kind_of(item)
        if kind == "message" or (not kind and ("role" in item or "content" in item)):
            draft.texts = read_content(item.get("content"), draft)
            draft.unknown_fields(item, ("role", "content", "phase"))
            return draft.message(role_of(item))
        if kind == "agent_message":  # This is how a sub-agent gets its task.
            draft.texts = read_content(item.get("content"), draft)
            draft.unknown_fields(item, ("content", "author"))
            return draft.message("user", as_text(item.get("author")))
        if kind.endswith(("_output", "_response")):
            draft.results.append("\n".join(read_content(item.get("output"), draft)))
            _read_tool_list(item, draft)
            draft.unknown_fields(item, ("output", "tools"))
            return draft.message("tool")
        if kind == "reasoning":
            in_full = read_content(item.get("content"), draft)
            draft.reasoning = in_full or read_content(item.get("summary"), draft)
            draft.sealed = sealed_reasoning(as_text(item.get("encrypted_content")), in_full)
            draft.unknown_fields(item, ("content", "summary", "encrypted_content"))
        elif kind == "item_reference":
            draft.opaque = STORED_ITEM
        elif kind.endswith(("_call", "_request")):
            _read_call(item, kind, draft)
        else:
            _read_tool_list(item, draft)
            draft.unknown_fields(item, ("role", "tools"))
        return draft.message("system" if kind in _SYSTEM_ITEMS else "assistant")

    def trait(self, item: Json) -> Trait:
        return Trait.LINKS if item.get("async") is True or item.get("type") == "program" else Trait.NONE

    def ids(self, item: Json) -> Ids:
        own = [as_text(item["call_id"])] if "call_id" in item else []
        callers = [as_text(program)] if (program := value_at(item, "caller", "caller_id")) else []
        if kind_of(item).endswith("_output"):
            return Ids(results=own, callers=callers)
        return Ids(calls=own, pending=own if self.trait(item) else [], callers=callers)

    def preamble(self, fields: Mapping[str, Any]) -> Preamble:
        functions, rest = _sorted_tools(fields.get("tools"))
        built_in = list(map(kind_of, rest))
        features: dict[Feature, bool] = {
            "serial_calls": calls_serially(fields),
            "pro_reasoning": as_object(fields.get("reasoning")).get("mode") == "pro",
        }
        result = Preamble(
            functions=functions,
            built_in=built_in,
            format=read_format(as_object(fields.get("text")).get("format")),
            features=[feature for feature, used in features.items() if used],
            open_ended=any(map(fields.get, _HELD_BY_SERVER))
            or features["pro_reasoning"]
            or not all(kind.startswith(_CLIENT_RUN_TOOLS) for kind in built_in),
        )
        read_choice(fields.get("tool_choice"), result)
        return result


def _read_call(item: Json, kind: str, draft: Draft) -> None:
    arguments = "".join(as_text(item.get(field)) for field in _ARGUMENTS)
    draft.calls.append(ToolCall(as_text(item.get("name")) or kind.removesuffix("_call"), arguments))
    draft.continues = bool(item.get("id"))
    if kind == "image_generation_call":
        draft.media.append(attachments.image(item.get("result")))
        item = {**item, "result": None}
    draft.unknown_fields(item, _CALL_FIELDS)


def _read_tool_list(item: Json, draft: Draft) -> None:
    """Adds the tools that an item brings into the conversation."""
    functions, rest = _sorted_tools(item.get("tools"))
    draft.other.extend(map(declaration, functions))
    draft.other.extend(map(as_text, rest))


def _sorted_tools(value: Any) -> tuple[list[Tool], list[Json]]:
    """Separates the caller's own tools from all others."""
    functions: list[Tool] = []
    rest = []
    for tool in as_objects(as_list(value)):
        if kind_of(tool) in ("function", "custom", "namespace"):
            functions += map(read_function, [tool, *as_objects(as_list(tool.get("tools")))])
        else:
            rest.append(tool)
    return functions, rest


def _are_both_settings(item: bytes, following: bytes) -> bool:
    """Two updates of the configuration may not be neighbours."""
    kind = b'"configuration_update"'
    return kind in item and kind in following and type_of(item) == type_of(following) == kind


class ResponsesWriting(Writing):
    names = Names(
        "input",
        "instructions",
        "input_text",
        result="output",
        output_caps=("max_output_tokens",),
        mark="prompt_cache_breakpoint",
    )
    ordering = Ordering(replaces=_are_both_settings)

    def join_steps(self, kinds: str) -> str:
        return each_starts_a_step(join_neighbours(join_calls_to_reasoning(kinds)))

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        fields = raw.members(item)
        is_for_program = type_of(fields.get("caller", b"")) == b'"program"'
        # A program's calls and results are read by code, and reasoning is encrypted, so neither may change.
        if is_for_program or fields.get("type") == b'"reasoning"':
            return item
        for name in _CLIPPED_ARGUMENTS:
            item = clipped_arguments(item, name, clips)
        return clipped_content(clipped_content(item, "output", clips.result), "content", clips.text)

    def may_omit_model(self, request: Request) -> bool:
        return bool(request.field("prompt"))  # A stored prompt names its own model.

    def must_mention_json(self, request: Request) -> bool:
        return kind_of(value_at(request.field("text"), "format")) == "json_object"

    def binds_reasoning(self, request: Request) -> bool:
        return gpt_version(request.model) >= FIRST_BINDING_GPT

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return self.binds_reasoning(request) and bool(_REASONING_ITEM.search(request.body))


class ResponsesReplies(Replies):
    ANSWER_FIELD = "output"
    TEXT_KEYS = ("text", "arguments")
    DELTA_KEYS = ("delta",)

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        cap = max_tokens + THINKING_SLACK if reasoning else max(max_tokens, MIN_OUTPUT_TOKENS)
        fields = self.chat_fields(instructions, [{"role": "user", "content": text}])
        return {"model": model, **fields, "max_output_tokens": cap}

    def chat_fields(self, system: str | None, messages: Sequence[Json]) -> Json:
        head = {"instructions": system} if system else {}
        return {**head, "input": messages, "store": False}

    def text_delta(self, event: Json) -> str:
        is_text = event.get("type") in ("response.output_text.delta", "response.refusal.delta")
        return as_string(event.get("delta")) if is_text else ""

    def is_opening(self, data: bytes) -> bool:
        """The opening events repeat the instructions and the tools, so they are not parsed."""
        return bool(_OPENING.search(data))

    def finished_text(self, reply: Json) -> str:
        messages = [item for item in as_objects(reply.get("output")) if item.get("type") == "message"]
        if any(part.get("status") not in (None, "completed") for part in (reply, *messages)):
            return ""
        if any(part.get("type") == "refusal" for message in messages for part in as_objects(message.get("content"))):
            return ""
        final = [message for message in messages if message.get("phase") != "commentary"]
        return "\n".join(text_of(message.get("content"), "output_text") for message in final)

    def failed(self, event: Json) -> bool:
        return is_error(event) or is_error(as_object(event.get("response")))

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
        counts = as_object(event.get("usage") or as_object(event.get("response")).get("usage"))
        if not (prompt := as_count(counts.get("input_tokens"))):
            return earlier
        details = as_object(counts.get("input_tokens_details"))
        read, written = as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))
        return Usage(prompt, as_count(counts.get("output_tokens")), read, written)


def whole_reply(stream: bytes) -> bytes:
    """Returns the reply that a stream adds up to, or its error. A body with neither is returned as it is."""
    events, items = Events(SSE), []
    for event in map(event_in, events.payloads(stream) + events.payloads(b"")):
        if event.get("type") == "response.output_item.done":
            items.append(event.get("item"))
        elif event.get("type") in _LAST_EVENTS:
            reply = as_object(event.get("response"))
            # ChatGPT's backend leaves `output` empty in the last event.
            return encode({**reply, "output": reply.get("output") or items})
        elif event.get("type") == "error":
            return encode(event)
    return stream


def _recognises(body: Json) -> bool:
    items = as_objects(body["input"])
    if any(kind_of(item) and "role" not in item for item in items):
        return True
    return any(kind_of(part) in _OWN_PARTS for item in items for part in as_objects(item.get("content")))


RESPONSES = Dialect(
    name="responses",
    vendor="openai",
    path="/responses",
    stateless_routes=("POST /responses/(?:input_tokens|compact)",),
    recognises=_recognises,
    reading=ResponsesReading(),
    writing=ResponsesWriting(),
    replies=ResponsesReplies(),
    stream=SSE,
    custody=Custody(
        server_fields=("previous_response_id", "conversation"),
        compaction_item="compaction_trigger",
        compaction_header=(b"x-codex-turn-metadata", "request_kind", "compaction"),
    ),
)
