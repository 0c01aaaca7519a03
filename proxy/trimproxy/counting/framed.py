"""Counts for hosted models: a tokenizer for the words and a family's framing for the rest."""

from collections.abc import Sequence
from itertools import accumulate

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
        return round(self._encoding([text])[0] * self._framing.scale)

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        return overhead(preamble, self._framing, self.text, instructed=instructed)

    def messages(self, messages: Sequence[Message]) -> list[Cost]:
        """Gathers all texts, so that the tokenizer is called once."""
        framing, frames = self._framing, self._frames
        step_frame = 0 if framing.bare_steps else framing.message
        texts: list[str] = []
        spans = []  # for each message: its fixed tokens, where its texts end and where its reasoning ends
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
            end = len(texts)
            texts += message.reasoning
            spans.append((fixed, end, len(texts), message.sealed))

        totals = [0, *accumulate(self._encoding(texts))]
        scale, start, costs = framing.scale, 0, []
        for fixed, end, reasoning_end, sealed in spans:
            tokens = fixed + round((totals[end] - totals[start]) * scale)
            if sealed or reasoning_end > end:
                # The text may be a summary of what is sealed, or all of it.
                thought = max(round((totals[reasoning_end] - totals[end]) * scale), framing.encrypted(sealed))
                costs.append(Cost(tokens + thought, thought, 0 if framing.keeps_reasoning else thought))
            else:
                costs.append(Cost(tokens))
            start = reasoning_end
        return costs
