"""Tools and answer schemas as OpenAI's models are shown them."""

from collections.abc import Mapping, Sequence
from typing import Any

from trimproxy.content import Format, Tool
from trimproxy.json_values import shown, value_at

_DEEPEST = 24  # A schema that is nested deeper than this is counted as its JSON.
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems")
_UNSHOWN = frozenset({"required", "additionalProperties", "$schema", "format", *_BOUNDS})
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def namespace(tools: Sequence[Tool]) -> str:
    declarations = "".join(map(declaration, tools))
    return f"# Tools\n\n## functions\n\nnamespace functions {{\n\n{declarations}}} // namespace functions"


def declaration(tool: Tool) -> str:
    parameters = tool.parameters
    argument = f"_: {_notes(parameters)}{_Types(parameters).of(parameters, 0)}" if parameters.get("properties") else ""
    return f"{_comment(tool.description)}type {tool.name} = ({argument}) => any;\n\n"


def response_format(answer: Format) -> str:
    return (
        f"# Response Formats\n\n## {answer.name}\n\n{_comment(answer.description)}{shown(_visible(answer.schema, 0))}"
    )


def _visible(schema: Any, depth: int) -> Any:
    """Returns the schema without the keywords that only constrain decoding."""
    if isinstance(schema, list) and depth < _DEEPEST:
        return [_visible(member, depth + 1) for member in schema]
    if not isinstance(schema, dict) or depth >= _DEEPEST:
        return schema
    return {
        key: {name: _visible(member, depth + 1) for name, member in value.items()}
        if key in _NAMED_SCHEMAS and isinstance(value, dict)
        else _visible(value, depth + 1)
        for key, value in schema.items()
        if key not in _UNSHOWN
    }


def _comment(text: Any) -> str:
    if not text or not isinstance(text, str):
        return ""
    return "".join([f"// {words}\n" for line in text.split("\n") if (words := line.strip())])


def _notes(schema: Any) -> str:
    return _comment(schema.get("title")) + _comment(schema.get("description")) if isinstance(schema, dict) else ""


class _Types:
    """The types within one tool's parameters."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._seen: set[str] = set()

    def of(self, schema: Any, depth: int) -> str:
        if not isinstance(schema, dict):
            return "any"
        if depth > _DEEPEST:
            return shown(schema)
        if isinstance(reference := schema.get("$ref"), str):
            return self._referred(reference, depth)
        if "const" in schema:
            return shown(schema["const"])
        if isinstance(values := schema.get("enum"), list):
            return " | ".join(map(shown, values))
        if isinstance(members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"), list):
            return " | ".join([self.of(member, depth + 1) for member in members])
        kind = schema.get("type", "object" if "properties" in schema else None)
        if isinstance(kind, list):
            kinds = dict.fromkeys(name for name in kind if isinstance(name, str))
            return " | ".join([self._plain(name, schema, depth) for name in kinds])
        return self._plain(kind, schema, depth) if isinstance(kind, str) else "any"

    def _plain(self, kind: str, schema: dict[str, Any], depth: int) -> str:
        if kind == "array":
            return f"{self.of(schema.get('items'), depth + 1)}[]"
        return self._object(schema, depth) if kind == "object" else _SCALARS.get(kind, "any")

    def _object(self, schema: dict[str, Any], depth: int) -> str:
        properties, required = schema.get("properties"), schema.get("required")
        if not properties or not isinstance(properties, dict):
            return "object"
        required = {name for name in required if isinstance(name, str)} if isinstance(required, list) else ()
        fields = [
            (_notes(value), f"{name}{'' if name in required else '?'}: {self.of(value, depth + 1)}", _remark(value))
            for name, value in properties.items()
        ]
        if not any(notes or remark or "{" in field for notes, field, remark in fields):
            return f"{{ {', '.join(field for _, field, _ in fields)} }}"
        return "{\n" + "".join([f"{notes}{field},{remark}\n" for notes, field, remark in fields]) + "}"

    def _referred(self, reference: str, depth: int) -> str:
        steps = reference.split("/")[1:]
        if reference in self._seen:
            return "any"
        self._seen.add(reference)
        return self.of(value_at(self._root, *steps), depth + 1)


def _remark(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    remarks = [f"{key}: {shown(schema[key])}" for key in ("default", *_BOUNDS) if key in schema]
    return f" // {', '.join(remarks)}" if remarks else ""
