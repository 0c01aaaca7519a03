"""Reads plain items: those that hold only text, calls, results and reasoning, in a shape that a schema describes.

Most items are plain, and a schema reads them several times faster than a draft does. Both must give the same message.
A plain item has no trait.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec import Struct, convert
from msgspec.json import Decoder

from trimproxy.content import Message
from trimproxy.json_values import Json

T = TypeVar("T")


class Shape(Struct, gc=False, forbid_unknown_fields=True):
    """An unknown field may reach the model, so an object that has one is not plain."""


class TextPart(Shape):
    type: Literal["text"]
    text: str
    cache_control: Any = None


class _HasText(Protocol):
    text: str


def words_of(content: str | Sequence[_HasText] | None) -> tuple[str, ...]:
    """Returns a string, or the `text` of each part, leaving out what is empty."""
    if isinstance(content, str):
        return (content,) if content else ()
    return tuple([part.text for part in content if part.text]) if content else ()


def result_of(content: str | Sequence[_HasText] | None) -> str:
    """Returns a tool's result as one text."""
    return content if isinstance(content, str) else "\n".join(words_of(content))


class PlainReader(Generic[T]):
    """`to_message` raises a ValueError for an item that has the shape and is still not plain."""

    def __init__(self, shape: type[T], to_message: Callable[[T], Message]) -> None:
        self._shape, self._to_message = shape, to_message
        self._decode = Decoder(list[shape], float_hook=float).decode  # type: ignore[valid-type]

    def messages(self, array: bytes) -> list[Message] | None:
        """Reads a JSON array, or returns None unless it is well formed and all its items are plain."""
        try:
            return list(map(self._to_message, self._decode(array)))
        except (ValueError, RecursionError):
            return None

    def message(self, item: Json) -> Message | None:
        try:
            return self._to_message(convert(item, self._shape))
        except ValueError:
            return None
