"""Seeded chats and agent runs in all three APIs. The prose is Python's own manual, and the tool output its library."""

import json
import random
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Literal

from trimproxy.counting.counters import counter_for

Json = dict[str, Any]
Kind = Literal["chat", "agent"]

MODEL = "gpt-4o"
TOOLS = ("read_file", "search", "run_tests", "edit_file")
SCHEMA = {"type": "object", "properties": {"target": {"type": "string"}}, "required": ["target"]}


@cache
def _prose() -> str:
    return " ".join(" ".join(topics.values()).split())


@cache
def _code() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


class Author:
    """Marks each text with its seed and a number, so that no cache has seen it before."""

    def __init__(self, seed: str) -> None:
        self._dice, self._marks = random.Random(seed), (f"{seed}-{number}" for number in count())

    def text(self, shortest: int, longest: int, source: Callable[[], str] = _prose) -> str:
        size = self._dice.randint(shortest, longest)
        start = self._dice.randrange(len(source()) - size)
        return f"{next(self._marks)} {source()[start : start + size]}"

    def steps(self, kind: Kind) -> Iterator[list[Json]]:
        """What each request adds to the one before, as Chat Completions messages."""
        instructions = self.text(100, 200) if kind == "chat" else self.text(5000, 7000)
        yield [{"role": "system", "content": instructions}, {"role": "user", "content": self.text(60, 240)}]
        while True:
            yield self._turn() if kind == "chat" else self._tool_round()

    def _turn(self) -> list[Json]:
        return [{"role": "assistant", "content": self.text(60, 400)}, {"role": "user", "content": self.text(30, 200)}]

    def _tool_round(self) -> list[Json]:
        function = {"name": self._dice.choice(TOOLS), "arguments": json.dumps({"target": self.text(20, 200, _code)})}
        call = {"id": f"call_{self._dice.getrandbits(64):x}", "type": "function", "function": function}
        output = self.text(100, self._dice.choice((400, 2000, 8000)), _code)
        return [
            {"role": "assistant", "content": self.text(40, 300), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": output},
        ]


def _as_messages(message: Json) -> list[Json]:
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return [{"role": "user", "content": [result]}]
    blocks = [{"type": "text", "text": message["content"]}]
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"].values()
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": json.loads(arguments)})
    return [{"role": message["role"], "content": blocks}]


def _as_responses(message: Json) -> list[Json]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    calls = [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in message.get("tool_calls", ())]
    return [{"role": message["role"], "content": message["content"]}, *calls]


def _as_ollama(message: Json) -> list[Json]:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [{"function": {**function, "arguments": json.loads(function["arguments"])}} for function in functions]
    return [{"role": message["role"], "content": message["content"], **({"tool_calls": calls} if calls else {})}]


def _opening(api: str, kind: Kind, system: Json) -> tuple[Json, list[Json]]:
    """The fields beside the list, and the list's first items."""
    schema_key = "input_schema" if api == "messages" else "parameters"
    tools: list[Json] = [{"name": name, "description": name.replace("_", " "), schema_key: SCHEMA} for name in TOOLS]
    fields, items = {
        "chat": ({"tools": [{"type": "function", "function": tool} for tool in tools]}, [system]),
        "messages": ({"tools": tools, "system": system["content"], "max_tokens": 1024}, []),
        "responses": ({"tools": [{"type": "function", **t} for t in tools], "instructions": system["content"]}, []),
    }["chat" if api == "ollama" else api]
    return {name: value for name, value in fields.items() if name != "tools" or kind == "agent"}, items


def requests(seed: str, kind: Kind, tokens: int, number: int = 1, api: str = "chat", **fields: Any) -> list[bytes]:
    """`number` successive requests of one conversation, of which the first has about `tokens` tokens."""
    convert = {
        "chat": lambda message: [message],
        "messages": _as_messages,
        "responses": _as_responses,
        "ollama": _as_ollama,
    }[api]
    tokens_in, steps = counter_for(MODEL, None, "chat").text, Author(seed).steps(kind)
    system, *step = next(steps)
    own_fields, first_items = _opening(api, kind, system)
    envelope = {"model": MODEL, **own_fields, **fields, "input" if api == "responses" else "messages": []}
    start, items = json.dumps(envelope).removesuffix("]}"), list(map(json.dumps, first_items))
    bodies: list[bytes] = []
    total = tokens_in(system["content"])
    while len(bodies) < number:
        for message in step:
            items += map(json.dumps, convert(message))
            total += 4 + tokens_in(message["content"]) + 40 * ("tool_calls" in message)
        if total >= tokens:
            bodies.append(f"{start}{', '.join(items)}]}}".encode())
        step = next(steps)
    return bodies
