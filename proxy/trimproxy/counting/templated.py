"""Counts for local models: the model's own tokenizer over what its chat template renders.

A template renders whole conversations, but costs are kept for each message. So a message is rendered amid a few
stand-ins, in an order that strict templates accept, and costs what it adds to them.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from trimproxy.content import Cost, Message, Overhead, Preamble, Tool, ToolCall
from trimproxy.counting.encodings import Encoding
from trimproxy.counting.framing import Framing
from trimproxy.json_values import parse, shown

Turn = Mapping[str, Any]  # This is a message in the form that templates take.

PROBE = "QzzQ"  # No template has this in its own text, so finding it in a prompt shows that a message got through.
_TODAY = datetime(2025, 12, 28)  # Templates print the date, and a count must not depend on the clock.
_TRAINING_MARK = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


class Unrenderable(Exception):
    """The template is broken, or refuses these messages."""


class ChatTemplate:
    """A model's chat template. It is code from a download, so it runs in Jinja's sandbox."""

    def __init__(self, source: str, source_with_tools: str, special_tokens: Mapping[str, str]) -> None:
        """Gives templates the same filters and functions as the `transformers` library does."""
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(special_tokens, raise_exception=_refuse, strftime_now=_TODAY.strftime)
        try:
            self._plain, self._with_tools = (sandbox.from_string(_unmarked(s)) for s in (source, source_with_tools))
        except (TemplateError, RecursionError) as error:
            raise Unrenderable(error) from error
        self._wants_parts = False
        with suppress(Unrenderable):
            if self._shows_user():
                return
        self._wants_parts = True  # The templates of some vision models take content only as a list of parts.
        if not self._shows_user():
            raise Unrenderable("it leaves out what the user says")

    def render(self, turns: Sequence[Turn], tools: Sequence[Mapping[str, Any]] = ()) -> str:
        """Writes the prompt, up to where the model's answer starts."""
        template = self._with_tools if tools else self._plain
        if self._wants_parts:
            turns = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        try:
            return template.render(messages=list(turns), tools=list(tools) or None, add_generation_prompt=True)
        except Exception as error:  # A template can raise whatever Python can.
            raise Unrenderable(error) from error

    def _shows_user(self) -> bool:
        return PROBE in self.render([{"role": "user", "content": PROBE}])


def _unmarked(source: str) -> str:
    """Disables `{% generation %}` blocks, which only mark what a model is trained on."""
    return _TRAINING_MARK.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Stands in for Jinja's own filter, which escapes for HTML."""
    layout = {name: options[name] for name in ("indent", "separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


_WORD = "x"  # Each stand-in message says this.
_MARK = f'{PROBE}"<\n{PROBE}'  # This comes out unchanged only if the template copies text without escaping it.
_NEIGHBOURS = 32  # This many characters on either side of a text may affect how it is tokenised.
_INLINE_REASONING = "</think>"  # Templates drop whatever comes before this tag in an answer.


def _say(role: str, text: str = _WORD, **fields: Any) -> Turn:
    return {"role": role, "content": text, **fields}


def _step(calls: Sequence[ToolCall], text: str = "", result: str = _WORD, **fields: Any) -> list[Turn]:
    """Makes an assistant message with these calls, and a result for each."""
    ids = [f"{at:09}" for at in range(len(calls))]  # Mistral's templates want ids of nine characters.
    sent = [
        {"id": id, "type": "function", "function": {"name": call.name, "arguments": _parsed(call.arguments)}}
        for id, call in zip(ids, calls, strict=True)
    ]
    results = [_say("tool", result, tool_call_id=id, name=call.name) for id, call in zip(ids, calls, strict=True)]
    return [_say("assistant", text, tool_calls=sent, **fields), *results]


def _parsed(arguments: str) -> Any:
    value = parse(arguments.encode(errors="replace"))
    return arguments if value is None else value  # A model does not always write JSON.


_SYSTEM, _USER, _ANSWER = _say("system"), _say("user"), _say("assistant")
_CALLS = [ToolCall(_WORD, "{}")]
_SCENES: dict[str, Callable[[str], list[Turn]]] = {
    "system": lambda text: [_say("system", text), _USER],
    "user": lambda text: [_say("user", text)],
    "assistant": lambda text: [_USER, _say("assistant", text), _USER],
    "tool": lambda text: [_USER, *_step(_CALLS, result=text)],
}


class _Slot(NamedTuple):
    """The place in a prompt where one role's text goes. The text costs `fixed` plus the tokens of `fill(text)`."""

    fill: Callable[[str], str]
    fixed: int


class TemplatedCounter:
    margin = 1.0
    correctable = True

    def __init__(self, template: ChatTemplate, encoding: Encoding, allowances: Framing) -> None:
        """Measures what the template puts around each role. Raises Unrenderable if it cannot render a plain chat."""
        self._template, self._encoding, self._allowances = template, encoding, allowances
        self._bare = self._size([_USER])
        exchange = self._size([_USER, _ANSWER, _USER]) - self._bare
        # Where a role cannot be repeated, any split of the cost adds up to the same.
        user = self._added([_USER], [_USER, _USER]) or exchange // 2
        system = self._added([_SYSTEM, _USER], [_SYSTEM, _SYSTEM, _USER]) or user
        self._stand_ins = {"system": system, "user": user, "assistant": exchange - user, "tool": self.text(_WORD)}
        self._rendered = {role: self._rendered_slot(role) for role in _SCENES}
        self._slots = {role: self._copied_slot(role) or self._rendered[role] for role in _SCENES}

        thinking = [_USER, *_step(_CALLS, reasoning_content=_WORD, reasoning=_WORD, thinking=_WORD)]
        plain, later = [_USER, *_step(_CALLS)], [_ANSWER, _USER]
        self._thought = self._added(plain, thinking)
        self._keeps_reasoning = bool(self._added(plain + later, thinking + later))
        # Some templates close a round of calls only when a later message follows, which takes this many tokens.
        self._closing = max(0, self._added(plain, plain + later) - exchange)

    def text(self, text: str) -> int:
        return self._encoding([text])[0]

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        """Counts the tools and the prompt's frame. An answer's schema is free: local servers make a grammar of it."""
        tools = [_definition(tool) for tool in preamble.functions]
        opening = [_SYSTEM, _USER] if instructed else [_USER]
        try:
            tokens = self._size(opening, tools) - sum(self._stand_ins[turn["role"]] for turn in opening)
        except Unrenderable:
            tokens = self._bare - self._stand_ins["user"] + (self.text(shown(tools, spaced=True)) if tools else 0)
        return Overhead(tokens, open_ended=preamble.open_ended, keeps_reasoning=preamble.keeps_reasoning)

    def messages(self, messages: Sequence[Message]) -> list[Cost]:
        """Counts each message. All their texts are gathered first, so that the tokenizer is called only once."""
        pieces = [self._pieces(message) for message in messages]
        sizes = iter(self._encoding([text for of_message in pieces for text, _ in of_message]))
        costs = []
        for message, of_message in zip(messages, pieces, strict=True):
            tokens = max(1, sum([next(sizes) + fixed for _, fixed in of_message]))
            if message.media or message.opaque:
                tokens += self._allowances.allowance(message)
            thought = self._reasoning(message) if self._thought and (message.reasoning or message.sealed) else 0
            costs.append(Cost(tokens + thought, thought, 0 if self._keeps_reasoning else thought))
        return costs

    def _pieces(self, message: Message) -> list[tuple[str, int]]:
        """Returns the texts to tokenise, each with the tokens to add to it."""
        words = "\n".join(message.texts)
        pieces = [self._placed("tool", result) for result in message.results]
        if message.calls:
            pieces.append(self._called(message.calls, words))
        elif words or not (message.results or message.reasoning or message.sealed):
            pieces.append(self._placed(message.role, words))
        if message.other:
            pieces.append(("\n".join(message.other), 0))
        return pieces

    def _placed(self, role: str, text: str) -> tuple[str, int]:
        slot = (self._rendered if _INLINE_REASONING in text else self._slots)[role]
        try:
            return slot.fill(text), slot.fixed
        except Unrenderable:
            return text, self._stand_ins["user"]

    def _called(self, calls: Sequence[ToolCall], words: str) -> tuple[str, int]:
        """Renders calls. Their results' frames are charged here, as some templates share one among them."""
        try:
            prompt = self._template.render([_USER, *_step(calls, words)])
        except Unrenderable:
            written = [shown({"name": call.name, "arguments": call.arguments}, spaced=True) for call in calls]
            return "\n".join([words, *written]), self._stand_ins["assistant"]
        return prompt, self._closing - self._bare - len(calls) * self._stand_ins["tool"]

    def _reasoning(self, message: Message) -> int:
        tokens = self._thought - self._stand_ins["tool"] + self.text("\n".join(message.reasoning).strip())
        return max(tokens, self._allowances.encrypted(message.sealed))

    def _rendered_slot(self, role: str) -> _Slot:
        with suppress(Unrenderable):
            if PROBE in self._template.render(_SCENES[role](PROBE)):
                return self._slot(role, lambda text: self._template.render(_SCENES[role](text)))
        return _Slot(str, self._stand_ins["user"])  # Servers pass a role that the template lacks as the user's.

    def _copied_slot(self, role: str) -> _Slot | None:
        """Makes a slot that needs no rendering, if the template copies text or only strips it. Nearly all do."""
        with suppress(Unrenderable):
            bare, padded = (self._template.render(_SCENES[role](text)) for text in (_MARK, f" \n{_MARK}\n "))
            if bare.count(_MARK) == 1:
                before, _, after = bare.partition(_MARK)
                start, end = before[-_NEIGHBOURS:], after[:_NEIGHBOURS]
                if padded == bare:
                    return self._slot(role, lambda text: start + text.strip() + end)
                if padded == f"{before} \n{_MARK}\n {after}":
                    return self._slot(role, lambda text: start + text + end)
        return None

    def _slot(self, role: str, fill: Callable[[str], str]) -> _Slot:
        return _Slot(fill, self._stand_ins[role] - self.text(fill(_WORD)))

    def _size(self, turns: Sequence[Turn], tools: Sequence[Turn] = ()) -> int:
        return self.text(self._template.render(turns, tools))

    def _added(self, without: Sequence[Turn], within: Sequence[Turn]) -> int:
        """Returns how many more tokens the second chat takes than the first, or 0 if the template refuses either."""
        try:
            return max(0, self._size(within) - self._size(without))
        except Unrenderable:
            return 0


def _definition(tool: Tool) -> Turn:
    """Writes a tool in the form in which servers hand it to the template, whatever the API."""
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
    }
