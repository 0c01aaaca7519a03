"""What a request says, free of any wire format. Dialects read into these types; everything else reads only them."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

Api = str  # the name of a dialect
Role = Literal["system", "user", "assistant", "tool"]
# A provider caches a prompt by itself, or else only at marks, which a request has or lacks.
Caching = Literal["automatic", "marked", "unmarked"]
# Settings for which a provider may add to the prompt.
Feature = Literal["legacy_functions", "serial_calls", "thinking", "adaptive_thinking", "pro_reasoning", "task_budget"]


class ToolCall(Struct, gc=False, array_like=True):
    name: str
    arguments: str
    legacy: bool = False  # in the form that came before tool calls, which is framed differently


class Media(Struct, gc=False, array_like=True):
    kind: Literal["image", "audio", "file"]
    width: int = 0  # 0 if the image is elsewhere or unreadable
    height: int = 0
    detail: str = ""  # the resolution that was asked for
    size: int = 0  # bytes of audio or of a file; 0 if it is elsewhere
    pages: int = 0  # of a PDF
    seconds: int = 0  # of audio


class Message(Struct, gc=False, array_like=True):
    """One message or item. Cache markers and ids are left out, so equal content reads equal."""

    role: Role
    texts: Sequence[str] = ()  # the role's own words
    calls: Sequence[ToolCall] = ()
    results: Sequence[str] = ()  # the text of each tool result; a user message can hold them beside its own words
    name: str = ""
    media: Sequence[Media] = ()
    reasoning: Sequence[str] = ()
    sealed: int = 0  # characters of encrypted reasoning
    other: Sequence[str] = ()  # what else may reach the model, such as unknown fields
    loads: Sequence[str] = ()  # names of the deferred tools that it loads
    continues: bool = False  # may depend on the assistant step before it, though tool results lie between
    resets: bool = False  # stands for all earlier messages, which the provider then ignores
    opaque: int = 0  # characters of other encrypted content, such as search results, which is billed on every turn


class Trait(IntEnum):
    """What sets a few messages apart. It is no part of `Message`, whose fields are hashed into the store's keys."""

    NONE = 0
    LINKS = 1  # More of what it begins may come steps later.
    CALLS_FOR_CODE = 2  # Its calls are a program's. The code reads their results, so the model is not billed for them.
    EXPIRES = 3  # It is a system message that the model sees only until the next user message.


class Ids(NamedTuple):
    """The ids by which a message names others."""

    calls: Sequence[str] = ()  # These two are in the order of the message's own calls and results.
    results: Sequence[str] = ()
    pending: Sequence[str] = ()  # These calls and programs are still under way after it.
    ends: Sequence[str] = ()  # It completes these, though it is no tool result.
    callers: Sequence[str] = ()  # These programs made its calls.


class Tool(Struct):
    """A tool that the caller defines."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = {}  # a JSON Schema
    deferred: bool = False  # hidden from the model until a message loads it


class Format(Struct):
    """The JSON Schema that the answer must follow."""

    schema: Mapping[str, Any]
    name: str = ""
    description: str = ""


class Preamble(Struct):
    """What reaches the model besides messages."""

    functions: Sequence[Tool] = ()
    built_in: Sequence[str] = ()  # the type of each tool that the provider defines
    choice: Literal["auto", "none", "required", "named"] = "auto"
    chosen: str = ""  # the tool that a named choice names
    format: Format | None = None
    features: Sequence[Feature] = ()
    other: Sequence[str] = ()  # what else may reach the model
    open_ended: bool = False  # the provider adds what cannot be seen here
    keeps_reasoning: bool = False  # It asks a template to show the reasoning of earlier turns too.


class Cost(Struct, gc=False):
    """The prompt tokens of one message."""

    tokens: int
    reasoning: int = 0  # This part of `tokens` is reasoning.
    fleeting: int = 0  # the part of `tokens` that is billed only until the user speaks again


class Overhead(Struct):
    """The prompt tokens of a request besides its messages' own."""

    tokens: int
    per_answer: int = 0  # added to each assistant message that has words
    loadable: Mapping[str, int] = {}  # added to a message for each deferred tool that it loads
    open_ended: bool = False  # the provider adds what cannot be seen here, such as search results
    keeps_reasoning: bool = False  # With this, no part of a message's cost is fleeting.


class Usage(Struct, gc=False):
    """Tokens as an upstream reported them. `input` is the whole prompt, cached parts included."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    hour_write: int = 0  # This part of `cache_write` is kept for an hour, at a higher price.


class Counter(Protocol):
    """Counts as one model family does on one API. Safe to call from several threads."""

    @property
    def margin(self) -> float:
        """What counts are multiplied by until the upstream's own are known: over 1 for an unknown model."""

    @property
    def correctable(self) -> bool:
        """Whether the usage that an upstream reports may correct these counts."""

    def __hash__(self) -> int: ...

    def text(self, text: str) -> int:
        """Counts the tokens that a text adds to a message."""

    def messages(self, messages: Sequence[Message]) -> list[Cost]: ...

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        """Counts all but the messages. `instructed` says that a system message leads."""
