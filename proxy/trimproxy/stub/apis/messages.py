"""Messages as Anthropic serves it: its rules, its wordings and its shapes."""

from itertools import groupby

from msgspec import Struct

from trimproxy.dialects.marks import MOST_MARKS
from trimproxy.dialects.messages import MESSAGES
from trimproxy.json_values import Json, as_count, as_object, as_objects, as_string, parse, value_at
from trimproxy.refusal import Refusal
from trimproxy.stub.serving import (
    Completion,
    ReplyOptions,
    deltas,
    forced_tool,
    named_event,
    output_cap,
    required_objects,
)


class _Run(Struct):
    """Consecutive messages of one role, which the API reads as one."""

    at: int
    role: object
    blocks: list[Json]

    def values(self, kind: str, key: str) -> list[str]:
        return [as_string(block.get(key)) for block in self.blocks if block.get("type") == kind]

    def refusal(self, message: str) -> Refusal:
        return Refusal(400, f"messages.{self.at}: {message}")


def check(body: Json) -> None:
    runs = []
    for role, group in groupby(enumerate(required_objects(body, "messages")), lambda pair: pair[1].get("role")):
        messages = list(group)
        runs.append(_Run(messages[0][0], role, [block for _, message in messages for block in _blocks(message)]))
    # A system message may come first if it holds only settings.
    if runs[0].role == "system" and not runs[0].blocks and len(runs) > 1:
        del runs[0]
    if runs[0].role != "user" and not runs[0].values("compaction", "type"):
        raise runs[0].refusal('the first message must use the "user" role')
    edge, running = _Run(0, None, []), set[str]()
    for before, run, after in zip([edge, *runs], runs, [*runs[1:], edge], strict=False):
        _check_place(before, run, after)
        _check_pairs(before, run, after, running)
        running.difference_update(run.values("tool_result", "tool_use_id"))
        running.update(as_string(block.get("tool_use_id")) for block in run.blocks if block.get("status") == "running")
    _check_references(body, runs)
    if as_object(body.get("thinking")).get("type") == "between_tools" and "block_binding" in body["thinking"]:
        raise Refusal(400, "thinking.between_tools.block_binding: Extra inputs are not permitted")
    marked = [body, *as_objects(body.get("system")), *as_objects(body.get("tools"))]
    marked += [block for run in runs for block in run.blocks]
    if (found := sum(bool(part.get("cache_control")) for part in marked)) > MOST_MARKS:
        raise Refusal(400, f"A maximum of {MOST_MARKS} blocks with cache_control may be provided. Found {found}.")


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content)


def _check_place(before: _Run, run: _Run, after: _Run) -> None:
    if run.role not in ("user", "assistant", "system"):
        raise run.refusal("role must be 'user', 'assistant' or 'system'")
    if run.role == "system" and (before.role != "user" or after.role not in ("assistant", None)):
        raise run.refusal("role 'system' must follow a 'user' message, and be last or precede an 'assistant' message")
    if not run.blocks and run.role != "system" and (run.role == "user" or after.role):
        raise run.refusal("all messages must have non-empty content except for the optional final assistant message")
    if "" in run.values("text", "text"):
        raise run.refusal("text content blocks must be non-empty")


def _check_references(body: Json, runs: list[_Run]) -> None:
    """A program, a document or a deferred tool must have appeared ahead of whatever names it."""
    unloaded = {as_string(tool.get("name")) for tool in as_objects(body.get("tools")) if tool.get("defer_loading")}
    programs, documents = set[str](), 0
    for run, block in [(one, block) for one in runs for block in one.blocks]:
        for part in _with_nested(block):
            documents += part.get("type") == "document"
            unloaded.discard(as_string(part.get("tool_name")))
        if block.get("type") == "server_tool_use":
            programs.add(as_string(block.get("id")))
        if (program := as_string(value_at(block, "caller", "tool_id"))) and program not in programs:
            raise run.refusal(f"source tool `{program}` not found for tool use block `{block.get('id')}`")
        if block.get("type") == "tool_use" and as_string(block.get("name")) in unloaded:
            raise run.refusal(f"the deferred tool `{block['name']}` is called before a `tool_reference` has loaded it")
        for citation in as_objects(block.get("citations")):
            if "document_index" in citation and as_count(citation["document_index"]) >= documents:
                raise run.refusal(f"invalid document index {citation['document_index']} in a citation")


def _with_nested(block: Json) -> list[Json]:
    """A tool's result may hold documents and references, and so may that of the server's own search for tools."""
    return [block, *as_objects(block.get("content")), *as_objects(value_at(block, "content", "tool_references"))]


def _check_pairs(before: _Run, run: _Run, after: _Run, running: set[str]) -> None:
    if strays := set(run.values("tool_result", "tool_use_id")).difference(before.values("tool_use", "id"), running):
        raise run.refusal(
            f"unexpected `tool_use_id` found in `tool_result` blocks: {', '.join(sorted(strays))}. "
            "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
        )
    calls = run.values("tool_use", "id")
    leading = _Run(after.at, after.role, after.blocks[: len(calls)])  # Results must come first in their message.
    if missing := set(calls).difference(leading.values("tool_result", "tool_use_id")):
        raise run.refusal(
            f"`tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(sorted(missing))}. "
            "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
        )


def reply_options(body: Json) -> ReplyOptions:
    if (cap := output_cap(body, "max_tokens")) is None:
        raise Refusal(400, "max_tokens: Field required")
    choice, forced = as_object(body.get("tool_choice")), None
    if choice.get("type") in ("any", "tool"):
        forced = forced_tool(as_objects(body.get("tools")), "input_schema", choice.get("name"))
    return ReplyOptions(body.get("stream") is True, cap, forced)


def overflow(body: Json, prompt: int, window: int) -> bytes | None:
    message = f"prompt is too long: {prompt} tokens > {window} maximum"
    return MESSAGES.replies.error(400, message, None) if prompt > window else None


def whole(completion: Completion) -> Json:
    content: list[Json] = [{"type": "text", "text": completion.text}] if completion.text else []
    for id, call in completion.calls.items():
        content.append({"type": "tool_use", "id": id, "name": call.name, "input": parse(call.arguments.encode())})
    usage = completion.usage
    return {
        "id": f"msg_{completion.id}",
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": content,
        "stop_reason": "max_tokens" if completion.cut_off else "tool_use" if completion.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "output_tokens": usage.output,
        },
    }


def events(completion: Completion, body: Json) -> list[bytes]:
    message = whole(completion)
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    stream: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            pieces = [{"type": "text_delta", "text": piece} for piece in deltas(block["text"])]
        else:
            empty, arguments = {**block, "input": {}}, completion.calls[block["id"]].arguments
            pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in deltas(arguments)]
        stream.append({"type": "content_block_start", "index": index, "content_block": empty})
        stream += [{"type": "content_block_delta", "index": index, "delta": piece} for piece in pieces]
        stream.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    stream += [{"type": "message_delta", "delta": stop, "usage": message["usage"]}, {"type": "message_stop"}]
    return [*map(named_event, stream)]
