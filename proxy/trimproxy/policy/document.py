"""From a policy file's bytes to plain mappings, with the slips that people make in YAML named or mended."""

import re
from typing import Any

import yaml

from trimproxy.refusal import SetupError

MAX_BYTES = 1 << 20
_HINTS = (
    (re.compile(r"^\s*\*"), 'Put a name that starts with * in quotes: "*".'),
    (re.compile(r"\t"), "Use spaces, not tabs."),
    (re.compile(r"[“”‘’\xa0]"), "Retype its curly quotes or non-breaking spaces."),
    (re.compile(r'"[^"]*\\'), "Put text that has a backslash in single quotes."),
)
_SPLIT_NUMBER = re.compile(r"\d{3}")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as they were typed, so that a model named 1.10 or `no` keeps its name."""
        pairs: list[tuple[yaml.Node, yaml.Node]] = []
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a name", problem_mark=key.start_mark)
            # In {budget: 8,000}, YAML takes 000 for a second key.
            if node.flow_style and pairs and _continues_number(pairs[-1][1], key, value):
                number = pairs[-1][1]
                whole = yaml.ScalarNode("tag:yaml.org,2002:str", f"{number.value},{key.value}", None, key.end_mark)
                pairs[-1] = pairs[-1][0], whole
                continue
            if key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
            pairs.append((key, value))
        node.value = pairs
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        """Reads a whole number as decimal. YAML 1.1 would read 0400 as octal, and 1:30 in base 60."""
        digits = node.value.replace("_", "")
        return int(digits) if re.fullmatch(r"[-+]?\d{1,18}", digits) else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def _continues_number(number: yaml.Node, key: yaml.ScalarNode, value: yaml.Node) -> bool:
    is_digits = isinstance(number.value, str) and number.value.replace(",", "").isdecimal()
    return is_digits and value.value == "" and bool(_SPLIT_NUMBER.fullmatch(key.value))


def parse(data: bytes, source: str) -> object:
    if len(data) > MAX_BYTES:
        raise SetupError(f"{source} is over {MAX_BYTES >> 20} MiB. Is it a policy file?")
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        # A key with no colon after it is noticed only on a later line.
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        number = mark.line if mark else 0
        line = "".join(data.decode(errors="replace").splitlines()[number : number + 1])
        hint = next((hint for pattern, hint in _HINTS if pattern.search(line)), "")
        raise SetupError(f"{source}, line {number + 1}: {error.problem}. {hint}".strip()) from None
    except yaml.YAMLError:
        raise SetupError(f"{source} is not plain text in UTF-8. Save it as UTF-8.") from None
    except (RecursionError, ValueError) as error:
        raise SetupError(f"{source} cannot be read as YAML: {error}.") from None
