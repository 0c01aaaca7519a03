"""What a trimmed prompt lacks, judged by the saved conversation itself.

An **edit** is a call, or a block of an answer, that names lines of a file in order to replace them. It is **blind** if
one of those lines was in the history, and is not in the trimmed prompt. The model could not have copied it from there.

Texts are compared with their white space folded, since a tool may number or indent the lines that it shows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

from trimproxy.content import Message
from trimproxy.fitting.clients import own_texts
from trimproxy.json_values import parse

# The argument in which an editing tool takes the text to be replaced.
OLD_TEXT_ARGUMENTS = (
    "old_string",  # Claude Code, Gemini CLI, Cursor
    "oldString",  # opencode, Copilot
    "old_str",  # Anthropic's text editor, OpenHands, SWE-agent
    "oldText",  # pi, MCP's file server
    "old_text",  # Zed
)
# How that text is marked within an argument or an answer.
OLD_TEXT_BLOCKS = (
    re.compile(r"^(?:<{7}|-{7}) SEARCH\n((?s:(?!SEARCH\n).)*?)^={7}", re.MULTILINE),  # aider, Cline, Roo Code
    re.compile(r"<parameter=old_str>((?s:(?!<parameter=).)*?)</parameter>"),  # OpenHands, with no tool calling
)
# One file's part of a patch, as Codex and opencode or as `diff -u` write it. Lines of context must match too.
PATCHED_FILE = re.compile(
    r"^(?:\*\*\* Update File: .*(?:\n\*\*\* Move to: .*)?|--- (?!/dev/null).*\n\+\+\+ .*)"
    r"((?:\n(?!--- .*\n\+\+\+ )(?:[-+ \\].*|@@.*|$))+)",
    re.MULTILINE,
)

WORDS_IN_A_PHRASE = 6  # A shorter run of words would often be found by chance.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\w")  # In a script with no spaces, each character is a word.

Phrase = tuple[str, ...]


class Edits:
    """Judges one conversation's edits. A request is named by its `end`: it holds the messages ahead of that place."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._searchable: dict[int, tuple[Message, str]] = {}  # A message is kept, so that its `id` is not reused.
        self._was_in_history = cache(self._search_history)

    def made_in(self, answer: Iterable[int]) -> list[list[str]]:
        """Returns the lines that each edit in the messages at these places replaces."""
        return [lines for at in answer for lines in edits_of(self._messages[at])]

    def count_blind(self, edits: list[list[str]], end: int, sent: Sequence[Message]) -> int:
        def is_lost(line: str) -> bool:
            is_sent = any(line in self._text_of(message) for message in reversed(sent))
            return not is_sent and self._was_in_history(line, end)

        return sum(any(map(is_lost, lines)) for lines in edits)

    def _search_history(self, line: str, end: int) -> bool:
        """Searches from the newest message back, since a file is usually read shortly before it is edited."""
        return any(line in self._text_of(message) for message in reversed(self._messages[:end]))

    def _text_of(self, message: Message) -> str:
        if id(message) not in self._searchable:
            arguments = [text for call in message.calls for _, text in _strings(_value_of(call.arguments))]
            texts = [*message.results, *message.texts, *arguments]
            self._searchable[id(message)] = message, "".join([f"{_folded(text)} " for text in texts])
        return self._searchable[id(message)][1]


class UserPhrases:
    """What the user has written so far, in phrases, so that a message which is quoted in part counts in part."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._written = [
            [phrase for text in own_texts(message.texts) for phrase in _phrases(text)] if message.role == "user" else []
            for message in messages
        ]
        self._all = {phrase for phrases in self._written for phrase, _ in phrases}
        self._lengths = set(map(len, self._all))
        self._found_in = cache(self._find)
        self._so_far = dict.fromkeys(self._all, 0)  # It has the words that each phrase stands for, up to `_end`.
        self._end = self._total = 0

    def share_in(self, end: int, sent: Sequence[Message]) -> float:
        """Returns the share of the words ahead of `end` that the prompt has. It is quickest for a growing `end`."""
        if end < self._end:
            self._so_far, self._end, self._total = dict.fromkeys(self._all, 0), 0, 0
        for phrase, words in chain.from_iterable(self._written[self._end : end]):
            self._so_far[phrase] += words
            self._total += words
        self._end = end
        texts = [text for message in sent if message.role != "assistant" for text in message.texts]
        found: set[Phrase] = set().union(*map(self._found_in, texts))
        return sum(map(self._so_far.__getitem__, found)) / self._total if self._total else 1.0

    def _find(self, text: str) -> set[Phrase]:
        words = _WORD.findall(text)
        shifted = [words[start:] for start in range(WORDS_IN_A_PHRASE)]
        runs = [zip(*shifted[:length], strict=False) for length in self._lengths]
        return self._all.intersection(chain.from_iterable(runs))


def _phrases(text: str) -> Iterator[tuple[Phrase, int]]:
    """Yields each phrase, and how many words it stands for. The last one reaches back, so as to be of full length."""
    words = _WORD.findall(text)
    for start in range(0, len(words), WORDS_IN_A_PHRASE):
        end = min(start + WORDS_IN_A_PHRASE, len(words))
        yield tuple(words[max(0, end - WORDS_IN_A_PHRASE) : end]), end - start


def edits_of(message: Message) -> Iterator[list[str]]:
    """Yields the lines that each of a message's edits replaces."""
    for value in (*message.texts, *[_value_of(call.arguments) for call in message.calls]):
        for old_text in _old_texts(value):
            if lines := list(filter(None, map(_folded, old_text.splitlines()))):
                yield lines


def _old_texts(value: object) -> Iterator[str]:
    for name, text in _strings(value):
        if name in OLD_TEXT_ARGUMENTS:
            yield text
            continue
        for block in OLD_TEXT_BLOCKS:
            yield from block.findall(text)
        for changes in PATCHED_FILE.findall(text):
            yield "\n".join([line[1:] for line in changes.splitlines() if line.startswith(("-", " "))])


def _value_of(arguments: str) -> object:
    """A custom tool, such as Codex's for patches, takes plain text in place of JSON."""
    return parse(arguments.encode(errors="replace")) or arguments


def _strings(value: object) -> Iterator[tuple[str, str]]:
    """Yields each string in a JSON value, with the name of the field that holds it."""
    pending = [("", value)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            yield name, value
        elif isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += [(name, member) for member in reversed(value)]


def _folded(text: str) -> str:
    return " ".join(text.split())
