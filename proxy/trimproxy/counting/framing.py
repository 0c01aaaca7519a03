"""The tokens that a provider bills besides a request's words: the frames around messages and tools, and media.

Where the request does not show the size of an attachment, it is given a stated allowance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, floor, sqrt
from typing import Literal, NamedTuple

from msgspec import Struct

from trimproxy.content import Feature, Media, Message

UNSEEN_IMAGE = (1024, 1024)  # An image that is given by URL or id is assumed to have this size in pixels.
UNSEEN_PAGES = 3  # A file that is given by URL or id is assumed to have this many pages.
UNSEEN_SECONDS = 30  # Audio that is given by id is assumed to last this long.
AUDIO_TOKENS_A_SECOND = 10
VIDEO_TOKENS_A_SECOND = 300
FILE_BYTES_A_TOKEN = 3  # This rate is for a file that has no pages.
ENCRYPTED_LEAST = 8
ENCRYPTED_RATE = 0.15  # Each character of encrypted content is taken for this many tokens.


class Tiles(Struct, frozen=True):
    """The image is fitted into 2,048 pixels, its short side into 768, and then cut into 512-pixel tiles."""

    base: int
    tile: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        if detail == "low":
            return self.base
        shrink = min(1, 2048 / max(width, height), 768 / min(width, height))
        return self.base + self.tile * _cells(width * shrink, 512) * _cells(height * shrink, 512)


class LargestImage(NamedTuple):
    patches: int
    edge: int  # The long side has at most this many pixels.


class Patches(Struct, frozen=True):
    """The image is shrunk to its limit and covered with squares of `side` pixels, each costing `rate`."""

    side: int
    limit: LargestImage
    rate: float = 1
    base: int = 0
    by_detail: Mapping[str, LargestImage] = {}

    def tokens(self, width: int, height: int, detail: str) -> int:
        most, edge = self.by_detail.get(detail, self.limit)
        shrink = min(1, edge / max(width, height))
        patches = _cells(width * shrink, self.side) * _cells(height * shrink, self.side)
        if patches > most:
            # Shrink to the area of `most` patches, then further until one side is a whole number of them.
            across, down = sqrt(most * width / height), sqrt(most * height / width)
            fit = min(max(1, floor(across)) / across, max(1, floor(down)) / down)
            patches = min(most, ceil(round(across * fit, 6)) * ceil(round(down * fit, 6)))
        return self.base + ceil(round(patches * self.rate, 6))


def _cells(pixels: float, side: int) -> int:
    return max(1, ceil(round(pixels) / side))


@dataclass(frozen=True, kw_only=True, eq=False)
class Framing:
    """How one family of models frames a prompt on one API. Numbers are in tokens unless a comment says otherwise."""

    encoding: str
    scale: float = 1  # The family's own tokenizer makes this many tokens for each one of the encoding's.
    margin: float = 1

    request: int
    message: int
    answer: int = 0  # An assistant message that has words takes this many more.
    instruction: int = 0  # A system message takes this many more.

    call: int
    # A "named" call is shown to the model as the tool's name and the arguments. An "addressed" one goes to
    # `functions.NAME`, and its result names the tool again. A "rewritten" one is addressed too, but the JSON of its
    # arguments is made compact, and several calls are wrapped in one.
    call_layout: Literal["named", "addressed", "rewritten"] = "named"
    several_calls: int = 0  # A message with more than one call takes this many more, once.
    result: int
    bare_steps: bool  # If true, a message with only calls, results or reasoning has no frame of its own.

    keeps_reasoning: bool = False  # If true, the model is also shown the reasoning of earlier turns.
    envelope: int = 0  # This many characters of any encrypted content are only its wrapping.

    layout: Literal["typescript", "json"]  # Tools and schemas are shown to the model in this notation.
    tools: int
    tools_instructed: int = 0  # Tools take this many more if the prompt starts with a system message.
    tools_undescribed: int = 0  # They take this many more if the first tool has no description.
    deferring: int = 0  # They take this many more if any tool is deferred.
    choices: Mapping[str, int] = field(default_factory=dict)  # Each kind of tool choice adds this many.
    names_choice: bool = False  # If true, a choice that names a tool also costs the tokens of that name.
    names_only_tool: bool = False  # If true, requiring a call when there is one tool costs as much as naming it.
    schema: int
    schema_beside_tools: int
    schema_answer: int | None = None  # Each earlier answer takes this many more, and the tokens of the schema's name.
    features: Mapping[Feature, int] = field(default_factory=dict)

    images: Tiles | Patches
    page: int  # Each page of a PDF is given this allowance.

    def encrypted(self, characters: int) -> int:
        """Estimates the tokens in encrypted content: a fixed rate for what exceeds the envelope, with a floor."""
        if not characters:
            return 0
        return max(ENCRYPTED_LEAST, round(ENCRYPTED_RATE * (characters - self.envelope)))

    def allowance(self, message: Message) -> int:
        """Estimates the tokens of what a message holds that is neither text nor reasoning."""
        return sum(map(self._media_tokens, message.media)) + self.encrypted(message.opaque)

    def _media_tokens(self, media: Media) -> int:
        if media.kind == "image":
            width, height = (media.width, media.height) if media.width and media.height else UNSEEN_IMAGE
            return self.images.tokens(width, height, media.detail)
        if media.kind == "audio":
            return AUDIO_TOKENS_A_SECOND * (media.seconds or UNSEEN_SECONDS)
        if media.seconds:
            return VIDEO_TOKENS_A_SECOND * media.seconds
        if media.size and not media.pages:
            return ceil(media.size / FILE_BYTES_A_TOKEN)
        return self.page * (media.pages or UNSEEN_PAGES)
