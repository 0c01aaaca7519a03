"""Makes the row of each new message: its sizes, its digest, its kind and its pins."""

import re
from collections.abc import Sequence
from hashlib import sha256

import msgspec

from trimproxy.content import Counter, Message
from trimproxy.fitting.quoting import pinned_block
from trimproxy.fitting.table import ROW, with_loads

_pack = msgspec.msgpack.Encoder().encode


class RowMaker:
    def __init__(self, counter: Counter, pins: Sequence[str]) -> None:
        self._counter = counter
        self._pins = [re.compile(pin).search for pin in pins]

    def rows(self, messages: Sequence[Message]) -> list[bytes]:
        rows, has_pins = [], bool(self._pins)
        for message, cost in zip(messages, self._counter.messages(messages), strict=True):
            kind = _kind_of(message)
            pinned = has_pins and self._is_pinned((*message.texts, *message.results))
            is_divided = kind == b"M" or (pinned and kind not in b"US")
            carried, quoted = self._part_sizes(message, is_mixed=kind == b"M") if is_divided else (cost.tokens, 0)
            row = ROW.pack(
                cost.tokens,
                cost.fleeting,
                carried,
                quoted,
                sha256(_pack(message)).digest(),
                kind,
                pinned,
                message.media or message.sealed or message.opaque,
                message.texts,
                message.loads,
            )
            rows.append(with_loads(row, message.loads) if message.loads else row)
        return rows

    def _is_pinned(self, texts: Sequence[str]) -> bool:
        for search in self._pins:
            for text in texts:
                if search(text):
                    return True
        return False

    def _part_sizes(self, message: Message, *, is_mixed: bool) -> tuple[int, int]:
        """A step cannot cross a cut in part, so a pin in one is quoted, and a user's words leave their results."""
        block = pinned_block(message) if not is_mixed or self._is_pinned(message.results) else None
        carried = self._tokens(msgspec.structs.replace(message, results=())) if is_mixed else 0
        quoted = self._tokens(Message("user", [block + "\n\n"])) if block else 0
        return carried, quoted

    def _tokens(self, message: Message) -> int:
        return self._counter.messages([message])[0].tokens


def _kind_of(message: Message) -> bytes:
    role = message.role
    if role == "assistant":
        if message.resets:
            return b"Z"
        if message.continues:
            return b"c"
        return b"A" if message.texts or message.calls or not (message.reasoning or message.sealed) else b"t"
    if message.results:
        return b"M" if role == "user" and message.texts else b"R"
    return b"U" if role == "user" else b"S"
