"""Makes the row of each new message."""

import re
from collections.abc import Sequence

import msgspec

from trimproxy.content import Counter, Message, Trait
from trimproxy.fitting.clients import LONGEST_REMINDER_OPENING, REMINDER, SKILL_TOOLS, USER_TOOLS, purpose_of
from trimproxy.fitting.hashing import digests_and_fingerprints
from trimproxy.fitting.table import ROW, with_loads
from trimproxy.trimming import kinds
from trimproxy.trimming.history import Words

FEW_WORDS = 48  # This is in bytes of UTF-8, which follow a text's tokens in any script better than characters do.


class RowMaker:
    def __init__(self, counter: Counter, pins: Sequence[str], has_lasting_digests: bool) -> None:
        self._counter, self.has_lasting_digests = counter, has_lasting_digests
        self._pins = [re.compile(pin).search for pin in pins]

    def rows(self, messages: Sequence[Message], traits: Sequence[Trait]) -> list[bytes]:
        """This runs for every message of a conversation that is new, so it makes few calls."""
        rows, pack_row, has_pins = [], ROW.pack, bool(self._pins)
        hashes = digests_and_fingerprints(messages, is_lasting=self.has_lasting_digests)
        costs = self._counter.messages(messages)
        for message, cost, trait, digest, fingerprint in zip(messages, costs, traits, *hashes, strict=True):
            role, spoken, words = message.role, 0, 0
            has_pin = asks_user = False
            if role == "assistant":
                kind = _kind_of_assistant(message)
                for call in message.calls:
                    has_pin = has_pin or call.name in SKILL_TOOLS
                    asks_user = asks_user or call.name in USER_TOOLS
            elif message.results and not (role == "user" and message.texts):
                kind = kinds.RESULTS
            elif role == "user":
                kind = kinds.RESULTS_AND_WORDS if message.results else kinds.USER
                words, has_pin = _words_and_pin(message.texts)
                spoken = self._spoken_tokens(message) if message.results else cost.tokens
            else:
                kind, has_pin = kinds.SYSTEM, not message.texts  # With no text, it sets up tools or stands for history.
            if has_pins and not has_pin:
                has_pin = any(map(self.is_pinned_by_policy, (*message.texts, *message.results)))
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
                has_pin,
                asks_user,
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


def _words_and_pin(texts: Sequence[str]) -> tuple[Words, bool]:
    own_bytes, has_pin = 0, False
    for text in texts:
        if (purpose := purpose_of(text)) is None:
            reminder = REMINDER.search(text, 0, FEW_WORDS + LONGEST_REMINDER_OPENING)
            own_bytes += len(text[: reminder.start() if reminder else FEW_WORDS + 1].encode(errors="replace"))
        elif purpose != "aside":
            has_pin = True
    if own_bytes > FEW_WORDS:
        return Words.REQUEST, has_pin
    return Words.FEW if own_bytes else Words.NONE, has_pin
