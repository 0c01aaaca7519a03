"""Makes the row of each new message: its size, its hashes, its kind and its marks. `table` describes a row."""

import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from trimproxy.content import Counter, Message, Trait
from trimproxy.dialects.decoding import error_flags
from trimproxy.fitting import clients
from trimproxy.fitting.hashing import digests_and_fingerprints
from trimproxy.fitting.table import ROW, Mark, with_loads
from trimproxy.trimming import kinds
from trimproxy.trimming.history import Words

# A message of up to this many bytes, such as "Yes, go ahead", is no request of its own. The limit is in bytes of UTF-8
# because those follow a text's tokens better than characters do, in any script.
FEW_WORDS = 48

_MARKS: dict[str | None, int] = {
    None: 0,
    "": 0,
    "aside": 0,
    "pin": Mark.PIN | Mark.FROM_AGENT,
    "skill": Mark.PIN,
    "asks user": Mark.ASKS_USER,
    "result": Mark.RESULT,
    "failed": Mark.FAILED,
    "refused": Mark.REFUSED,
}


def outcomes_of(message: Message, item: bytes, error_flag: str) -> Iterable[clients.Outcome]:
    """Gives the outcome of each result that a message holds, or else of the one that it holds as text."""
    if error_flag and message.results:
        flags = error_flags(item, error_flag)
        return [clients.outcome_of(result, number in flags) for number, result in enumerate(message.results)]
    return map(clients.outcome_of, message.results or [clients.written_result(message.texts)])


class RowMaker:
    def __init__(self, counter: Counter, pins: Sequence[str], error_flag: str, has_lasting_digests: bool) -> None:
        self._counter, self._error_flag, self._has_lasting_digests = counter, error_flag, has_lasting_digests
        self._pins = [re.compile(pin).search for pin in pins]

    def rows(
        self,
        messages: Sequence[Message],
        traits: Sequence[Trait],
        places: Sequence[int],
        raw_item: Callable[[int], bytes],
    ) -> list[bytes]:
        """This runs for every message of a conversation that is new, so it makes few calls."""
        rows: list[bytes] = []
        pack_row, has_pins = ROW.pack, bool(self._pins)
        hashes = digests_and_fingerprints(messages, is_lasting=self._has_lasting_digests)
        costs = self._counter.messages(messages)
        for message, cost, trait, digest, fingerprint in zip(messages, costs, traits, *hashes, strict=True):
            role, spoken, words, marks = message.role, 0, 0, 0
            if role == "assistant":
                kind = _kind_of_assistant(message)
                if message.texts and not message.calls and clients.COMMAND_END.search(message.texts[-1][-48:]):
                    marks = Mark.COMMAND
                for call in message.calls:
                    marks |= _MARKS[clients.tool_purpose(call.name)]
                    marks |= Mark.TO_DO if clients.may_hold_to_dos(call) else 0
            elif message.results and not (role == "user" and message.texts):
                kind = kinds.RESULTS
            elif role == "user":
                kind, words, marks = _of_user(message)
                spoken = self._spoken_tokens(message) if message.results else cost.tokens
            else:  # A system message with no text sets up tools, or stands for history.
                kind, marks = kinds.SYSTEM, 0 if message.texts else Mark.PIN
            if message.results or marks & Mark.RESULT:
                item = raw_item(places[len(rows)]) if self._error_flag else b""
                for outcome in outcomes_of(message, item, self._error_flag):
                    marks |= _MARKS[outcome]
            if has_pins and any(map(self.is_pinned_by_policy, (*message.texts, *message.results))):
                marks |= Mark.PIN
            row = pack_row(
                cost.tokens,
                cost.reasoning,
                cost.fleeting,
                spoken,
                digest,
                fingerprint,
                kind.encode(),
                words,
                trait,
                marks,
                message.media or message.sealed or message.opaque,
                message.texts,
                message.loads,
            )
            rows.append(with_loads(row, message.loads) if message.loads else row)
        return rows

    def is_pinned_by_policy(self, text: str) -> bool:
        return any(search(text) for search in self._pins)

    def _spoken_tokens(self, message: Message) -> int:
        return self._counter.messages([msgspec.structs.replace(message, results=())])[0].tokens


def _kind_of_assistant(message: Message) -> str:
    if message.resets:
        return kinds.COMPACTION
    if message.continues:
        return kinds.DEPENDENT
    if message.texts or message.calls or not (message.reasoning or message.sealed):
        return kinds.ASSISTANT
    return kinds.REASONING


def _of_user(message: Message) -> tuple[str, Words, int]:
    """Returns the kind of a user message, how much it says of its own, and its marks."""
    own_bytes = marks = 0
    for text, purpose in zip(message.texts, clients.purposes_of(message.texts), strict=True):
        marks |= _MARKS[purpose]
        if purpose is None:
            reminder = clients.REMINDER.search(text, 0, FEW_WORDS + clients.LONGEST_REMINDER_OPENING)
            own_bytes += len(text[: reminder.start() if reminder else FEW_WORDS + 1].encode(errors="replace"))
    kind = kinds.RESULTS_AND_WORDS if message.results else kinds.USER
    if own_bytes:
        return kind, Words.REQUEST if own_bytes > FEW_WORDS else Words.FEW, marks & ~Mark.RESULT
    # Only a result that names its tool is surely no question of the user's, and so may be shortened as a step's.
    is_result = marks & Mark.RESULT and not message.results and clients.NAMED_RESULT.match(message.texts[0])
    return kinds.RESULTS if is_result else kind, Words.NONE, marks
