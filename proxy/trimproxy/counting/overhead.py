"""What a hosted model's prompt holds besides messages: tools, the answer's schema and settings."""

from collections.abc import Callable, Sequence

from trimproxy.content import Format, Overhead, Preamble, Tool
from trimproxy.counting import typescript
from trimproxy.counting.framing import Framing
from trimproxy.counting.serial import to_json

Count = Callable[[str], int]

BUILT_IN_TOOL = 700  # Anthropic's figure for its text editor, and the allowance for any other
BUILT_IN_TOOLS = {"bash": 245, "computer": 735 + 499}  # by the first word of the type; published too


def overhead(preamble: Preamble, framing: Framing, count: Count, *, instructed: bool) -> Overhead:
    tokens = framing.request + sum(map(count, preamble.other))
    tokens += sum(framing.features.get(feature, 0) for feature in preamble.features)
    shown = [tool for tool in preamble.functions if not tool.deferred]
    has_tools = bool(preamble.functions or preamble.built_in)
    if has_tools:
        tokens += framing.tools + framing.tools_instructed * instructed + _choice(preamble, framing, count)
        tokens += sum(BUILT_IN_TOOLS.get(kind.partition("_")[0], BUILT_IN_TOOL) for kind in preamble.built_in)
        tokens += framing.deferring * (len(shown) < len(preamble.functions))
    if shown:
        tokens += _definitions(shown, framing, count) + framing.tools_undescribed * (not shown[0].description)
    per_answer = 0
    if answer := preamble.format:
        tokens += count(_schema(answer, framing)) + (framing.schema_beside_tools if has_tools else framing.schema)
        if framing.schema_answer is not None:
            per_answer = count(answer.name) + framing.schema_answer
    loadable = {tool.name: _definitions([tool], framing, count) for tool in preamble.functions if tool.deferred}
    return Overhead(tokens, per_answer, loadable, preamble.open_ended)


def _definitions(tools: Sequence[Tool], framing: Framing, count: Count) -> int:
    if framing.layout == "typescript":
        return count(typescript.namespace(tools))
    definitions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools)
    return round(1.02 * count("\n".join(to_json(definition, spaced=True) for definition in definitions)))


def _schema(answer: Format, framing: Framing) -> str:
    return typescript.response_format(answer) if framing.layout == "typescript" else to_json(answer.schema, spaced=True)


def _choice(preamble: Preamble, framing: Framing, count: Count) -> int:
    choice, chosen = preamble.choice, preamble.chosen
    if choice == "required" and framing.names_only_tool and len(preamble.functions) == 1:
        choice, chosen = "named", preamble.functions[0].name
    tokens = framing.choices.get(choice, 0)
    if choice == "named" and framing.names_choice:
        tokens += count(chosen) - 3 * ("legacy_functions" in preamble.features)
    return tokens
