"""What a request says, free of any wire format. Dialects read into these types; everything else reads only them."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

Api = str  # This is the name of a dialect.
Role = Literal["system", "user", "assistant", "tool"]
# Some providers cache any prompt automatically. Others cache only at marks, which a request may or may not have.
Caching = Literal["automatic", "marked", "unmarked"]
# These are the settings for which a provider may add to the prompt.
Feature = Literal["legacy_functions", "serial_calls", "thinking", "adaptive_thinking", "pro_reasoning", "task_budget"]


class ToolCall(Struct, gc=False, array_like=True):
    name: str
    arguments: str
    legacy: bool = False  # It is a `function_call`, the form that came before tool calls, and is framed differently.


class Media(Struct, gc=False, array_like=True):
    kind: Literal["image", "audio", "file"]
    width: int = 0  # The size is 0 if the image is given by URL or id, or cannot be read.
    height: int = 0
    detail: str = ""  # The request asks for this resolution.
    size: int = 0  # Audio or a file has this many bytes, or 0 if it is given by URL or id.
    pages: int = 0  # A PDF has this many pages.
    seconds: int = 0  # Audio or video lasts this long.


class Message(Struct, gc=False, array_like=True):
    """One message or item. Cache marks and ids are left out, so that messages with equal content are equal.

    These fields are hashed into stored keys. Neither they nor the way in which a message is read into them may change.
    """

    role: Role
    texts: Sequence[str] = ()  # These are the speaker's own words.
    calls: Sequence[ToolCall] = ()
    results: Sequence[str] = ()  # Each tool result has one text. A user message can hold results beside its own words.
    name: str = ""
    media: Sequence[Media] = ()
    reasoning: Sequence[str] = ()
    sealed: int = 0  # It has this many characters of encrypted reasoning.
    other: Sequence[str] = ()  # These other texts may reach the model too, such as those of unknown fields.
    loads: Sequence[str] = ()  # It loads the deferred tools of these names.
    continues: bool = False  # It may depend on the assistant's step before it, even if tool results lie between them.
    resets: bool = False  # It stands for all earlier messages, which the provider then ignores.
    # It has this many characters of other encrypted content, such as search results, which is billed on every turn.
    opaque: int = 0


class Trait(IntEnum):
    """What sets a few messages apart. It is no part of `Message`, whose fields are hashed into the store's keys."""

    NONE = 0
    LINKS = 1  # It starts a call or a program whose results may come several steps later.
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
    parameters: Mapping[str, Any] = {}  # This is a JSON Schema.
    deferred: bool = False  # The tool is hidden from the model until a message loads it.


class Format(Struct):
    """The JSON Schema that the answer must follow."""

    schema: Mapping[str, Any]
    name: str = ""
    description: str = ""


class Preamble(Struct):
    """What reaches the model besides messages."""

    functions: Sequence[Tool] = ()
    built_in: Sequence[str] = ()  # These are the types of the tools that the provider defines.
    choice: Literal["auto", "none", "required", "named"] = "auto"
    chosen: str = ""  # A "named" choice names this tool.
    format: Format | None = None
    features: Sequence[Feature] = ()
    other: Sequence[str] = ()  # These other texts may reach the model too.
    open_ended: bool = False  # The provider adds to the prompt what cannot be seen here, such as search results.
    keeps_reasoning: bool = False  # The request asks the template to show the reasoning of earlier turns too.


class Cost(Struct, gc=False):
    """The prompt tokens of one message."""

    tokens: int
    reasoning: int = 0  # This part of `tokens` is reasoning.
    fleeting: int = 0  # This part of `tokens` is billed only until the user speaks again.


class Overhead(Struct):
    """The prompt tokens of a request besides its messages' own."""

    tokens: int
    per_answer: int = 0  # This is added to each assistant message that has words.
    loadable: Mapping[str, int] = {}  # A message that loads one of these deferred tools costs that many tokens more.
    open_ended: bool = False  # The provider adds to the prompt what cannot be seen here, such as search results.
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

    margin: float  # Counts are multiplied by this until the upstream reports its own. It is over 1 for unknown models.
    correctable: bool  # This says whether the usage that an upstream reports may correct these counts.

    def __hash__(self) -> int: ...

    def text(self, text: str) -> int:
        """Counts the tokens that a text adds to a message."""

    def messages(self, messages: Sequence[Message]) -> list[Cost]: ...

    def overhead(self, preamble: Preamble, *, instructed: bool) -> Overhead:
        """Counts all but the messages. `instructed` says that a system message leads."""
