"""Chooses the extract's lines within an allowance: the user's words first, and then the trail, newest first."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, pairwise

from trimproxy.content import Message
from trimproxy.fitting.clients import USER_TOOLS
from trimproxy.fitting.extract.lines import actions, ends_in_line, remark, start_of, user_words
from trimproxy.fitting.linking import results_of
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import escaped
from trimproxy.trimming.cut import Line
from trimproxy.trimming.squeezing import squeeze

USER_SHARE = 3 / 4
OLDEST_SHARE = 1 / 4  # If the user's words overflow their share, the oldest keep this much of it: rules come early.
USER_CHARACTERS, ANSWER_CHARACTERS, REMARK_CHARACTERS = 120, 32, 80  # A line keeps at least this much.
ANSWER_TOKENS = 12
CAUTION = 0.92  # Clips are estimates, and marks of gaps take room too.
CALL_CHARACTERS = ((6, 200), (32, 100), (math.inf, 64))  # Of the newest so many calls, each keeps so much.
LINE_TOKENS = 3  # A line has a speaker and a line break.
BATCH = 16
MISSES = 3  # After this many lines have failed to fit, the allowance counts as full.


class Extract:
    """Covers the messages from `start` to `end`, except those that are `shown` in some other way."""

    def __init__(
        self, prompt: Prompt, dropped: range, point: int, shown: Collection[int], *, is_summarised: bool = False
    ) -> None:
        start, end = dropped.start, dropped.stop
        self._prompt, self._history, self._start, self._end, self._shown = prompt, prompt.history, start, end, shown
        self._messages: dict[int, Message] = {}
        self._said = prompt.history.with_words(start, end)  # The user says something in these.
        self._lines: list[Line] = []
        self._left = 0

    def lines(self, source: str, most: int) -> list[Line]:
        lines: list[Line] = getattr(self, source)(most)
        return lines

    def other_words_and_trail(self, allowance: int) -> list[Line]:
        """Returns the lines that fit, the most wanted first."""
        self._left = allowance = int(CAUTION * allowance)
        said = self._add_user_words(int(USER_SHARE * allowance))
        answers = self._answers(said)
        # The answers get their least room ahead of the calls, and whatever the calls leave over.
        for_answers = min(len(answers) * ANSWER_TOKENS, self._left // 2)
        self._add(self._calls(), self._left - for_answers)
        remarks = self._remarks(answers)
        self._add_starts(
            answers,
            max(for_answers, self._left * len(answers) // max(1, len(answers) + len(remarks))),
            ANSWER_CHARACTERS,
        )
        self._add_starts(remarks, self._left, REMARK_CHARACTERS)
        return self._lines

    def _add_user_words(self, share: int) -> list[int]:
        """Returns the places of the messages that got a line."""
        most_lines = share // LINE_TOKENS
        places = [at for at in self._said if at not in self._shown]
        if len(places) > most_lines:
            places = places[: most_lines // 4] + places[-most_lines:] if most_lines else []
        self._read(places)
        words = {at: user_words(self._messages[at]) for at in places}
        for asked in self._prompt.table.asking_user():
            for at, message, index in results_of(self._prompt, asked, USER_TOOLS) if asked >= self._start else ():
                if at < self._end:
                    words[at] = f"{message.results[index - len(message.texts)]}\n{words.get(at, '')}"

        clips = self._clips(words, share, USER_CHARACTERS)

        def lines(places: Iterable[int]) -> Iterator[Line]:
            return (Line(at, 0, f"user: {ends_in_line(words[at], clips[at])}", 0) for at in places if words[at].strip())

        places, before = sorted(words), self._left
        oldest = self._add(lines(places[:1]), share)  # The very first may exceed the share of the oldest.
        oldest += self._add(lines(places[1:]), int(OLDEST_SHARE * share) - (before - self._left), misses=1)
        later = [at for at in reversed(places) if not oldest or at > oldest[-1]]
        return oldest + self._add(lines(later), share - (before - self._left))

    def _answers(self, said: list[int]) -> dict[int, str]:
        """Finds the answer that ended each request, newest first. Without one, a finished task reads as just asked."""
        history = self._history
        requests = {*said, *[at for at in self._shown if self._start <= at < self._end and history.is_user(at)]}
        answers = []
        for at, following in pairwise([*self._said, self._end]):
            is_finished = following < self._end or history.starts_turn(self._end)
            if at in requests and is_finished and (answer := history.last_answer(at, following)) is not None:
                answers.append(answer)
        answers = [at for at in reversed(answers) if at not in self._shown]
        self._read(answers)
        return {at: text for at in answers if (text := remark(self._messages[at]))}

    def _add_starts(self, texts: dict[int, str], share: int, least: int) -> None:
        """Adds a line with the start of each of the assistant's texts, as long as the share allows."""
        clips = self._clips(texts, share, least)
        self._add((Line(at, 0, f"assistant: {start_of(text, clips[at])}", 0) for at, text in texts.items()), share)

    def _clips(self, texts: dict[int, str], share: int, least: int) -> dict[int, int]:
        """Says how many characters each text may keep: short texts stay whole, and long ones split the rest."""
        tokens = self._history.sizes
        sizes = {at: min(tokens[at], len(text)) + LINE_TOKENS for at, text in texts.items()}
        aims, _ = squeeze(sizes, int(CAUTION * share), lambda _, aim: aim, smallest=0)
        return {
            at: max(least, len(text) * (aims[at] - 2 * LINE_TOKENS) // sizes[at]) if at in aims else len(text)
            for at, text in texts.items()
        }

    def _calls(self) -> Iterator[Line]:
        """A call that was made several times has one line, in its latest place."""
        seen: set[str] = set()
        for at in self._assistants():
            lines = actions(self._messages[at], next(clip for newest, clip in CALL_CHARACTERS if len(seen) < newest))
            for order, text in reversed(list(enumerate(lines, 1))):
                if text not in seen:
                    seen.add(text)
                    yield Line(at, order, text, 0)

    def _remarks(self, answers: Collection[int]) -> dict[int, str]:
        """Finds the assistant's other words, newest first, and no more of them than might fit."""
        has_text = self._prompt.table.text_flags()
        places = self._assistants(lambda at: has_text[at] and at not in answers and at not in self._shown)
        remarks = ((at, text) for at in places if (text := remark(self._messages[at])))
        return dict(islice(remarks, self._left // ANSWER_TOKENS))

    def _assistants(self, is_wanted: Callable[[int], object] = lambda at: True) -> Iterator[int]:
        """Yields the assistant's messages that are wanted, newest first, and reads them a batch at a time.

        It stops early in a long chat with few calls, so that the work stays in proportion to the allowance.
        """
        earliest = max(self._start, self._end - 2 * self._left)
        for end in range(self._end, earliest, -BATCH):
            self._read(places := list(filter(is_wanted, self._history.assistants(max(earliest, end - BATCH), end))))
            yield from reversed(places)

    def _add(self, lines: Iterable[Line], share: int, misses: int = MISSES) -> list[int]:
        """Adds lines until the share is spent, and returns their places."""
        count, added = self._prompt.counter.text, []
        for line in lines if share >= LINE_TOKENS else ():
            line = line._replace(text=escaped(line.text), tokens=count(f"{escaped(line.text)}\n"))
            if line.tokens <= share:
                self._lines.append(line)
                added.append(line.at)
                share, self._left = share - line.tokens, self._left - line.tokens
            elif not (misses := misses - 1):
                break
        return added

    def _read(self, places: list[int]) -> None:
        if places := [at for at in places if at not in self._messages]:
            self._messages.update(zip(places, self._prompt.request.messages(places), strict=True))
