"""Counts for hosted models: a tokenizer counts the words, and the family's framing gives the tokens around them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import add

import msgspec

from trimproxy.content import Cost, Format, Message, Overhead, Preamble, Tool, ToolCall
from trimproxy.counting import typescript
from trimproxy.counting.encodings import Encoding
from trimproxy.counting.framing import Framing
from trimproxy.json_values import shown

NAME = 1  # A message with a name takes this many more tokens, besides those of the name itself.
LEGACY_CALL = 7  # A call in the form that came before tool calls takes this many.
LEGACY_RESULT = -1  # A result with a name takes fewer, because the name takes the place of the role.
BUILT_IN_TOOL = 700  # This is Anthropic's figure for its text editor. It is also assumed of any unknown tool.
# Anthropic publishes these too. The key is the first word of the tool's type.
BUILT_IN_TOOLS = {"bash": 245, "computer": 735 + 499}
LEGACY_CHOICE = -3  # Naming a function in the older `function_call` field takes fewer tokens.
JSON_TOOLS_SCALE = 1.02  # In recorded requests, tools that are shown as JSON cost a little more than their text.


class FramedCounter:
    correctable = True

    def __init__(self, framing: Framing, encoding: Encoding) -> None:
        self.margin = framing.margin
        self._framing = framing
        self._encoding = encoding
        message = framing.message
        self._frames = {
            "system": message + framing.instruction,
            "user": message,
            "assistant": message + framing.answer,
            "tool": message,
        }

    def text(self, text: str) -> int:
        return round(self._framing.scale * self._encoding([text])[0])

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        """Counts what the prompt holds besides messages: the tools, the schema of the answer, and settings."""
        framing, count = self._framing, self.text
        tokens = framing.request + sum(map(count, preamble.other))
        tokens += sum(framing.features.get(feature, 0) for feature in preamble.features)
        visible = [tool for tool in preamble.functions if not tool.deferred]
        has_tools = bool(preamble.functions or preamble.built_in)
        if has_tools:
            tokens += framing.tools + self._choice(preamble)
            tokens += sum(BUILT_IN_TOOLS.get(kind.partition("_")[0], BUILT_IN_TOOL) for kind in preamble.built_in)
            if instructed:
                tokens += framing.tools_instructed
            if len(visible) < len(preamble.functions):
                tokens += framing.deferring
        if visible:
            tokens += self._definitions(visible)
            if not visible[0].description:
                tokens += framing.tools_undescribed
        per_answer = 0
        if answer := preamble.format:
            tokens += count(_schema(answer, framing)) + (framing.schema_beside_tools if has_tools else framing.schema)
            if framing.schema_answer is not None:
                per_answer = count(answer.name) + framing.schema_answer
        loadable = {tool.name: self._definitions([tool]) for tool in preamble.functions if tool.deferred}
        return Overhead(tokens, per_answer, loadable, preamble.open_ended, preamble.keeps_reasoning)

    def _definitions(self, tools: Sequence[Tool]) -> int:
        if self._framing.layout == "typescript":
            return self.text(typescript.namespace(tools))
        definitions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools)
        lines = "\n".join(shown(definition, spaced=True) for definition in definitions)
        return round(JSON_TOOLS_SCALE * self.text(lines))

    def _choice(self, preamble: Preamble) -> int:
        framing, choice, chosen = self._framing, preamble.choice, preamble.chosen
        if choice == "required" and framing.names_only_tool and len(preamble.functions) == 1:
            choice, chosen = "named", preamble.functions[0].name
        tokens = framing.choices.get(choice, 0)
        if choice == "named" and framing.names_choice:
            tokens += self.text(chosen)
            if "legacy_functions" in preamble.features:
                tokens += LEGACY_CHOICE
        return tokens

    def messages(self, messages: Sequence[Message]) -> list[Cost]:
        """Counts each message. All their texts are gathered first, so that the tokenizer is called only once."""
        framing, frames = self._framing, self._frames
        step_frame = 0 if framing.bare_steps else framing.message
        texts: list[str] = []
        fixed_tokens: list[int] = []
        ends, reasoned = [0], []
        for message in messages:
            if message.texts:
                texts += message.texts
                fixed = frames[message.role]
            elif message.calls or message.results or message.reasoning or message.sealed:
                fixed = step_frame
            else:
                fixed = max(1, frames[message.role])  # Not even an empty message is free.
            if message.results:
                texts += message.results
                fixed += framing.result * len(message.results)
            if message.name:
                texts.append(message.name)
                fixed += LEGACY_RESULT if message.results else NAME
            if message.calls:
                fixed += _add_calls(message.calls, framing, texts)
            if message.other or message.media or message.opaque:
                texts += message.other
                fixed += framing.allowance(message)
            if message.reasoning or message.sealed:
                reasoned.append((len(fixed_tokens), message))
            fixed_tokens.append(fixed)
            ends.append(len(texts))

        totals = [0, *accumulate(self._encoding(texts))]
        counts = [totals[end] - totals[start] for start, end in pairwise(ends)]
        scaled = counts if framing.scale == 1 else [round(framing.scale * count) for count in counts]
        costs = list(map(Cost, map(add, fixed_tokens, scaled)))
        for at, message in reasoned:
            # The readable text is either a summary of the encrypted reasoning or all of it, so the larger counts.
            cost, readable = costs[at], round(framing.scale * sum(self._encoding(list(message.reasoning))))
            cost.reasoning = max(readable, framing.encrypted(message.sealed))
            cost.fleeting = 0 if framing.keeps_reasoning else cost.reasoning
            cost.tokens += cost.reasoning
        return costs


def _add_calls(calls: Sequence[ToolCall], framing: Framing, texts: list[str]) -> int:
    """Adds the text of one message's calls to `texts`, and returns the tokens around it."""
    layout = framing.call_layout
    fixed = framing.several_calls if len(calls) > 1 else 0
    if layout == "rewritten" and len(calls) > 1:
        uses = [
            f'{{"recipient_name":"functions.{call.name}","parameters":{_compact(call.arguments)}}}' for call in calls
        ]
        texts.append(f'{{"tool_uses":[{",".join(uses)}]}}')
        texts += [call.name for call in calls]
        return fixed
    for call in calls:
        texts += call.name, _compact(call.arguments) if layout == "rewritten" else call.arguments
        fixed += LEGACY_CALL if call.legacy else framing.call
        if layout != "named" and not call.legacy:
            texts.append("functions." + call.name)
    return fixed


def _compact(arguments: str) -> str:
    try:
        return msgspec.json.format(arguments, indent=-1)
    except (ValueError, RecursionError):  # A model does not always write JSON.
        return arguments


def _schema(answer: Format, framing: Framing) -> str:
    return typescript.response_format(answer) if framing.layout == "typescript" else shown(answer.schema, spaced=True)
