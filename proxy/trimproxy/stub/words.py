"""What the stub says when it has no script: what it received, a summary, or a call to the tool that it must call."""

import re
from collections.abc import Sequence

from trimproxy.content import Message, Tool, ToolCall
from trimproxy.json_values import Json, as_object, as_string, encode, first_object

GREETING = "Stub reply."
QUOTED_CHARS, FOUND_CHARS = 24, 120
# A user asks whether some words reached the model by writing them in [[double brackets]].
SOUGHT = re.compile(r"\[\[(\w[\w -]{0,39})\]\]")
MAX_SCHEMA_DEPTH = 8
EXAMPLES: Json = {"integer": 1, "number": 1, "boolean": True, "array": [], "null": None}
OPEN, CLOSE = "<transcript>\n", "\n</transcript>"
SPEAKER = re.compile(r"^(user|assistant|tool): ", re.MULTILINE)
# A sentence ends at a stop and a space, at a full-width stop, or with its line.
SENTENCE_END = re.compile(r"(?<=[.!?।])\s+|(?<=[。！？])|\n")
# A name is a capitalised word that does not open its sentence.
NAME_OR_NUMBER = re.compile(r"(?<=[\w,:] )[A-ZÀ-ÖØ-ÞА-Я]\w+|\d+")
PERSONAL = re.compile(
    r"\b(?:my|name|i am|i'm|i have|i live|prefer|like|love|hate|allergic|always|never|must|remember|decided"
    r"|mi|me llamo|soy|vivo|prefiero|gusta|siempre|nunca)\b",
    re.IGNORECASE,
)
NOTHING = "Nothing of note."


def receipt(messages: Sequence[Message], tokens: int) -> str:
    """Says what was received, briefly, because a lab's tiny budget has to hold it on the next turn."""
    noun = "message" if len(messages) == 1 else "messages"
    text = f"{GREETING} Got {len(messages)} {noun}, {tokens} tokens"
    asked = [message for message in messages if message.role == "user" and message.texts]
    if not asked:
        return f"{text}."
    if sought := SOUGHT.search("\n".join(asked[-1].texts)):
        return f"{text}. {_finding(messages, sought[1])}"
    if asked[0] is messages[-1]:
        return f"{text}: {_quote(asked[0])}."
    return f"{text}, from {_quote(asked[0])} to {_quote(messages[-1])}."


def _finding(messages: Sequence[Message], words: str) -> str:
    """Shows whether something reached the model. The stub's own earlier findings do not count."""
    lines = (line for message in messages for text in (*message.texts, *message.results) for line in text.split("\n"))
    for sentence in (part.strip() for line in lines if GREETING not in line for part in SENTENCE_END.split(line)):
        if words.casefold() in sentence.casefold() and not SOUGHT.search(sentence):
            return f"Found: {sentence}" if len(sentence) <= FOUND_CHARS else f"Found: {sentence[:FOUND_CHARS]}…"
    return f'Found nothing about "{words}".'


def _quote(message: Message) -> str:
    text = " ".join(next(iter([*message.texts, *message.results]), "").split(maxsplit=QUOTED_CHARS))
    return f'"{text}"' if len(text) <= QUOTED_CHARS else f'"{text[:QUOTED_CHARS].rstrip()}…"'


def example_call(tool: Tool) -> ToolCall:
    return ToolCall(tool.name, encode(as_object(_example({**tool.parameters, "type": "object"}, 0))).decode())


def _example(schema: Json, depth: int) -> object:
    """Makes a value with the schema's types and required properties. References and bounds are not followed."""
    schema = first_object(schema.get("anyOf") or schema.get("oneOf")) or schema
    if "const" in schema:
        return schema["const"]
    if _head(schema.get("enum")) is not None:
        return _head(schema["enum"])
    kind = as_string(_head(schema.get("type")))
    if kind != "object":
        return EXAMPLES.get(kind, "stub")
    required, properties = schema.get("required"), as_object(schema.get("properties"))
    names = dict.fromkeys(map(as_string, required)) if isinstance(required, list) and depth < MAX_SCHEMA_DEPTH else {}
    return {name: _example(as_object(properties.get(name)), depth + 1) for name in names}


def _head(value: object) -> object:
    return next(iter(value), None) if isinstance(value, list) else value


def summarise(request: str, room: int) -> str | None:
    """Returns a summary of at most `room` characters, or None if the text asks for no summary."""
    body, closed, instruction = request.rpartition(CLOSE)
    lead, opened, transcript = body.partition(OPEN)
    if not (opened and closed) or "\n" in instruction.strip():
        return None
    earlier = _sentences(lead.partition("<summary>")[2].rpartition("</summary>")[0].replace(NOTHING, ""))
    parts = SPEAKER.split(transcript)
    said = [text for role, text in zip(parts[1::2], parts[2::2], strict=True) if role == "user"]
    fresh = _sentences("\n".join(said))
    ranked = sorted(fresh, key=_worth, reverse=True)
    # Questions and small talk are a last resort. Once in a summary they stay, and take room from later facts.
    wanted = [*earlier, *(sentence for sentence in ranked if _worth(sentence) > 0)] or ranked[:1]
    chosen, left = set(), room + 1
    for sentence in dict.fromkeys(wanted):
        if len(sentence) < left:
            chosen.add(sentence)
            left -= len(sentence) + 1
    summary = " ".join(sentence for sentence in dict.fromkeys([*earlier, *fresh]) if sentence in chosen)
    return summary or _clip(wanted[0] if wanted else NOTHING, room)


def _sentences(text: str) -> list[str]:
    """Splits a text, and ends each sentence in a stop, so that a summary splits alike when it comes back."""
    sentences = filter(None, map(str.strip, SENTENCE_END.split(text)))
    return [f"{sentence}." if sentence[-1].isalnum() else sentence for sentence in sentences]


def _worth(sentence: str) -> int:
    if sentence.endswith(("?", "？")):
        return -1
    worth = 2 if PERSONAL.search(sentence) else 0
    if NAME_OR_NUMBER.search(sentence):
        worth += 1
    return worth


def _clip(sentence: str, room: int) -> str:
    return sentence if len(sentence) <= room else sentence[:room].rsplit(" ", 1)[0][: room - 1] + "…"
