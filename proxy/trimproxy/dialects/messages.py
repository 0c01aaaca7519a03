"""Anthropic's Messages API."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import astuple

from trimproxy.content import Feature, Format, Ids, Message, Preamble, Tool, ToolCall, Trait, Usage
from trimproxy.dialects import attachments, plain, raw
from trimproxy.dialects.answers import THINKING_SLACK, Replies, SummedUsage, hour_write, text_of
from trimproxy.dialects.clipping import Clips, clipped_arguments, clipped_content, clipped_string
from trimproxy.dialects.custody import Custody
from trimproxy.dialects.decoding import Draft, Reading, role_of
from trimproxy.dialects.dialect import Amendment, Dialect, Quirks, Writing
from trimproxy.dialects.editing import content_of, type_of, with_each, without_parts
from trimproxy.dialects.media import DOCUMENT_NUMBER, SEARCH_RESULT_NUMBER, without_citations
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Names, Request
from trimproxy.dialects.steps import each_starts_a_step, join_dependents, join_neighbours
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import (
    MAX_COUNT,
    Json,
    as_count,
    as_list,
    as_object,
    as_objects,
    as_string,
    as_text,
    encode,
    kind_of,
    parse,
    shown,
    value_at,
)

_CHOICES: dict[str, Literal["none", "required", "named"]] = {"none": "none", "any": "required", "tool": "named"}
_CLIENT_RUN_TOOLS = ("bash", "text_editor", "computer", "memory")
_DEEPEST = 8  # Blocks within blocks are followed to this depth. The API allows three levels.

BINDING_BETA = (b"anthropic-beta", b"thinking-binding-controls-2026-08-01")
BINDING_ERROR = b"bound to a different conversation"
DROP_BLOCK = b'{"prefix_mismatch_behavior":"drop_block"}'
FIRST_BINDING = {"fable": (5, 1), "mythos": (5, 1)}
OTHERS_FIRST_BINDING = (5, 5)
_MODEL = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_WITHOUT_BINDING = ("disabled", "between_tools")  # These settings of `thinking` refuse `block_binding`.
_CITABLE = re.compile(rb'"type"\s*:\s*"(?:document|search_result)"')
_THINKING = re.compile(rb'"type"\s*:\s*"(?:redacted_)?thinking"')

UNFINISHED = ("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn")
CHAT_ANSWER_TOKENS = 4096  # This API requires a cap on every answer.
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

_OWN_FIELDS = ("system", "stop_sequences", "anthropic_version")
_OWN_BLOCKS = ("tool_use", "tool_result", "image", "document", "server_tool_use", "redacted_thinking", "search_result")
# Gateways take these in Chat Completions too, and pass them on.
_USUAL_FIELDS = ("output_config", "output_format", "context_management", "mcp_servers", "container")


class MessagesReading(Reading):
    PREAMBLE_FIELDS = ("tools", "tool_choice", "thinking", "output_config", "output_format", "mcp_servers")
    plain = plain.MESSAGES

    def message(self, item: Json) -> Message:
        role, content = item.get("role"), item.get("content")
        draft = Draft()
        draft.texts = _read_blocks(content, draft, 0)
        draft.unknown_fields(item, ("role", "content", "clear_at"))
        draft.continues = role == "assistant" and _finishes_earlier_call(as_objects(as_list(content)))
        return draft.message(role_of(item))

    def trait(self, item: Json) -> Trait:
        if item.get("clear_at") == "next_user_message":
            return Trait.EXPIRES
        blocks = as_objects(item.get("content"))
        if not any(
            "caller" in block or "status" in block or block.get("type") == "server_tool_use" for block in blocks
        ):
            return Trait.NONE
        calls = [block for block in blocks if kind_of(block) == "tool_use"]
        if calls and all(map(_program_of, calls)):
            return Trait.CALLS_FOR_CODE
        return Trait.LINKS if self.ids(item).pending else Trait.NONE

    def ids(self, item: Json) -> Ids:
        blocks = as_objects(item.get("content"))

        def of(field: str, kind: str) -> list[str]:
            return [as_text(block.get(field)) for block in blocks if kind_of(block).endswith(kind)]

        ends = of("tool_use_id", "_tool_result")
        results = [block for block in blocks if kind_of(block) == "tool_result"]
        running = [as_text(block.get("tool_use_id")) for block in results if block.get("status") == "running"]
        return Ids(
            calls=of("id", "tool_use"),
            results=[as_text(block.get("tool_use_id")) for block in results],
            pending=[*running, *set(of("id", "server_tool_use")).difference(ends)],
            ends=ends,
            callers=list(filter(None, map(_program_of, blocks))),
        )

    def preamble(self, fields: Mapping[str, Any]) -> Preamble:
        tools, choice = as_objects(as_list(fields.get("tools"))), as_object(fields.get("tool_choice"))
        built_in = [kind for kind in map(kind_of, tools) if kind not in ("", "custom")]
        output = as_object(fields.get("output_config"))
        answer = as_object(output.get("format") or fields.get("output_format"))
        features: dict[Feature, bool] = {
            "thinking": kind_of(fields.get("thinking")) == "enabled",
            "adaptive_thinking": kind_of(fields.get("thinking")) == "adaptive",
            "task_budget": bool(output.get("task_budget")),
        }
        return Preamble(
            functions=[_function(tool) for tool in tools if kind_of(tool) in ("", "custom")],
            built_in=built_in,
            choice=_CHOICES.get(kind_of(choice), "auto"),
            chosen=as_text(choice.get("name")),
            format=Format(as_object(answer.get("schema"))) if answer else None,
            features=[feature for feature, used in features.items() if used],
            other=[as_text(tool["input_examples"]) for tool in tools if tool.get("input_examples")],
            open_ended=bool(fields.get("mcp_servers"))
            or not all(kind.startswith(_CLIENT_RUN_TOOLS) for kind in built_in),
        )


def _read_blocks(content: Any, draft: Draft, depth: int) -> list[str]:
    """Returns the words of its text blocks, and adds all else to the draft."""
    words = []
    for block in as_list(content):
        kind = kind_of(block)
        if isinstance(block, str):
            words.append(block)
        elif kind == "text":
            words.append(as_text(block.get("text")))
            draft.unknown_fields(block, ("text", "citations"))  # Cited text is not billed when it is sent back.
        elif kind and depth < _DEEPEST:
            draft.unknown_fields(block, _read_block(block, kind, draft, depth))
        else:
            draft.unknown(block)
    return [text for text in words if text]


def _read_block(block: Json, kind: str, draft: Draft, depth: int) -> tuple[str, ...]:
    """Adds a block to the draft, and returns the names of the fields that it has read."""
    if kind.endswith("tool_use"):
        draft.calls.append(ToolCall(as_text(block.get("name")), shown(block.get("input"), spaced=True)))
        return "name", "input", "caller"
    if kind == "tool_result" and not depth:
        draft.results.append("\n".join(_read_blocks(block.get("content"), draft, depth + 1)))
        return "content", "is_error"
    if kind in ("thinking", "redacted_thinking"):
        draft.think(block.get("thinking"))
        draft.sealed += len(as_text(block.get("signature") or block.get("data")))
        return "thinking", "signature", "data"
    if kind == "image":
        draft.media.append(attachments.image(as_object(block.get("source")).get("data")))
        return ("source",)
    if kind == "document":
        source = as_object(block.get("source"))
        if kind_of(source) in ("text", "content"):
            draft.other += _read_blocks(source.get("data") or source.get("content"), draft, depth + 1)
        else:
            draft.media.append(attachments.file(source.get("data")))
        return "source", "citations"
    if kind == "tool_reference":
        draft.loads.append(as_text(block.get("tool_name")))
        return ("tool_name",)
    if kind == "compaction" and block.get("content") is not None:
        draft.resets = True
    for field in ("content", "tool_references"):
        draft.other += _read_blocks(block.get(field), draft, depth + 1)
    return "content", "tool_references"


def _finishes_earlier_call(blocks: list[Json]) -> bool:
    """Says whether a server tool's result is here without its use."""
    uses = {as_text(block.get("id")) for block in blocks if kind_of(block).endswith("tool_use")}
    results = (block for block in blocks if kind_of(block).endswith("_tool_result"))
    return any(as_text(result.get("tool_use_id")) not in uses for result in results)


def _program_of(call: Json) -> str:
    return as_text(value_at(call, "caller", "tool_id"))


def _function(tool: Json) -> Tool:
    name, description = as_text(tool.get("name")), as_text(tool.get("description"))
    return Tool(name, description, as_object(tool.get("input_schema")), tool.get("defer_loading") is True)


class MessagesWriting(Writing):
    """What Anthropic Messages allows a trim to do.

    Newer models bind each thinking block to all that comes before it, and refuse a request in which that has changed.
    So thinking that was written under an earlier cut is removed, from the front, and `drop_block` covers the open tool
    round, which has to keep its own. The API caches a prompt without the blocks that it dropped, so removing that
    round's thinking from the next request costs no second cache write.
    """

    names = Names(instructions="system", error_flag="is_error", mark="cache_control")
    removes_void_reasoning = True
    ordering = Ordering(system_follows_user=True)

    def join_steps(self, kinds: str) -> str:
        """The API reads neighbouring assistant messages as one, and a server tool's result needs its use."""
        return each_starts_a_step(join_dependents(join_neighbours(kinds)))

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        types = set(map(type_of, raw.elements(content_of(item))))
        if b'"tool_result"' in types:
            return with_each(item, "content", lambda block: _shortened_block(block, b'"tool_result"', clips))
        if b'"tool_use"' in types:  # A round of calls may still be open, and then has to keep its thinking.
            item = with_each(item, "content", lambda block: _shortened_block(block, b'"tool_use"', clips))
            return with_each(item, "content", lambda block: clipped_string(block, "text", clips.text))
        return clipped_content(without_thinking(item), "content", clips.text)

    def binds_reasoning(self, request: Request) -> bool:
        return binds_thinking(request.model)

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        return bool(quirks.needs_amendment or binds_thinking(request.model)) and _thinks(request)

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        request = outgoing.request
        _remove_broken_citations(outgoing)
        if not (is_asked_for or binds_thinking(request.model)):
            return Amendment()
        setting = as_object(request.field("thinking"))
        may_drop_blocks = setting.get("type") not in _WITHOUT_BINDING
        if thoughts := [at for at, item in outgoing.steps() if _THINKING.search(item)]:
            stale = min(first_fresh(), outgoing.history.open_step()) if may_drop_blocks else first_fresh()
            for at in thoughts:
                if at < stale:
                    outgoing.edit(at, without_thinking)
        if is_asked_for is False or not may_drop_blocks or not (setting or thoughts):
            return Amendment()
        if setting.get("block_binding"):
            return Amendment(flags=[BINDING_BETA])
        thinking = request.raw_field("thinking") if setting else b'{"type":"adaptive"}'
        return Amendment({"thinking": raw.with_members(thinking, {"block_binding": DROP_BLOCK})}, [BINDING_BETA])

    def asks_for_amendment(self, error: bytes) -> bool | None:
        if BINDING_ERROR in error:
            return True
        return False if b"block_binding" in error or BINDING_BETA[1] in error else None


def binds_thinking(model: str) -> bool:
    named = _MODEL.search(model.lower())
    if not named:
        return False
    return (int(named[2]), int(named[3] or 0)) >= FIRST_BINDING.get(named[1], OTHERS_FIRST_BINDING)


def _shortened_block(block: bytes, kind: bytes, clips: Clips) -> bytes:
    if type_of(block) != kind:
        return block
    return clipped_arguments(clipped_content(block, "content", clips.result), "input", clips)


def without_thinking(item: bytes) -> bytes:
    return without_parts(item, b'"thinking"', b'"redacted_thinking"')


def _remove_broken_citations(outgoing: Outgoing) -> None:
    """A citation names its source by number and by offset, so none can be trusted once a source has gone or changed."""
    request, cut = outgoing.request, outgoing.cut
    if not (citing := [at for at, item in outgoing.steps() if b'_index"' in item]):
        return
    changed = [at for at in range(outgoing.history.head, cut.start) if not cut.holds(at)] + list(cut.shortened)
    if any(_CITABLE.search(request.raw_item(at)) for at in changed):
        for at in citing:
            outgoing.edit(at, lambda item: without_citations(item, (DOCUMENT_NUMBER, SEARCH_RESULT_NUMBER)))


def _thinks(request: Request) -> bool:
    if setting := as_object(request.field("thinking")):
        return setting.get("type") != "disabled"
    return bool(_THINKING.search(request.body))


class MessagesReplies(Replies):
    ANSWER_FIELD = "content"
    TEXT_KEYS = DELTA_KEYS = ("text", "thinking", "partial_json")

    def error(self, status: int, message: str, code: str | None) -> bytes:
        kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return encode(
            {"type": "error", "error": {"type": kind, "message": message, **({"code": code} if code else {})}}
        )

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        cap = max_tokens + THINKING_SLACK if reasoning else max_tokens
        return {
            "model": model,
            "system": instructions,
            "messages": [{"role": "user", "content": text}],
            "max_tokens": cap,
        }

    def chat_fields(self, system: str | None, messages: Sequence[Json]) -> Json:
        head = {"system": system} if system else {}
        return {**head, "messages": messages, "max_tokens": CHAT_ANSWER_TOKENS}

    def text_delta(self, event: Json) -> str:
        return as_string(value_at(event, "delta", "text"))

    def is_opening(self, data: bytes) -> bool:
        event = as_object(parse(data))
        return event.get("type") in ("message_start", "ping") and not value_at(event, "message", "content")

    def finished_text(self, reply: Json) -> str:
        return "" if reply.get("stop_reason") in UNFINISHED else text_of(reply.get("content"))

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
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
    if not fresh + read + written:  # Servers that imitate this API send zeros for the counts that they do not repeat.
        return earlier and Usage(known.input, output, known.cache_read, known.cache_write, known.hour_write)
    for_an_hour = hour_write(counts.get("cache_creation")) or known.hour_write
    return Usage(fresh + read + written, output, read, written, for_an_hour)


def _recognises(body: Json) -> bool:
    if any(name in body for name in _OWN_FIELDS):
        return True
    if any("input_schema" in tool for tool in as_objects(body.get("tools"))):
        return True
    blocks = (block for message in as_objects(body["messages"]) for block in as_objects(message.get("content")))
    return any(kind_of(block) in _OWN_BLOCKS or "signature" in block for block in blocks)


def _resembles(body: Json) -> bool:
    """A gateway's name for a model, such as anthropic/claude-sonnet-5-5, is no sign of this API."""
    if as_text(body.get("model")).lower().startswith("claude") or any(name in body for name in _USUAL_FIELDS):
        return True
    return any("name" in tool and kind_of(tool) != "function" for tool in as_objects(body.get("tools")))


MESSAGES = Dialect(
    name="messages",
    vendor="anthropic",
    path="/messages",
    hosts=("api.anthropic.com",),
    stateless_routes=("POST /messages/count_tokens",),
    model_path_endings=("/count_tokens",),
    pages_model_list=True,
    key_header=(b"x-api-key", b"%b"),
    required_headers=[(b"anthropic-version", b"2023-06-01")],
    recognises=_recognises,
    resembles=_resembles,
    reading=MessagesReading(),
    writing=MessagesWriting(),
    replies=MessagesReplies(),
    stream=SSE,
    custody=Custody(server_fields=("thread",), compaction_field="compaction"),
)
