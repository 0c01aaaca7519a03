"""A simulated prompt cache, with the rules of the provider that a request is meant for.

Most servers hold every prefix, here of whole messages. Anthropic writes an entry only at a mark, and looks for one at
each mark and at the blocks just ahead of it. OpenAI, from GPT-5.6 on, marks the newest input itself, and looks at each
mark and at the ends of the latest inputs. No entry expires, and none is too small, so that a lab's prompts can hit.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_128

from trimproxy.cache import Cache
from trimproxy.content import Message, Preamble
from trimproxy.dialects import Request
from trimproxy.dialects.editing import MARK_FIELDS
from trimproxy.dialects.marks import ANTHROPIC_FIELD, OPENAI_FIELD, field_that_caches, openai_mode
from trimproxy.json_values import Json, as_objects

MAX_BYTES = 16 << 20
ENTRY_BYTES = 200
LOOK_BACK = 20  # Anthropic counts blocks, and OpenAI the ends of inputs.


class _Boundary(NamedTuple):
    """A place in a prompt at which an entry can end."""

    prefix: bytes  # This is the hash of all that comes before.
    tokens: int
    is_marked: bool
    ends_input: bool


class PromptCache:
    def __init__(self) -> None:
        self._entries: Cache[bytes, int] = Cache(MAX_BYTES)  # Each entry holds the number of tokens in its prefix.

    def use(
        self, request: Request, preamble: Preamble, messages: Sequence[Message], sizes: Sequence[int]
    ) -> tuple[int, int]:
        """Returns the tokens read and those billed as written. `sizes` are the preamble's, and then each message's."""
        field = field_that_caches(request)
        boundaries = list(_boundaries(request, preamble, messages, sizes, field))
        written, sought = _written_and_sought(request, boundaries, field)
        read = max([self._entries.get(boundary.prefix) or 0 for boundary in sought], default=0)
        for boundary in written:
            self._entries.put(boundary.prefix, boundary.tokens, ENTRY_BYTES)
        read, reached = min(read, sum(sizes)), max([boundary.tokens for boundary in written], default=0)
        return read, max(0, reached - read) if field else 0


def _written_and_sought(
    request: Request, boundaries: list[_Boundary], field: str | None
) -> tuple[list[_Boundary], list[_Boundary]]:
    if field is None:
        return boundaries, boundaries
    marks = [at for at, boundary in enumerate(boundaries) if boundary.is_marked]
    if field == ANTHROPIC_FIELD:
        marks += [len(boundaries) - 1] if request.field(ANTHROPIC_FIELD) else []
        sought = [boundary for at in marks for boundary in boundaries[: at + 1][-LOOK_BACK:]]
        return [boundaries[at] for at in marks], sought
    marked = [boundaries[at] for at in marks]
    inputs = [boundary for boundary in boundaries if boundary.ends_input] if openai_mode(request) == "implicit" else []
    return marked + inputs[-1:], marked + inputs[-1 - LOOK_BACK :]


def _boundaries(
    request: Request, preamble: Preamble, messages: Sequence[Message], sizes: Sequence[int], field: str | None
) -> Iterator[_Boundary]:
    chain, tokens = xxh3_128(repr((request.model, preamble)).encode()), sizes[0]
    yield _Boundary(chain.digest(), tokens, any(field in tool for tool in as_objects(request.field("tools"))), False)
    for at, (message, size) in enumerate(zip(messages, sizes[1:], strict=True)):
        is_input = message.role != "assistant"
        blocks = _blocks(request, at, field) if field else [(repr(message), False)]
        whole, done = sum([len(text) for text, _ in blocks]), 0
        for text, is_marked in blocks:
            chain.update(text.encode(errors="replace"))
            done += len(text)
            # OpenAI takes no mark on what the model wrote.
            is_marked = is_marked and (is_input or field != OPENAI_FIELD)
            yield _Boundary(chain.digest(), tokens + size * done // whole, is_marked, is_input and done == whole)
        tokens += size


def _blocks(request: Request, at: int, field: str) -> list[tuple[str, bool]]:
    """Spells out each block of an item, and says whether it is marked. A string is the same as one block of text."""
    item, names = request.item(at), request.names
    name = "content" if "content" in item else names.result
    content = item.get(name)
    parts: list[Json]
    parts = [{"type": names.text_type, "text": content}] if isinstance(content, str) else as_objects(content) or [{}]
    rest = _unmarked({key: value for key, value in item.items() if key != name})
    return [
        (repr((rest, _unmarked(part))), bool(part.get(field) or (part is parts[-1] and item.get(field))))
        for part in parts
    ]


def _unmarked(fields: Json) -> list[tuple[str, object]]:
    return sorted((key, value) for key, value in fields.items() if key not in MARK_FIELDS)
