"""Responses as OpenAI serves it: its rules, its wordings and its shapes."""

from collections.abc import Iterator

from trimproxy.dialects.answers import openai_error
from trimproxy.json_values import Json, as_object, as_objects, as_string, value_at
from trimproxy.refusal import Refusal
from trimproxy.stub.serving import (
    CREATED,
    Completion,
    ReplyOptions,
    deltas,
    forced_tool,
    named_event,
    output_cap,
    required_objects,
)

OVERFLOW = "Your input exceeds the context window of this model. Please adjust your input and try again."
OVERFLOW_CODE = "context_length_exceeded"


def check(body: Json) -> None:
    if isinstance(body.get("input"), str) or body.get("previous_response_id") or body.get("conversation"):
        return  # When the server holds the history, an output may come without its call.
    items = required_objects(body, "input")
    answered: dict[str, bool] = {}
    referring = any(item.get("type") == "item_reference" for item in items)  # A reference may stand for a call.
    for item, following in zip(items, [*items[1:], None], strict=True):
        kind, call_id = as_string(item.get("type")), as_string(item.get("call_id"))
        if kind == "local_shell_call_output":
            call_id = call_id or as_string(item.get("id"))
        if kind == "reasoning" and item.get("id") and not _is_models(following):
            raise Refusal(
                400, f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
            )
        if kind == "configuration_update" and following and following.get("type") == kind:
            raise Refusal(400, "Two items of type 'configuration_update' may not be adjacent.")
        if (program := as_string(value_at(item, "caller", "caller_id"))) and program not in answered and not referring:
            raise Refusal(400, f"No program found for the call with caller_id {program}.")
        if call_id and kind.endswith(("_call", "program")):
            answered[call_id] = kind == "program" or item.get("async") is True  # These need no output yet.
        elif call_id and kind.endswith("_output"):
            if call_id not in answered and not referring:
                raise Refusal(400, f"No tool call found for function call output with call_id {call_id}.")
            answered[call_id] = True
    for call_id, done in answered.items():
        if not done:
            raise Refusal(400, f"No tool output found for function call {call_id}.")


def _is_models(item: Json | None) -> bool:
    if item is None:
        return False
    return item.get("role") in (None, "assistant") and not as_string(item.get("type")).endswith("_output")


def reply_options(body: Json) -> ReplyOptions:
    choice, forced = body.get("tool_choice"), None
    if choice == "required" or as_object(choice).get("type") == "function":
        added = [item for item in as_objects(body.get("input")) if item.get("type") == "additional_tools"]
        tools = [tool for holder in (body, *added) for tool in as_objects(holder.get("tools"))]
        functions = (tool for tool in tools if tool.get("type") == "function")
        forced = forced_tool(functions, "parameters", as_object(choice).get("name"))
    return ReplyOptions(body.get("stream") is True, output_cap(body, "max_output_tokens"), forced)


def overflow(body: Json, prompt: int, window: int) -> bytes | list[bytes] | None:
    if prompt <= window:
        return None
    if body.get("stream") is not True:
        return openai_error(400, OVERFLOW, OVERFLOW_CODE, "input")
    opening = _opening("overflow", as_string(body.get("model")))
    error = {"code": OVERFLOW_CODE, "message": OVERFLOW}
    return _stream(
        opening,
        {"type": "error", "error": {"type": "invalid_request_error", **error, "param": "input"}},
        {"type": "response.failed", "response": {**opening, "status": "failed", "error": error}},
    )


def whole(completion: Completion) -> Json:
    status = "incomplete" if completion.cut_off else "completed"
    output: list[Json] = []
    if completion.text:
        part = {"type": "output_text", "text": completion.text, "annotations": [], "logprobs": []}
        message = {"id": f"msg_{completion.id}", "type": "message", "status": status, "role": "assistant"}
        output.append({**message, "content": [part]})
    for index, (id, call) in enumerate(completion.calls.items()):
        item = {"id": f"fc_{completion.id}{index}", "type": "function_call", "status": status}
        output.append({**item, "call_id": id, "name": call.name, "arguments": call.arguments})
    usage = completion.usage
    return _opening(completion.id, completion.model) | {
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if completion.cut_off else None,
        "output": output,
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }


def events(completion: Completion, body: Json) -> list[bytes]:
    response = whole(completion)
    middle = [
        {**event, "output_index": index}
        for index, item in enumerate(response["output"])
        for event in _item_events(item)
    ]
    last = {"type": f"response.{response['status']}", "response": response}
    return _stream(_opening(completion.id, completion.model), *middle, last)


def _item_events(item: Json) -> Iterator[Json]:
    empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
    yield {"type": "response.output_item.added", "item": {**item, "status": "in_progress", **empty}}
    place: Json = {"item_id": item["id"]}
    if item["type"] == "message":
        part, place["content_index"] = item["content"][0], 0
        yield {"type": "response.content_part.added", **place, "part": {**part, "text": ""}}
        for piece in deltas(part["text"]):
            yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
        yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", **place, "part": part}
    else:
        for piece in deltas(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", **place, "delta": piece}
        call = {"name": item["name"], "arguments": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", **place, **call}
    yield {"type": "response.output_item.done", "item": item}


def _opening(id: str, model: str) -> Json:
    return {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": CREATED,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": model,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _stream(opening: Json, *rest: Json) -> list[bytes]:
    start = [{"type": kind, "response": opening} for kind in ("response.created", "response.in_progress")]
    return [named_event({**event, "sequence_number": number}) for number, event in enumerate([*start, *rest])]
