"""What the user said in the dropped messages, and which of it is **standing**: it sets a rule, states a preference or
a lasting fact, or takes one back. In a long chat those are a few sentences among a thousand.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from trimproxy.content import Message
from trimproxy.fitting import clients
from trimproxy.fitting.extract.statements import CHANGE_WEIGHT, LEAST_WORTH, Statement, statement_of
from trimproxy.fitting.linking import outcomes_at, results_for, results_of
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.table import DIGEST_BYTES, Mark

# A later statement may correct an earlier one if they share a word that at most this many statements have.
RARE, RARE_IN_A_CHANGE = 3, 12
FEW_REMARKS = 1 / 6  # Remarks stand out if they are at most this share of the user's statements.
READ_TOGETHER = 256


class UserWords:
    """`statements` has them by place, in order. One that was made several times stands only in its latest place."""

    def __init__(self, prompt: Prompt, dropped: range, point: int) -> None:
        self._prompt, self._dropped, self._point = prompt, dropped, point
        self._correction_weights = cache(Statement.correction_weights)
        self.replies = self._replies()  # These are the results of tools that ask the user.
        said = self._ranked() | {at: statement_of("", self.whole_text(at), "") for at in self.replies}
        # Two excerpts may read alike though their messages differ, so only whole statements count as repeats.
        keys = {at: (each.speaker, each.text) if each.is_whole else at for at, each in sorted(said.items())}
        times, latest = Counter(keys.values()), {key: at for at, key in keys.items()}
        self.statements = {at: said[at] for at in sorted(latest.values()) if said[at].text}
        self.times = {at: times[keys[at]] for at in self.statements}

    def whole_text(self, at: int) -> str:
        own = clients.typed_words(_own_words(self._prompt.request.message(at)))[1]
        return f"{self.replies.get(at, '')}\n{own}".strip()

    def standing(self, first: int | None) -> Iterator[list[int]]:
        """Yields the place of each statement that has a cue, the best first, and with its correction ahead of it.

        The `first` request leads. It is kept whatever it says, and so must not be left without its correction.
        """
        ranked = sorted(
            [(each.worth, at) for at, each in self.statements.items() if each.worth >= LEAST_WORTH], reverse=True
        )
        if first is not None and first in self.statements:
            yield self._correction(first)
        for _, at in ranked:
            yield [*self._correction(at), at]

    def remarks(self) -> list[int]:
        """Where a user mostly asks, the few plain remarks may be news that outdates a rule, though they have no cue."""
        remarks = [at for at, each in reversed(self.statements.items()) if each.is_remark and each.worth < LEAST_WORTH]
        return remarks if len(remarks) <= FEW_REMARKS * len(self.statements) else []

    def refusals(self) -> Iterator[tuple[int, str]]:
        """Yields what the user typed on refusing a call, newest first.

        A tool could forge the client's wording. So the words count only where the client has flagged the result too.
        """
        prompt, request, history = self._prompt, self._prompt.request, self._prompt.history
        for at in reversed(prompt.table.marked(Mark.REFUSED, self._dropped) if request.names.error_flag else ()):
            for step in history.assistants(history.unit_of(at), at)[-1:]:
                calls, results, outcomes = (
                    request.message(step).calls,
                    request.message(at).results,
                    outcomes_at(prompt, at),
                )
                typed = [
                    clients.typed_on_refusing(results[number])
                    for call, place, number, is_certain in results_of(prompt, step)
                    if place == at and is_certain and outcomes[number] == "refused"
                    if not calls[call].name.startswith(clients.SERVER_TOOL_PREFIX)
                ]
                if text := " ".join(dict.fromkeys(typed)).strip():
                    yield at, text

    def _correction(self, at: int) -> list[int]:
        """Finds the one later statement that is the most likely to overrule this one. More would flood the room."""
        scores: dict[int, float] = defaultdict(float)
        for stem in sorted(self.statements[at].stems.split(",")):
            sharing = self._places_by_stem[stem]
            for later in sharing[bisect_right(sharing, at) :] if len(sharing) <= RARE_IN_A_CHANGE else ():
                statement, least = self.statements[later], 1 if len(sharing) <= RARE else CHANGE_WEIGHT
                if least == 1 or statement.may_be_change:
                    weight = self._correction_weights(statement).get(stem, 0)
                    scores[later] += weight / len(sharing) if weight >= least else 0
        scores = {later: score for later, score in scores.items() if score}
        # A long statement shares a rare word by chance more often than a short one does.
        lengths = {later: len(self.statements[later].stems) ** 0.5 for later in scores}
        return [max(scores, key=lambda later: (scores[later] / lengths[later], later))] if scores else []

    @cached_property
    def _places_by_stem(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, statement in self.statements.items():
            for stem in statement.stems.split(",") if statement.stems else ():
                places[stem].append(at)
        return places

    def _ranked(self) -> dict[int, Statement]:
        """A statement is cached by its message and the next two, so that a later cut ranks only what is new."""
        prompt, (start, end) = self._prompt, (self._dropped.start, self._dropped.stop)
        places, known_before = prompt.history.with_words(start, end), prompt.sizer.caches.statements
        digests = prompt.table.content(start, min(self._point, end + 2))
        keys = {at: digests[(at - start) * DIGEST_BYTES : (at - start + 3) * DIGEST_BYTES] for at in places}
        ranked = {at: known for at, known in zip(places, known_before.get_all([*keys.values()]), strict=True) if known}
        has_results = prompt.history.has_results
        new = [at for at in places if at not in ranked]
        for done in range(0, len(new), READ_TOGETHER):
            batch = new[done : done + READ_TOGETHER]
            # An agent that answers with a call opens with "Got it" whatever it was told.
            answers = [
                at + 1 for at in batch if at + 1 < self._point and not has_results(at + 2, min(at + 3, self._point))
            ]
            wanted = sorted({*batch, *answers})
            messages = dict(zip(wanted, prompt.request.messages(wanted), strict=True))
            for at in batch:
                answer = messages.get(at + 1)
                opening = answer.texts[0] if answer and answer.role == "assistant" and answer.texts else ""
                ranked[at] = made = statement_of(messages[at].name, _own_words(messages[at]), opening)
                known_before.put(keys[at], made, 400 + 2 * (len(made.text) + len(made.stems)))
        return ranked

    def _replies(self) -> dict[int, str]:
        replies: dict[int, str] = {}
        for asked in self._prompt.table.marked(Mark.ASKS_USER, self._dropped):
            for at, message, number in results_for(self._prompt, asked, "asks user"):
                replies[at] = f"{replies.get(at, '')}\n{message.results[number]}"
        return {at: text for at, text in replies.items() if at in self._dropped}


def _own_words(message: Message) -> str:
    """Returns the words that the user wrote in a message, and names what was attached to it."""
    words = clients.own_texts(message.texts)
    if words and message.media and not message.results:
        words.append(f"[attached: {', '.join(media.kind for media in message.media)}]")
    return "\n".join(words)
