"""What the assistant did, as short lines. The **trail** has one for each call, with its outcome."""

import re
from collections.abc import Iterator
from math import inf

from trimproxy.content import Message, ToolCall
from trimproxy.fitting import clients
from trimproxy.fitting.extract.ranking import cues_in, sentences_of, words_of
from trimproxy.fitting.extract.to_dos import keeps_to_dos
from trimproxy.fitting.linking import outcomes_of_calls
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import GAP, folded, start_of
from trimproxy.fitting.table import Mark
from trimproxy.json_values import Json, parse, shown

FULL_LINE = 200  # Sizes in this file are in characters.
CALL_LINES = (6, FULL_LINE), (32, 100), (inf, 64)  # Of the newest so many calls, each keeps so much.
OTHER_ARGUMENT, LONGEST_PATH = 48, 120
SHORT_ANSWER = 100  # Clipping an answer this short would save a few tokens, and could lose its whole point.
SHORTEST_CONCLUSION, LONGEST_CONCLUSION = 48, 280
LONGEST_SEARCHED = 16_000
READ_TOGETHER = 16

_CODE_BLOCK = re.compile(r"```\w*\n(.*?)```|<code>(.*?)</code>", re.DOTALL)
_TAG = re.compile(r"</?[a-z_]+>")


def calls_in(prompt: Prompt, span: range) -> Iterator[tuple[int, int, str]]:
    """Yields each call's place, number and line, newest first. Repeats with the same outcome have one line."""
    seen: set[str] = set()
    for at, message in newest_first(prompt, prompt.history.assistants(span.start, span.stop)):
        characters = next(size for newest, size in CALL_LINES if len(seen) < newest)
        texts = {number: _call(call, characters) for number, call in enumerate(message.calls) if not keeps_to_dos(call)}
        if not message.calls and prompt.table.marked(Mark.RESULT, range(at + 1, at + 2)):
            texts = {0: _written_call("\n".join(message.texts), characters)}
        outcomes = outcomes_of_calls(prompt, at) if texts else {}
        for number, text in reversed(texts.items()):
            label = f"call ({outcomes[number]})" if number in outcomes else "call"
            line = f"{label}: {text}"
            # What the user typed on refusing a call makes no sense without that call, so each refusal has its line.
            if text and (line not in seen or outcomes.get(number) == "refused"):
                seen.add(line)
                yield at, number, line


def newest_first(prompt: Prompt, places: list[int]) -> Iterator[tuple[int, Message]]:
    """Reads these messages a batch at a time, since the room is often full long before the oldest."""
    for end in range(len(places), 0, -READ_TOGETHER):
        batch = places[max(0, end - READ_TOGETHER) : end]
        yield from reversed([*zip(batch, prompt.request.messages(batch), strict=True)])


def _call(call: ToolCall, characters: int) -> str:
    arguments = parse(call.arguments.encode(errors="replace"))
    told = _arguments(arguments, characters) if isinstance(arguments, dict) else _text(call.arguments, characters)
    return f"{start_of(call.name, OTHER_ARGUMENT)} {told}".rstrip()


def _written_call(text: str, characters: int) -> str:
    """An agent with no tool calling writes its call in a form of its client's, or else in its last code block."""
    if call := clients.written_call(text):
        name, arguments = call
        return f"{start_of(name, characters)} {_arguments(arguments, characters)}".rstrip()
    blocks = _CODE_BLOCK.findall(text[-LONGEST_SEARCHED:])
    return _text("".join(blocks[-1]), characters) if blocks else ""


def _arguments(arguments: Json, characters: int) -> str:
    """A path or the first string says the most. Only a full line has numbers and long arguments beside it."""
    told = {name: value for name, value in arguments.items() if name not in clients.UNTOLD_ARGUMENTS} or arguments
    strings = [name for name, value in told.items() if isinstance(value, str) and value.strip()]
    paths = [name for name in strings if clients.PATH_ARGUMENT.search(name)]
    pieces: list[str] = []
    for name in [*dict.fromkeys([*paths[:1], *strings[:1], *told])][:4]:
        text = value if isinstance(value := told[name], str) else shown(value)
        if not pieces:
            pieces.append(_text(text, max(characters, LONGEST_PATH) if paths else characters))
        elif characters >= FULL_LINE or name in strings[:1] or (name in strings and len(text) <= OTHER_ARGUMENT):
            pieces.append(f"{start_of(name, OTHER_ARGUMENT)}={_text(text, OTHER_ARGUMENT)}")
    return " ".join(filter(None, pieces))


def _text(text: str, characters: int) -> str:
    """Shortens an argument. A patch gives the names of its files, and a path keeps the name at its end."""
    if files := clients.PATCHED_FILES.findall(text) if "*** " in text[:64] else None:
        return start_of(", ".join(files), FULL_LINE)
    line = folded(text[: 2 * characters + 4 * LONGEST_PATH])
    if len(line) <= characters:
        return line
    _, slash, name = line[characters:].partition(" ")[0].rpartition("/")
    if "/" in slash + line[:characters].rpartition(" ")[2] and name.strip(".,"):
        start = line[:characters] + ("…/" if slash else "") + name[:OTHER_ARGUMENT]
        return start if line.endswith(name) and len(name) <= OTHER_ARGUMENT else f"{start} …"
    return line[:characters] + "…"


def start_of_answer(message: Message, characters: int) -> tuple[str, bool]:
    """Returns an answer's first sentences, and whether those are all of it. A command at its end is shown too."""
    whole = "".join(message.texts).strip()
    if whole.endswith(">") and clients.written_call(whole):
        whole = _TAG.sub(" ", whole[:LONGEST_SEARCHED]).strip()
    if len(whole) <= max(characters, SHORT_ANSWER):
        return folded(whole), True
    start = ""
    for sentence in sentences_of(whole[: 2 * characters].partition("```")[0]):
        start += f" {sentence}" if len(start) < characters // 2 else ""
    start = start_of(start, characters)
    command = whole[-FULL_LINE:-3].rpartition("```") if whole.endswith("```") else ("", "", "")
    ending = folded(command[2].partition("\n")[2]) if command[1] else ""
    return (start if start.endswith("…") and not ending else f"{start} {GAP} {ending}").strip(), False


def conclusion(message: Message) -> str:
    """Returns the first whole sentence in which the assistant says what it has found, if there is one."""
    prose = "".join(message.texts)[:LONGEST_SEARCHED].partition("```")[0]
    for sentence in sentences_of(_TAG.sub(" ", prose)) if "conclusion" in cues_in(words_of(prose)) else ():
        is_whole = SHORTEST_CONCLUSION <= len(sentence) <= LONGEST_CONCLUSION and sentence.endswith((".", "!", "。"))
        if is_whole and cues_in(words_of(sentence)) & {"conclusion", "doubt"} == {"conclusion"}:
            return folded(sentence)
    return ""
