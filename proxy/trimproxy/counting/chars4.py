"""A count that can be checked by hand: a token for every four characters, and four for each message."""

from collections.abc import Sequence

from trimproxy.content import Cost, Message, Overhead, Preamble

CHARS_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4


class Chars4:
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
