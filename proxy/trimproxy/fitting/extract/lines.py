"""Writes a message as one short line. White space is folded, so a line cannot pass for several."""

import re
from collections.abc import Iterator

from trimproxy.content import Message, ToolCall
from trimproxy.fitting.clients import WRITTEN_CALL, own_texts
from trimproxy.fitting.quoting import folded
from trimproxy.json_values import parse, shown

FULL_LINE_CHARACTERS = 200
PASTE_CHARACTERS, SHORTEST_START = 800, 120
OTHER_ARGUMENT_CHARACTERS = 48
LONGEST_ARGUMENTS_PARSED = 1 << 16
LONGEST_SEARCHED = 16_000
_CODE_BLOCK = re.compile(r"```\w*\n(.*?)```|<code>(.*?)</code>", re.DOTALL)


def start_of(text: str, characters: int) -> str:
    looked_at = 2 * characters + 16  # Indented text is as a rule less than half white space.
    line = folded(text[:looked_at])
    is_all = len(line) <= characters and len(text) <= looked_at
    return line if is_all else line[:characters] + "…"


def ends_in_line(text: str, characters: int) -> str:
    """Keeps a long text's end too, because what is asked about a paste often follows it."""
    if len(text) <= max(PASTE_CHARACTERS, 2 * characters):
        return start_of(text, characters)
    ending = characters // 3
    return f"{start_of(text, max(characters - ending, SHORTEST_START))} {folded(text[-ending:])}"


def user_words(message: Message) -> str:
    """Returns the words of a message in which the user says something, and names what was attached to it."""
    words = own_texts(message.texts) if len(message.texts) > 1 else [*message.texts]
    if words and message.media and not message.results:
        words.append(f"[attached: {', '.join(media.kind for media in message.media)}]")
    return "\n".join(words)


def remark(message: Message) -> str:
    """Returns the assistant's words, less an action that is written among them, which has a line of its own."""
    if not message.texts or WRITTEN_CALL.match(text := message.texts[0]):
        return ""
    if message.calls or not (text := text.rstrip()).endswith(("```", "</code>")):
        return text
    block = _CODE_BLOCK.search(text, 0, LONGEST_SEARCHED)
    return text[: block.start()].strip() if block and block.end() == len(text) else text


def actions(message: Message, characters: int) -> Iterator[str]:
    """Yields a line for each call. An agent with no tools acts through its last code block, so that is its call."""
    for call in message.calls:
        yield f"call: {start_of(call.name, OTHER_ARGUMENT_CHARACTERS)} {_arguments(call, characters)}".rstrip()
    if message.calls or not message.texts:
        return
    if written := WRITTEN_CALL.match(message.texts[-1]):
        yield f"call: {start_of(written[1], characters)}"
    elif blocks := _CODE_BLOCK.findall(message.texts[-1][-LONGEST_SEARCHED:]):
        yield f"assistant: […] {start_of(''.join(blocks[-1]), characters)}"


def _arguments(call: ToolCall, characters: int) -> str:
    """The first argument says most, as a path or a command does. Only a full line has long ones beside it."""
    is_parsed = len(call.arguments) <= LONGEST_ARGUMENTS_PARSED
    arguments = parse(call.arguments.encode(errors="replace")) if is_parsed else None
    if not isinstance(arguments, dict):
        return start_of(call.arguments, characters)
    shown_values: list[str] = []
    for name, value in list(arguments.items())[:4]:
        text = value if isinstance(value, str) else shown(value)
        if not shown_values:
            shown_values.append(start_of(text, characters))
        elif characters >= FULL_LINE_CHARACTERS or (
            isinstance(value, str) and len(text) <= OTHER_ARGUMENT_CHARACTERS and "\n" not in text
        ):
            shown_values.append(start_of(f"{name}={text}", OTHER_ARGUMENT_CHARACTERS + len(name[:20])))
    return " ".join(filter(None, shown_values))
