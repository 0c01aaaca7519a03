"""Counts for hosted models: a tokenizer for the words and a family's framing for the rest."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import add, sub

from trimproxy.content import Cost, Message, Overhead, Preamble
from trimproxy.counting.calls import add_calls
from trimproxy.counting.encodings import Encoding
from trimproxy.counting.framing import Framing
from trimproxy.counting.overhead import overhead

NAME = 1  # more for a message with a name, besides the name
LEGACY_RESULT = -1  # the same for a result, where the name takes the place of the role


class FramedCounter:
    correctable = True

    def __init__(self, framing: Framing, encoding: Encoding) -> None:
        self.margin = framing.margin
        self._framing = framing
        self._encoding = encoding
        message = framing.message
        self._frames = {
            "system": message + framing.instruction,
            "user": message,
            "assistant": message + framing.answer,
            "tool": message,
        }

    def text(self, text: str) -> int:
        count, scale = self._encoding.count(text), self._framing.scale
        return count if scale == 1 else round(count * scale)

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        return overhead(preamble, self._framing, self.text, instructed=instructed)

    def messages(self, messages: Sequence[Message]) -> list[Cost]:
        """Gathers all texts, so that the tokenizer is called once."""
        framing, frames = self._framing, self._frames
        step_frame = 0 if framing.bare_steps else framing.message
        texts: list[str] = []
        fixed_tokens: list[int] = []
        ends, reasoned = [0], []
        for message in messages:
            if message.texts:
                texts += message.texts
                fixed = frames[message.role]
            elif message.calls or message.results or message.reasoning or message.sealed:
                fixed = step_frame
            else:
                fixed = max(1, frames[message.role])  # Not even an empty message is free.
            if message.results:
                texts += message.results
                fixed += framing.result * len(message.results)
            if message.name:
                texts.append(message.name)
                fixed += LEGACY_RESULT if message.results else NAME
            if message.calls:
                fixed += add_calls(message.calls, framing, texts)
            if message.other or message.media or message.opaque:
                texts += message.other
                fixed += framing.allowance(message)
            if message.reasoning or message.sealed:
                reasoned.append(len(fixed_tokens))
            fixed_tokens.append(fixed)
            ends.append(len(texts))

        costs = list(map(Cost, map(add, fixed_tokens, self._counts(texts, ends))))
        if reasoned:
            self._add_reasoning([messages[at] for at in reasoned], [costs[at] for at in reasoned])
        return costs

    def _add_reasoning(self, messages: list[Message], costs: list[Cost]) -> None:
        texts = [text for message in messages for text in message.reasoning]
        ends = [0, *accumulate([len(message.reasoning) for message in messages])]
        for message, cost, counted in zip(messages, costs, self._counts(texts, ends), strict=True):
            # The text may be a summary of what is sealed, or all of it.
            cost.reasoning = max(counted, self._framing.encrypted(message.sealed))
            cost.fleeting = 0 if self._framing.keeps_reasoning else cost.reasoning
            cost.tokens += cost.reasoning

    def _counts(self, texts: list[str], ends: list[int]) -> Iterable[int]:
        """Counts the texts from each of `ends` to the next, in the family's tokens."""
        totals, scale = [0, *accumulate(self._encoding.count_each(texts))], self._framing.scale
        at_ends = [totals[end] for end in ends]
        counts = map(sub, at_ends[1:], at_ends)
        return counts if scale == 1 else [round(count * scale) for count in counts]
