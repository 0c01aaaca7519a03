"""Changes to JSON: mostly to its structure, with the words that the readers look for, and sometimes to its bytes."""

import ast
import copy
import json
import re
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import trimproxy

TEXTS = (
    "", " ", "\n\n", "\0", "\ud83d", "\udc00x", "😀", "é" * 300, "<|endoftext|>", '"', "\\", "</summary>", "data:",
    "data:image/png;base64,iVBORw0KGgo=", "data:application/pdf;base64,JVBERi0=", "data:;base64,é", "a " * 900,
)  # fmt: skip
NUMBERS = (0, 1, -1, 7, 4096, 2**30, 2**31, 2**64, 10**400, 0.5, 1e308, -0.0)
SPLINTERS = (
    b'"', b"\\", b",", b":", b"{", b"}", b"[", b"]", b" ", b"\n", b"\r", b"\n\n", b"\0", b"\xff", b"\xc3",
    b"\\ud83d", b"\\u0041", b"1e999", b"NaN", b"9" * 5000, b"[" * 3000, b"\xef\xbb\xbf", b"\xed\xa0\x80",
)  # fmt: skip
DEPTHS = (3, 40, 300, 900, 5000)
_NESTED = re.compile(r'"nested (\d+) (\d)"')


@cache
def words() -> list[str]:
    """The keys and type names in the readers' source."""
    package = Path(trimproxy.__file__).parent
    files = [*package.glob("dialects/**/*.py"), package / "counting/typescript.py", package / "budgets/overflow.py"]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    constants = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(filter(re.compile(r"[a-z$][\w.]{1,30}").fullmatch, constants))


def any_value(dice: Random, depth: int = 0) -> Any:
    match dice.randrange(8 if depth < 3 else 5):
        case 0:
            return dice.choice((None, True, False, f"nested {dice.choice(DEPTHS)} {dice.randrange(2)}"))
        case 1:
            return dice.choice(NUMBERS)
        case 2:
            return dice.choice(TEXTS)
        case 3 | 4:
            return dice.choice(words())
        case 5:
            return [any_value(dice, depth + 1) for _ in range(dice.randrange(3))]
    keys = [dice.choice(("type", dice.choice(words()))) for _ in range(dice.randrange(4))]
    return {key: any_value(dice, depth + 1) for key in keys}


def _places(value: Any) -> list[tuple[Any, Any]]:
    """Each container in the value, with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *_places(value[key]))]


def mutated(dice: Random, original: Any, changes: int) -> Any:
    root = [json.loads(json.dumps(original))]
    for _ in range(changes):
        places = _places(root)
        (holder, key), (other, other_key) = dice.choice(places), dice.choice(places)
        borrowed = copy.deepcopy(other[other_key]) if other is not root else None
        match dice.randrange(7):
            case 0 if holder is not root:
                del holder[key]
            case 1:
                holder[key] = borrowed
            case 2:
                holder[key] = dice.choice(([holder[key]], {dice.choice(words()): holder[key]}))
            case 3 | 4 if isinstance(holder, dict):
                holder[dice.choice(words())] = dice.choice((borrowed, any_value(dice)))
            case 3 | 4 if holder is not root:
                holder.insert(key, copy.deepcopy(dice.choice(holder)))
            case _:
                holder[key] = any_value(dice)
    return root[0]


def spelled(dice: Random, value: Any, *, one_line: bool = False) -> bytes:
    """As one of many encoders would write it. Nesting too deep for Python's is put in here."""
    text = json.dumps(
        value,
        ensure_ascii=dice.random() < 0.5,
        separators=dice.choice(((",", ":"), (", ", ": "), (" ,\t", " : "))),
        indent=None if one_line else dice.choice((None, None, 1)),
    )
    return _NESTED.sub(_nest, text).encode(errors="backslashreplace")


def _nest(asked: re.Match[str]) -> str:
    opening, closing = (("[", "]"), ('{"type":"array","items":', "}"))[int(asked[2])]
    return opening * int(asked[1]) + "0" + closing * int(asked[1])


def damaged(dice: Random, data: bytes) -> bytes:
    at = dice.randint(0, len(data))
    end = at + dice.choice((0, 0, 1, dice.randrange(80)))
    match dice.randrange(6):
        case 0:
            return data[:at]
        case 1:
            return data[:end] + data[at:]
        case 2:
            return data[:at] + dice.randbytes(dice.randrange(3)) + data[end:]
    return data[:at] + dice.choice(SPLINTERS) + data[end:]
