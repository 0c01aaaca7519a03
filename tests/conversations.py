"""Conversations free of any API, and how each API writes them."""

import json
from typing import NamedTuple

APIS = ("chat", "messages", "responses")


class Said(NamedTuple):
    role: str  # user, assistant or system
    text: str


class Round(NamedTuple):
    results: tuple[str, ...]
    text: str = ""
    thought: str = ""
    remark: str = ""  # what the user says straight after the results
    arguments: dict | None = None


class Wait(NamedTuple):
    """A call whose result comes steps later, or that result. Chat Completions has neither."""

    id: str
    is_done: bool = False


def request(api, events, instructions=None, **fields):
    items = [item for number, event in enumerate(events) for item in _WRITERS[api](event, number)]
    if api in ("chat", "ollama"):
        lead = [{"role": "system", "content": instructions}] if instructions else []
        return {"model": "m", "messages": lead + items, **fields}
    if api == "messages":
        lead = {"system": instructions} if instructions else {}
        return {"model": "m", "max_tokens": 64, **lead, "messages": items, **fields}
    return {"model": "m", **({"instructions": instructions} if instructions else {}), "input": items, **fields}


def _ids(event):
    return [f"call_{number}" for number in range(len(event.results))]  # as with some servers, they repeat


def _chat(event, number):
    if isinstance(event, Said):
        return [{"role": event.role, "content": event.text}]
    function = {"name": "look", "arguments": json.dumps(event.arguments or {"at": number})}
    step = {
        "role": "assistant",
        "content": event.text or None,
        "tool_calls": [{"id": id, "type": "function", "function": function} for id in _ids(event)],
        **({"reasoning_content": event.thought} if event.thought else {}),
    }
    results = [
        {"role": "tool", "tool_call_id": id, "content": text}
        for id, text in zip(_ids(event), event.results, strict=True)
    ]
    return [step, *results, *[{"role": "user", "content": event.remark}] * bool(event.remark)]


def _ollama(event, number):
    if isinstance(event, Said):
        return _chat(event, number)
    call = {"function": {"name": "look", "arguments": event.arguments or {"at": number}}}
    step = {
        "role": "assistant",
        "tool_calls": [call] * len(event.results),
        **({"content": event.text} if event.text else {}),
        **({"thinking": event.thought} if event.thought else {}),
    }
    results = [{"role": "tool", "tool_name": "look", "content": text} for text in event.results]
    return [step, *results, *[{"role": "user", "content": event.remark}] * bool(event.remark)]


def _messages(event, number):
    if isinstance(event, Wait):
        step = "Waiting." if event.is_done else [{"type": "tool_use", "id": event.id, "name": "build", "input": {}}]
        result = {"type": "tool_result", "tool_use_id": event.id, "status": "completed" if event.is_done else "running"}
        return [{"role": "assistant", "content": step}, {"role": "user", "content": [result]}]
    if isinstance(event, Said):
        return [{"role": event.role, "content": event.text}]
    step = [{"type": "thinking", "thinking": event.thought, "signature": f"sig{number}"}] * bool(event.thought)
    step += [{"type": "text", "text": event.text}] * bool(event.text)
    step += [
        {"type": "tool_use", "id": id, "name": "look", "input": event.arguments or {"at": number}} for id in _ids(event)
    ]
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text}] if number % 2 else text}
        for id, text in zip(_ids(event), event.results, strict=True)
    ]
    results += [{"type": "text", "text": event.remark}] * bool(event.remark)
    return [{"role": "assistant", "content": step}, {"role": "user", "content": results}]


def _responses(event, number):
    if isinstance(event, Wait) and event.is_done:
        return [{"type": "function_call_output", "call_id": event.id, "output": "Built."}]
    if isinstance(event, Wait):
        return [{"type": "function_call", "call_id": event.id, "name": "build", "arguments": "{}", "async": True}]
    if isinstance(event, Said):
        kind = "output_text" if event.role == "assistant" else "input_text"
        return [{"role": event.role, "content": [{"type": kind, "text": event.text}] if number % 2 else event.text}]
    summary = [{"type": "summary_text", "text": event.thought}]
    items = [{"type": "reasoning", "id": f"rs_{number}", "summary": summary}] * bool(event.thought)
    items += [{"role": "assistant", "content": event.text}] * bool(event.text)
    stored = {"id": f"fc_{number}"} if event.thought else {}
    arguments = json.dumps(event.arguments or {"at": number})
    items += [
        {"type": "function_call", **stored, "call_id": id, "name": "look", "arguments": arguments} for id in _ids(event)
    ]
    items += [
        {"type": "function_call_output", "call_id": id, "output": text}
        for id, text in zip(_ids(event), event.results, strict=True)
    ]
    return items + [{"role": "user", "content": event.remark}] * bool(event.remark)


_WRITERS = {"chat": _chat, "messages": _messages, "responses": _responses, "ollama": _ollama}
