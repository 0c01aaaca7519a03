"""What each dialect's modules provide."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct

from trimproxy.content import Message, Preamble, ToolCall, Usage
from trimproxy.json_values import Json


class Reading(Protocol):
    """From the wire to `counting.content`. Any JSON reads as something: the upstream judges what is valid."""

    @property
    def PREAMBLE_FIELDS(self) -> tuple[str, ...]:
        """The top-level fields that `preamble` reads."""

    def message(self, item: Json) -> Message: ...

    def preamble(self, fields: Mapping[str, Any]) -> Preamble: ...


class Replies(Protocol):
    """What upstreams answer, and the requests and errors that the proxy writes itself."""

    def error(self, status: int, message: str, code: str | None) -> bytes: ...

    def question(self, model: str, instructions: str, text: str, max_tokens: int, *, reasoning: bool) -> Json:
        """A one-turn request. With `reasoning`, its cap has the name and the slack that reasoning models need."""

    def answer(self, body: bytes) -> str | None:
        """The text of a whole reply; None if it is an error, empty, refused or cut off."""

    def usage(self, event: Json, earlier: Usage | None) -> Usage | None:
        """What is known after a whole reply or one event of a stream, given what was known before it."""

    def failed(self, event: Json) -> bool:
        """Whether a whole reply or an event is an error."""

    @property
    def ANSWER_FIELD(self) -> str:
        """The top-level field that every whole reply has and no error does."""

    @property
    def USAGE_KEYS(self) -> tuple[str, ...]:
        """An event can have usage only if it has one of these keys, at any depth."""

    @property
    def TEXT_KEYS(self) -> tuple[str, ...]:
        """How the keys end under which a whole reply has the model's output."""

    @property
    def DELTA_KEYS(self) -> tuple[str, ...]:
        """The same for a stream."""


class Tool(Struct):
    name: str
    schema: Json


class Wishes(Struct):
    """What a request asks of its reply."""

    stream: bool
    max_tokens: int | None
    forced: Tool | None  # the tool that `tool_choice` obliges the model to call


class Completion(Struct):
    """A reply of the stub's, free of any wire format."""

    id: str
    model: str
    text: str
    calls: Mapping[str, ToolCall]  # by id
    usage: Usage
    cut_off: bool = False


class Serving(Protocol):
    """The provider's side of an API, which the stub plays. `body` is the request."""

    def check(self, body: Json) -> None:
        """Raises the Refusal with which the provider answers a history that breaks its rules."""

    def wishes(self, body: Json) -> Wishes:
        """Raises a Refusal if they cannot be met."""

    def overflow(self, body: Json, prompt: int, window: int) -> bytes | list[bytes] | None:
        """If the request does not fit: the body of the provider's 400, or the events of its failed stream."""

    def whole(self, completion: Completion) -> Json: ...

    def events(self, completion: Completion, body: Json) -> list[bytes]: ...
