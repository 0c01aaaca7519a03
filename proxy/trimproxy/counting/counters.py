"""Chooses a model's counter, and defines the simplest one."""

from collections.abc import Sequence
from functools import cache
from threading import Lock

from trimproxy.content import Api, Cost, Counter, Message, Overhead, Preamble
from trimproxy.counting.encodings import load_encoding
from trimproxy.counting.families import framing_for
from trimproxy.counting.framed import FramedCounter
from trimproxy.counting.framing import Framing

CHARS_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4


class Chars4:
    """A count that can be checked by hand: a token for every four characters, and four for each message."""

    margin = 1.0
    correctable = False

    def text(self, text: str) -> int:
        return tokens_in(len(text))

    def messages(self, messages: Sequence[Message]) -> list[Cost]:
        return [Cost(tokens_in(_characters(message)) + TOKENS_PER_MESSAGE) for message in messages]

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        return Overhead(0)


def _characters(message: Message) -> int:
    texts = (*message.texts, *message.results, *message.reasoning, *message.other)
    return sum(map(len, texts)) + sum(len(call.name) + len(call.arguments) for call in message.calls)


def tokens_in(characters: int) -> int:
    return -(-characters // CHARS_PER_TOKEN)


_CHARS4 = Chars4()
# Each tokenizer has its own lock, so that it loads only once and a slow download holds up no other.
_locks: dict[str, Lock] = {}


def counter_for(model: str, tokenizer: str | None, api: Api) -> Counter:
    """Returns a model's counter, which is the same object for the same framing and tokenizer.

    It blocks while the tokenizer loads, and raises SetupError if that fails.
    """
    if tokenizer == "chars4":
        return _CHARS4
    framing = framing_for(model, api)
    tokenizer = tokenizer or framing.encoding
    with _locks.setdefault(tokenizer, Lock()):
        return _templated(tokenizer) if tokenizer.startswith("hf:") else _framed(framing, tokenizer)


@cache
def _framed(framing: Framing, tokenizer: str) -> Counter:
    return FramedCounter(framing, load_encoding(tokenizer))


@cache
def _templated(tokenizer: str) -> Counter:
    from trimproxy.counting.huggingface import load

    return load(tokenizer.removeprefix("hf:"))
