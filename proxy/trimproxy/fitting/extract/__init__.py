"""The extract: short lines that stand for the messages that a cut drops.

A model believes these lines, so they hold only what the user and the assistant said. No tool's output is quoted, since
it would gain the user's authority. This file chooses the lines that fit, and the others in its package write them.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice, pairwise

from msgspec.structs import replace

from trimproxy.fitting.extract import trail
from trimproxy.fitting.extract.standing import UserWords
from trimproxy.fitting.extract.to_dos import to_do_lines
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import GAP, escaped, folded, speaker_label, start_of
from trimproxy.fitting.table import Mark
from trimproxy.trimming.cut import Line

TRAIL_SHARE = 1 / 4  # The trail is sure of this much of the row that it shares with the user's other words.
CONCLUSIONS_SHARE, MOST_CONCLUSIONS = 1 / 6, 8  # The assistant's conclusions take no more of the trail than this.
LONGEST_WHOLE = 2400  # Where there is room, a message of up to this many characters is shown whole.
LONGEST_REFUSAL = 600
RECENT_ANSWERS, ANSWER_CHARACTERS, OLD_ANSWER_CHARACTERS = 8, 100, 36  # An older answer need only show that it came.
MISSES = 8  # After this many standing statements have failed to fit, their share counts as full.
# This is the order of one message's lines. Those from `IN_TRAIL` on need no mark of a gap between them.
IN_RESULTS, OWN_WORDS, IN_TRAIL, FIRST_CALL, AFTER_CALLS = -1, 0, 1, 2, 1 << 20


class Extract:
    """Covers the `dropped` messages of a request that ends at `point`. The words of those in `shown` need no line."""

    def __init__(self, prompt: Prompt, dropped: range, point: int, shown: Collection[int], has_summary: bool) -> None:
        self._prompt, self._history, self._dropped, self._point = prompt, prompt.history, dropped, point
        self._shown, self._has_summary = shown, has_summary
        self._user = UserWords(prompt, dropped, point)
        self._gap_tokens = prompt.counter.text(f"{GAP}\n")
        self._spoken: dict[int, Line] = {}  # Any source's line for a message's own words is here, by place.
        self._lines: list[Line] = []
        self._left = 0

    def lines(self, source: str, most: int) -> list[Line]:
        """Returns the lines of one source that fit in `most` tokens, the best first."""
        self._lines, self._left = [], most
        getattr(self, source)()
        return self._lines

    # The sources. Each has a row in `trimming.claims`.

    def standing_words(self) -> None:
        """What the user typed on refusing a call comes first. A rule is kept with its correction, or not at all."""
        for at, text in islice(self._user.refusals(), self._left):
            self._add([self._line(at, f"user: {start_of(text, LONGEST_REFUSAL)}", IN_RESULTS)])
        for at in () if self._has_summary else sorted(self._answers.keys() & self._shown):
            self._add(self._answer_lines(at))  # A request that is quoted whole must not read as one still to be done.
        first, misses = self._history.first_turn(), 0
        for places in self._user.standing(first if first in self._shown else None):
            misses += not self._add(self._statement_lines(places))
            if misses == MISSES:
                return
        for at in self._user.remarks():
            self._add(self._statement_lines([at]) + self._answer_lines(at))

    def to_do_list(self) -> None:
        for at, text in to_do_lines(self._prompt, self._dropped, self._point):
            if self._add([self._line(at, f"assistant's to-do list: {text}", AFTER_CALLS)]):
                break

    def other_words_and_trail(self) -> None:
        """The newest words come first and none is passed over, so none is shown without what was said after it."""
        if self._has_summary:
            return
        start, end = self._dropped.start, self._dropped.stop
        has_calls = self._history.has_results(start, end) or self._prompt.table.marked(Mark.RESULT, self._dropped)
        for_trail = int(TRAIL_SHARE * self._left) if has_calls else 0
        for age, at in enumerate(reversed(self._user.statements)):
            answer = self._answer_lines(at, ANSWER_CHARACTERS if age < RECENT_ANSWERS else OLD_ANSWER_CHARACTERS)
            if not self._add(self._statement_lines([at]) + answer, spared=for_trail):
                break
        else:
            self._make_whole(spared=max(for_trail, self._left // 2) if has_calls else 0)
        if has_calls:
            self._add_trail()

    # The user's words, and the answers to them.

    def _statement_lines(self, places: Iterable[int]) -> list[Line]:
        unsent = [at for at in places if at not in self._spoken and (at not in self._shown or at in self._user.replies)]
        statements = [(at, self._user.statements[at]) for at in unsent]
        return [self._user_line(at, statement.text, statement.is_whole) for at, statement in statements]

    def _user_line(self, at: int, text: str, is_whole: bool) -> Line:
        label, times = speaker_label("user", self._user.statements[at].speaker), self._user.times[at]
        return self._line(at, f"{label}{f' (said {times} times)' * (times > 1)}: {text}", is_whole=is_whole)

    def _make_whole(self, spared: int) -> None:
        """Replaces excerpts with their whole messages. The new line pays only for what it adds."""
        for at in reversed(self._user.statements):
            excerpt = self._spoken.get(at)
            if excerpt and not excerpt.is_whole and len(text := self._user.whole_text(at)) <= LONGEST_WHOLE:
                whole = self._user_line(at, folded(text), is_whole=True)
                self._add([replace(whole, tokens=max(0, whole.tokens - excerpt.tokens))], spared)

    @cached_property
    def _answers(self) -> dict[int, int]:
        """The place of the answer that ended each request. Without it, a finished request reads as just asked."""
        history, end, answers = self._history, self._dropped.stop, {}
        for at, following in pairwise([*history.with_words(self._dropped.start, end), end]):
            is_finished = following < end or history.starts_turn(end)
            if is_finished and (step := history.last_step(at, following)) is not None:
                answers[at] = history.answer(step)[-1]
        return answers

    def _answer_lines(self, request: int, characters: int = ANSWER_CHARACTERS) -> list[Line]:
        at = self._answers.get(request)
        if at is None or at in self._shown or at in self._spoken:
            return []
        message = self._prompt.request.message(at)
        text, is_whole = trail.start_of_answer(message, characters)
        if not text or message.calls or self._prompt.table.marked(Mark.RESULT, range(at + 1, at + 2)):
            return []
        line = self._line(at, f"{speaker_label('assistant', message.name)}: {text}", is_whole=is_whole)
        # An answer straight after its request leaves no gap ahead of either.
        return [replace(line, tokens=line.tokens - 2 * self._gap_tokens) if at == request + 1 else line]

    # The trail.

    def _add_trail(self) -> None:
        # A long chat with few calls is not searched to its start, so that the work stays in proportion to the room.
        span, has_text = self._dropped[-2 * self._left - 1 :], self._prompt.table.text_flags()
        conclusions, share = [], int(CONCLUSIONS_SHARE * self._left)
        remarks = [at for at in self._history.assistants(span.start, span.stop) if has_text[at]]
        remarks = [at for at in remarks[-share // 4 :] if at not in self._shown and at not in self._spoken]
        found = ((at, trail.conclusion(message)) for at, message in trail.newest_first(self._prompt, remarks))
        for at, text in islice(((at, text) for at, text in found if text), MOST_CONCLUSIONS):
            if (line := self._line(at, f"assistant: {text}")).tokens <= share:
                conclusions.append(line)
                share -= line.tokens
        spared, oldest = sum([line.tokens for line in conclusions]), span.stop
        for at, number, text in trail.calls_in(self._prompt, span):
            line = self._line(at, text, FIRST_CALL + number)
            if not self._add([replace(line, tokens=line.tokens - self._gap_tokens)], spared):
                break
            oldest = at
        self._add([replace(line, order=IN_TRAIL) if line.at >= oldest else line for line in conclusions])

    def _line(self, at: int, text: str, order: int = OWN_WORDS, *, is_whole: bool = False) -> Line:
        """A line's size includes the mark of a gap, which it may need ahead of it."""
        text = escaped(text)
        return Line(at, order, text, self._prompt.counter.text(f"{text}\n") + self._gap_tokens, is_whole)

    def _add(self, lines: Sequence[Line], spared: int = 0) -> bool:
        """Adds all these lines, or none if they would leave less than `spared` tokens."""
        tokens = sum([line.tokens for line in lines])
        if tokens and tokens > self._left - spared:
            return False
        self._left -= tokens
        self._lines += lines
        self._spoken |= {line.at: line for line in lines if line.order == OWN_WORDS}
        return True
