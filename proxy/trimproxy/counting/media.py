"""What images, audio, video and files cost. Where the request does not tell, the cost is a stated allowance."""

from collections.abc import Mapping
from math import ceil, floor, sqrt
from typing import NamedTuple

from msgspec import Struct

from trimproxy.content import Media

UNSEEN_IMAGE = (1024, 1024)  # pixels assumed of an image given by URL or id
UNSEEN_PAGES = 3  # assumed of a file given by URL or id
UNSEEN_SECONDS = 30  # assumed of audio given by id
AUDIO_TOKENS_A_SECOND = 10
VIDEO_TOKENS_A_SECOND = 300
FILE_BYTES_A_TOKEN = 3  # of a file with no pages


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
    edge: int  # pixels of the long side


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


def media_tokens(media: Media, images: Tiles | Patches, page: int) -> int:
    if media.kind == "image":
        width, height = (media.width, media.height) if media.width and media.height else UNSEEN_IMAGE
        return images.tokens(width, height, media.detail)
    if media.kind == "audio":
        return AUDIO_TOKENS_A_SECOND * (media.seconds or UNSEEN_SECONDS)
    if media.seconds:
        return VIDEO_TOKENS_A_SECOND * media.seconds
    if media.size and not media.pages:
        return ceil(media.size / FILE_BYTES_A_TOKEN)
    return page * (media.pages or UNSEEN_PAGES)
