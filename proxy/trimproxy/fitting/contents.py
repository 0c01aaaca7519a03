"""Reads from a prompt's messages what a cut needs to know beyond their sizes. Little of it is asked of most."""

from collections.abc import Collection, Iterator, Sequence

from xxhash import xxh3_128_digest

from trimproxy.content import Message
from trimproxy.fitting.clients import purposes_of
from trimproxy.fitting.extract import Extract
from trimproxy.fitting.linking import links_of, results_for
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import LONGEST_NAME, is_one_line, quote_frame
from trimproxy.fitting.shortening import shortened
from trimproxy.fitting.table import Mark
from trimproxy.trimming.cut import LineWriter, Link, Part, Pin


def quotable(message: Message, number: int) -> str:
    """Returns the text that a `Part`'s number stands for. A message's results follow its own texts."""
    return message.texts[number] if number < len(message.texts) else message.results[number - len(message.texts)]


class PromptContents:
    """A part's size includes what its quote adds to it."""

    def __init__(self, prompt: Prompt, *, is_stepped: bool, is_summarised: bool) -> None:
        self._prompt, self._is_stepped, self._is_summarised = prompt, is_stepped, is_summarised
        self._own_words: dict[int, Sequence[Part]] = {}

    def pins(self) -> Sequence[Pin]:
        pins = {pin.part: pin for at in self._prompt.table.marked(Mark.PIN) for pin in self._pins_from(at)}
        return sorted((pin for pin in pins.values() if pin.part.at >= self._prompt.history.head), key=_place)

    def links(self) -> Sequence[Link]:
        return links_of(self._prompt)

    def discarded_reasoning(self) -> list[int]:
        """Only a stepped cut is sure to be new. Any other may equal the last, whose reasoning then still counts."""
        prompt, writing = self._prompt, self._prompt.dialect.writing
        is_discarded = self._is_stepped and writing.removes_void_reasoning and writing.binds_reasoning(prompt.request)
        return prompt.table.reasoning() if is_discarded else []

    def digest(self, at: int) -> bytes:
        return self._prompt.table[at].digest

    def own_words(self, at: int) -> Sequence[Part]:
        if at not in self._own_words:
            message = self._prompt.request.message(at)
            indexes = [index for index, purpose in enumerate(self._purposes(message)) if purpose is None]
            self._own_words[at] = [self._part(at, message, index) for index in indexes]
        return self._own_words[at]

    def spoken_tokens(self, at: int) -> int:
        return self._prompt.table[at].spoken

    def shortened_tokens(self, at: int, aim: int) -> int:
        return shortened(self._prompt, at, aim)[1]

    def extract(self, dropped: range, point: int, shown: Collection[int]) -> LineWriter:
        return Extract(self._prompt, dropped, point, shown, has_summary=self._is_summarised).lines

    def _pins_from(self, at: int) -> Iterator[Pin]:
        """Yields the pins in this message, and the results of the skills that it loads."""
        prompt = self._prompt
        if prompt.history.is_system(at):
            if prompt.history.sizes[at]:
                yield Pin(Part(at, None, prompt.history.sizes[at]), self.digest(at))
            return
        message = prompt.request.message(at)
        for index, purpose in enumerate(self._purposes(message)):
            if purpose in ("pin", "skill"):
                yield self._pin(at, message, index, is_skill=purpose == "skill")
        for index, text in enumerate(message.results, len(message.texts)):
            if prompt.sizer.row_maker.is_pinned_by_policy(text):
                yield self._pin(at, message, index)
        if message.calls:
            for place, result, number in results_for(prompt, at, "skill"):
                yield self._pin(place, result, len(result.texts) + number, is_skill=True)

    def _purposes(self, message: Message) -> list[str | None]:
        purposes = purposes_of(message.texts) if message.role == "user" else [None] * len(message.texts)
        is_pinned = self._prompt.sizer.row_maker.is_pinned_by_policy
        return [
            "pin" if purpose != "skill" and is_pinned(text) else purpose
            for purpose, text in zip(purposes, message.texts, strict=True)
        ]

    def _pin(self, at: int, message: Message, index: int, *, is_skill: bool = False) -> Pin:
        key = xxh3_128_digest(quotable(message, index).encode(errors="surrogatepass"))
        return Pin(self._part(at, message, index), key, is_skill)

    def _part(self, at: int, message: Message, index: int) -> Part:
        text, is_only_text = quotable(message, index), len(message.texts) + len(message.results) == 1
        is_all = is_only_text and not (message.calls or message.media or message.reasoning or message.sealed)
        tokens = self._prompt.history.sizes[at] if is_all else self._prompt.counter.text(text)
        return Part(
            at,
            index,
            tokens + len(message.name[:LONGEST_NAME]) + quote_frame(self._prompt.counter, is_one_line(text)),
            index >= len(message.texts),
        )


def _place(pin: Pin) -> tuple[int, int]:
    return pin.part.at, pin.part.number or 0
