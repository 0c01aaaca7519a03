"""One agent's conversation in each API, as the lists that its requests grew by."""

from tests.harness import assistant, user
from tests.ollama.samples import step as ollama_step

ROUNDS = 12


def _chat(number, result):
    call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": f'{{"page":{number}}}'}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


def _messages(number, result):
    call = {"type": "tool_use", "id": f"c{number}", "name": "read", "input": {"page": number}}
    return [assistant([call]), user([{"type": "tool_result", "tool_use_id": f"c{number}", "content": result}])]


def _responses(number, result):
    return [
        {"type": "reasoning", "id": f"rs_{number}", "summary": []},
        {"type": "function_call", "call_id": f"c{number}", "name": "read", "arguments": f'{{"page":{number}}}'},
        {"type": "function_call_output", "call_id": f"c{number}", "output": result},
    ]


def _ollama(number, result):
    return ollama_step("read", result, page=number)


def histories(api):
    """That of each request in turn. One result is too large for the tests' budgets."""
    step = {"chat": _chat, "messages": _messages, "responses": _responses, "ollama": _ollama}[api]
    grown = [[user("My name is Ife. Read the whole book.")]]
    for number in range(ROUNDS):
        added = step(number, f"Page {number}. " + "ink " * (400 if number == 7 else 20 + number))
        grown.append(
            grown[-1] + (added if number % 5 != 4 else [assistant("So far so good."), user(f"Go on, {number}.")])
        )
    return grown


def request(api, history):
    if api == "responses":
        return {"model": "m", "instructions": "Read with care.", "input": history}
    if api == "messages":
        return {"model": "m", "system": "Read with care.", "messages": history, "max_tokens": 99}
    own = {"stream": False, "think": False} if api == "ollama" else {}
    return {"model": "m", "messages": [{"role": "system", "content": "Read with care."}, *history], **own}
