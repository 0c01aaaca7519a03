"""What each dialect's modules provide."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from trimproxy.content import Ids, Message, Preamble, Trait, Usage
from trimproxy.dialects.plain import PlainReader
from trimproxy.json_values import Json


class Reading(Protocol):
    """Reads a request into the types of `content`. Any JSON reads as something: the upstream judges what is valid."""

    @property
    def PREAMBLE_FIELDS(self) -> tuple[str, ...]:
        """The top-level fields that `preamble` reads."""

    @property
    def PLAIN(self) -> PlainReader[Any]:
        """Reads the commonest items as `message` does, but faster."""

    def message(self, item: Json) -> Message: ...

    def trait(self, item: Json) -> Trait: ...

    def ids(self, item: Json) -> Ids: ...

    def preamble(self, fields: Mapping[str, Any]) -> Preamble: ...


class Replies(Protocol):
    """What upstreams answer, and the requests and errors that the proxy writes itself."""

    def error(self, status: int, message: str, code: str | None) -> bytes: ...

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        """Writes a one-turn request. With `reasoning`, its cap has the name and slack that reasoning models need."""

    def chat_fields(self, system: str | None, messages: Sequence[Json]) -> Json:
        """Writes the fields of a streamed chat of plain text, other than `model` and `stream`."""

    def text_delta(self, event: Json) -> str:
        """Returns the text that one event of a stream adds to the answer."""

    def answer(self, body: bytes) -> str | None:
        """Returns the text of a whole reply, or None if it is an error, empty, refused or cut off."""

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
        """Returns the usage after a whole reply or one event of a stream, given what was known before it."""

    def failed(self, event: Json) -> bool:
        """Says whether a whole reply or an event is an error."""

    @property
    def ANSWER_FIELD(self) -> str:
        """The top-level field that every whole reply has and no error does."""

    @property
    def USAGE_KEYS(self) -> tuple[str, ...]:
        """An event can have usage only if it has one of these keys, at any depth."""

    @property
    def TEXT_KEYS(self) -> tuple[str, ...]:
        """A whole reply has the model's output under keys that end in one of these."""

    @property
    def DELTA_KEYS(self) -> tuple[str, ...]:
        """A stream has the model's output under keys that end in one of these."""
