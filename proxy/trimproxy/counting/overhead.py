"""What a hosted model's prompt holds besides messages: tools, the answer's schema and settings."""

from collections.abc import Callable, Sequence

from trimproxy.content import Format, Overhead, Preamble, Tool
from trimproxy.counting import typescript
from trimproxy.counting.framing import Framing
from trimproxy.json_values import shown

Count = Callable[[str], int]

BUILT_IN_TOOL = 700  # Anthropic's figure for its text editor, and the allowance for any other
BUILT_IN_TOOLS = {"bash": 245, "computer": 735 + 499}  # by the first word of the type; published too
LEGACY_CHOICE = -3  # naming a function the old way takes fewer tokens
JSON_TOOLS_SCALE = 1.02  # fitted: tools that are shown as JSON cost a little more than their text


def overhead(preamble: Preamble, framing: Framing, count: Count, *, instructed: bool) -> Overhead:
    tokens = framing.request + sum(map(count, preamble.other))
    tokens += sum(framing.features.get(feature, 0) for feature in preamble.features)
    visible = [tool for tool in preamble.functions if not tool.deferred]
    has_tools = bool(preamble.functions or preamble.built_in)
    if has_tools:
        tokens += framing.tools + _choice(preamble, framing, count)
        tokens += sum(BUILT_IN_TOOLS.get(kind.partition("_")[0], BUILT_IN_TOOL) for kind in preamble.built_in)
        if instructed:
            tokens += framing.tools_instructed
        if len(visible) < len(preamble.functions):
            tokens += framing.deferring
    if visible:
        tokens += _definitions(visible, framing, count)
        if not visible[0].description:
            tokens += framing.tools_undescribed
    per_answer = 0
    if answer := preamble.format:
        tokens += count(_schema(answer, framing)) + (framing.schema_beside_tools if has_tools else framing.schema)
        if framing.schema_answer is not None:
            per_answer = count(answer.name) + framing.schema_answer
    loadable = {tool.name: _definitions([tool], framing, count) for tool in preamble.functions if tool.deferred}
    return Overhead(tokens, per_answer, loadable, preamble.open_ended, preamble.keeps_reasoning)


def _definitions(tools: Sequence[Tool], framing: Framing, count: Count) -> int:
    if framing.layout == "typescript":
        return count(typescript.namespace(tools))
    definitions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools)
    return round(JSON_TOOLS_SCALE * count("\n".join(shown(definition, spaced=True) for definition in definitions)))


def _schema(answer: Format, framing: Framing) -> str:
    return typescript.response_format(answer) if framing.layout == "typescript" else shown(answer.schema, spaced=True)


def _choice(preamble: Preamble, framing: Framing, count: Count) -> int:
    choice, chosen = preamble.choice, preamble.chosen
    if choice == "required" and framing.names_only_tool and len(preamble.functions) == 1:
        choice, chosen = "named", preamble.functions[0].name
    tokens = framing.choices.get(choice, 0)
    if choice == "named" and framing.names_choice:
        tokens += count(chosen)
        if "legacy_functions" in preamble.features:
            tokens += LEGACY_CHOICE
    return tokens
