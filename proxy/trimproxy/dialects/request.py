"""A request as one list of items, each still in its own bytes.

Instructions that an API keeps in a field of their own read as a leading system item, and input that is a bare string
as a user item.
"""

import copy
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from trimproxy.content import Message, Preamble, Trait
from trimproxy.dialects import raw
from trimproxy.dialects.decoding import Reading, decode_items, read_items
from trimproxy.dialects.editing import item_with
from trimproxy.dialects.layout import hashes_of, lay_out
from trimproxy.json_values import Json, as_count, as_object, as_string, encode, parse
from trimproxy.refusal import Refusal

_EMPTY = (b"null", b'""', b"[]")
# Claude Code's `metadata.user_id` names its device, its account and its session. Older versions join them like this.
_JOINED_IDS = re.compile(r"user_(?P<device_id>\w+?)_account_(?P<account_uuid>[\w-]*?)_session_(?P<session_id>[\w-]+)")
LONGEST_JOINED_IDS = 300
READ_TOGETHER = 128  # Items are decoded this many at a time, so that a long history's JSON is never all in memory.


# A piece of an outgoing request is either the bytes of some items, or the places of items that are sent as they came.
Piece = list[bytes] | range


class Names(NamedTuple):
    """What an API calls the parts of a request."""

    items: str = "messages"  # This field lists the history.
    instructions: str = ""  # This field holds the instructions. If it is empty, they are items like any other.
    text_type: str = "text"  # A content part that holds text has this type.
    result: str = "content"  # This field of an item or a block holds a tool's result.
    output_caps: tuple[str, ...] = ("max_tokens",)  # These fields limit the answer. The first that is set counts.
    error_flag: str = ""  # This field of a result says that its call failed, if the API has one.
    mark: str = ""  # This field of a content part holds a cache mark, if the API has one.


def _without_session(user_id: str) -> str:
    """Returns the account or else the device in an id of Claude Code's, and any other id as it is."""
    if user_id.startswith("{"):
        ids = as_object(parse(user_id.encode(errors="replace")))
    else:
        joined = _JOINED_IDS.fullmatch(user_id) if len(user_id) <= LONGEST_JOINED_IDS else None
        ids = joined.groupdict() if joined else {}
    if "session_id" not in ids:
        return user_id
    return as_string(ids.get("account_uuid")) or as_string(ids.get("device_id")) or user_id


class Request:
    """A body whose parts are decoded only when they are needed, so any method may raise a Refusal."""

    def __init__(self, reading: Reading, names: Names, body: bytes) -> None:
        self.reading, self.names, self.body = reading, names, body
        self._layout = layout = lay_out(body, names.items)
        # These leading items are not in the body's list. They stand for the instructions, or for input that is a bare
        # string.
        self._made: list[bytes] = []
        if names.instructions and (instructions := self.raw_field(names.instructions)) not in _EMPTY:
            self._made.append(item_with("system", instructions))
        self.has_instructions = bool(self._made)
        self._is_bare = not layout.ends and self.raw_field(names.items).startswith(b'"')
        if self._is_bare:
            self._made.append(item_with("user", self.raw_field(names.items)))
        self.hashes = hashes_of(self._made) + layout.hashes if self._made else layout.hashes
        model = self.field("model")
        if not isinstance(model, str | None):
            raise Refusal(400, "`model` must be a string.")
        self.model = model or ""

    def __len__(self) -> int:
        return len(self.hashes)

    def until(self, end: int) -> "Request":
        """Returns the request with only its first items. Its `body` stays whole, so send only what is `rewritten`."""
        earlier = copy.copy(self)
        earlier.hashes = self.hashes[:end]
        return earlier

    def with_model(self, model: str) -> "Request":
        """Returns the request with another name in `model`, which goes last if there was no such field."""
        body = raw.with_members(self.body, {"model": encode(model)}, self._layout.fields)
        return Request(self.reading, self.names, body)

    def field_names(self) -> Iterable[str]:
        return self._layout.fields.keys()

    def raw_field(self, name: str) -> bytes:
        span = self._layout.fields.get(name)
        return self.body[span[0] : span[1]] if span else b"null"

    def field(self, name: str) -> Any:
        return raw.value(self.raw_field(name)) if name in self._layout.fields else None

    def raw_item(self, at: int) -> bytes:
        if (listed := at - len(self._made)) < 0:
            return self._made[at]
        return self.body[self._layout.starts[listed] : self._layout.ends[listed]]

    def raw_items(self, start: int, end: int) -> list[bytes]:
        body, listed = self.body, slice(max(0, start - len(self._made)), max(0, end - len(self._made)))
        spans = zip(self._layout.starts[listed], self._layout.ends[listed], strict=True)
        return self._made[start:end] + [body[at:to] for at, to in spans]

    def mentions(self, text: bytes, start: int, end: int) -> bool:
        """Says whether the bytes of these items of the body's list hold this text, without copying them."""
        starts, ends, made = self._layout.starts, self._layout.ends, len(self._made)
        return self.body.rfind(text, starts[start - made], ends[end - 1 - made]) >= 0

    def size_to_count(self, places: list[int]) -> int:
        """Adds up the bytes of these items, and of all that lies outside the list."""
        starts, ends, made = self._layout.starts, self._layout.ends, len(self._made)
        outside = len(self.body) - (ends[-1] - starts[0] if starts else 0)
        return outside + sum([ends[at - made] - starts[at - made] for at in places if at >= made])

    def raw_array(self, places: Sequence[int]) -> bytes:
        """Returns these items as a JSON array."""
        return raw.array(list(map(self.raw_item, places)))

    def item(self, at: int) -> Json:
        return decode_items(self.raw_array([at]))[0]

    def message(self, at: int) -> Message:
        return self.messages([at])[0]

    def messages(self, places: Sequence[int]) -> list[Message]:
        return self.messages_and_traits(places)[0]

    def messages_and_traits(self, places: Sequence[int]) -> tuple[list[Message], list[Trait]]:
        """Decodes these items into messages, and gives the trait of each, which only sizing needs."""
        messages: list[Message] = []
        traits: list[Trait] = []
        for done in range(0, len(places), READ_TOGETHER):
            more_messages, more_traits = read_items(self.reading, self.raw_array(places[done : done + READ_TOGETHER]))
            messages += more_messages
            traits += more_traits
        return messages, traits

    def raw_preamble(self) -> bytes:
        """Returns the bytes that the preamble is read from, as a key for caches."""
        present = self._layout.fields
        return b",".join([self.raw_field(name) if name in present else b"" for name in self.reading.PREAMBLE_FIELDS])

    def preamble(self) -> Preamble:
        fields = {name: self.field(name) for name in self.reading.PREAMBLE_FIELDS if name in self._layout.fields}
        return self.reading.preamble(fields)

    def max_output(self) -> int | None:
        for name in self.names.output_caps:
            if cap := as_count(self.field(name)):
                return cap
        return None

    def user(self) -> str | None:
        """Returns the end user's id.

        It is decoded with `json`, which keeps a lone surrogate as it is, so that two different ids never read the same.
        """
        for name in ("user", "safety_identifier", "metadata"):
            if name in self._layout.fields:
                named = self.raw_field(name)
                named = raw.members(named).get("user_id", b"") if name == "metadata" else named
                if named.startswith(b'"') and raw.value(named):
                    return _without_session(json.loads(named)) if name == "metadata" else str(json.loads(named))
        return None

    def rewritten(self, pieces: list[Piece], *, has_instructions: bool, fields: Mapping[str, bytes]) -> bytes:
        """Returns the body with these items in place of its own, and with these fields changed.

        With `has_instructions`, the first item goes into the field for instructions.
        """
        items = [item for piece in pieces for item in ([self._run(piece)] if isinstance(piece, range) else piece)]
        changes = dict(fields)
        if has_instructions:
            if items[:1] != self._made[:1]:
                changes[self.names.instructions] = raw.members(items[0])["content"]
            items = items[1:]
        if items and not (self._is_bare and items == self._made[-1:]):
            changes[self.names.items] = raw.array(items)
        return raw.with_members(self.body, changes, self._layout.fields)

    def _run(self, places: range) -> bytes:
        """Returns the bytes of neighbouring items of the body's list, with the commas between them."""
        made = len(self._made)
        return self.body[self._layout.starts[places[0] - made] : self._layout.ends[places[-1] - made]]
