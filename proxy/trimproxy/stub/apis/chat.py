"""Chat Completions as OpenAI serves it: its rules, its wordings and its shapes."""

from collections import Counter

from trimproxy.dialects.answers import openai_error
from trimproxy.dialects.chat import ChatWriting
from trimproxy.json_values import Json, as_object, as_objects, as_string
from trimproxy.refusal import Refusal
from trimproxy.stub.serving import (
    CREATED,
    Completion,
    ReplyOptions,
    data_event,
    deltas,
    forced_tool,
    output_cap,
    required_objects,
)

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
CAPS = ChatWriting.names.output_caps


def check(body: Json) -> None:
    waiting: Counter[str] = Counter()
    for at, message in enumerate(required_objects(body, "messages")):
        role = message.get("role")
        if role not in ROLES:
            raise Refusal(400, f"Invalid value for 'messages[{at}].role'. Supported values are: {', '.join(ROLES)}.")
        if message.get("tool_calls") == []:
            raise Refusal(400, f"Invalid 'messages[{at}].tool_calls': empty array.", "empty_array")
        if message.get("content") is None and role not in ("assistant", "function"):
            raise Refusal(400, f"Invalid value for 'messages[{at}].content': expected a string, got null.")
        if role != "tool":
            _require_answered(waiting)
            waiting = Counter(as_string(call.get("id")) for call in as_objects(message.get("tool_calls")))
        elif waiting[call_id := as_string(message.get("tool_call_id"))]:
            waiting[call_id] -= 1
        else:
            raise Refusal(
                400,
                "Invalid parameter: messages with role 'tool' must be a response to a preceding message "
                f"with 'tool_calls' (messages[{at}]).",
            )
    _require_answered(waiting)


def _require_answered(waiting: Counter[str]) -> None:
    if waiting.total():
        raise Refusal(
            400,
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(+waiting)}",
        )


def reply_options(body: Json) -> ReplyOptions:
    choice, forced = body.get("tool_choice"), None
    name = as_object(as_object(choice).get("function")).get("name")
    if name or choice == "required":
        functions = (as_object(tool.get("function")) for tool in as_objects(body.get("tools")))
        forced = forced_tool(functions, "parameters", name)
    return ReplyOptions(body.get("stream") is True, output_cap(body, *CAPS), forced)


def overflow(body: Json, prompt: int, window: int) -> bytes | None:
    cap = output_cap(body, *CAPS) or 0
    if prompt + cap <= window:
        return None
    if cap:
        cause = f"you requested {prompt + cap} tokens ({prompt} in the messages, {cap} in the completion)"
    else:
        cause = f"your messages resulted in {prompt} tokens"
    message = (
        f"This model's maximum context length is {window} tokens. However, {cause}. "
        f"Please reduce the length of the messages{' or completion' if cap else ''}."
    )
    return openai_error(400, message, "context_length_exceeded", "messages")


def whole(completion: Completion) -> Json:
    message: Json = {"role": "assistant", "content": completion.text or None, "refusal": None}
    if completion.calls:
        message["tool_calls"] = [_call(id, call.name, call.arguments) for id, call in completion.calls.items()]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(completion)}
    return {**_head(completion, "chat.completion"), "choices": [choice], "usage": _usage(completion)}


def events(completion: Completion, body: Json) -> list[bytes]:
    with_usage = as_object(body.get("stream_options")).get("include_usage")
    head = _head(completion, "chat.completion.chunk") | ({"usage": None} if with_usage else {})

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]}

    chunks = [chunk({"role": "assistant", "content": "" if completion.text else None, "refusal": None})]
    chunks += [chunk({"content": piece}) for piece in deltas(completion.text)]
    for index, (id, call) in enumerate(completion.calls.items()):
        parts = [_call(id, call.name, ""), *({"function": {"arguments": piece}} for piece in deltas(call.arguments))]
        chunks += [chunk({"tool_calls": [{"index": index, **part}]}) for part in parts]
    chunks.append(chunk({}, _finish_reason(completion)))
    if with_usage:
        chunks.append({**head, "choices": [], "usage": _usage(completion)})
    return [*map(data_event, chunks), b"data: [DONE]\n\n"]


def _head(completion: Completion, kind: str) -> Json:
    return {"id": f"chatcmpl-{completion.id}", "object": kind, "created": CREATED, "model": completion.model}


def _call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish_reason(completion: Completion) -> str:
    return "length" if completion.cut_off else "tool_calls" if completion.calls else "stop"


def _usage(completion: Completion) -> Json:
    usage = completion.usage
    written = {"cache_write_tokens": usage.cache_write} if usage.cache_write else {}
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, **written},
    }
