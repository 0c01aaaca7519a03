"""Measures images, audio, video and files that arrive as base64. URLs are never fetched."""

import binascii
import logging
import re
from contextvars import ContextVar
from io import BytesIO
from math import ceil
from typing import Any

from xxhash import xxh3_128_digest

from trimproxy.cache import Cache
from trimproxy.content import Media

# An image's size is sought in this many characters of base64. The first span holds most headers, but a JPEG's size may
# follow a thumbnail and a colour profile.
_HEADER_SPANS = (4096, 1 << 20)
_AUDIO_BYTES_A_SECOND = 8000  # All audio but WAV is assumed to have 64 kbit/s.
_VIDEO_BYTES_A_SECOND = 125_000  # All video is assumed to have 1 Mbit/s.
_UNSEEN_VIDEO_SECONDS = 10  # A video that is given by URL is assumed to last this long.

DATA_URL_IN_JSON = re.compile(rb'"data:[^",]{0,200};base64,')
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
# Base64 without a data URL is a long run of its alphabet, or several full lines of it, with a capital letter early on.
# Ordinary words never look like that.
_BARE = re.compile(r"(?=[^A-Z]{0,60}[A-Z])(?:[\w+/-]{256}|(?:[A-Za-z0-9+/]{60,76}\r?\n){4})", re.ASCII)

BYTES_A_PAGE = 50_000  # A PDF that cannot be opened is assumed to have pages of this size.
MOST_PAGES = 100_000

_is_hurried = ContextVar("is_hurried", default=False)
_known: Cache[bytes, int] = Cache(1 << 20)

# The library's complaints about a file can quote it, and no message text may be logged.
logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)


def image(source: Any, detail: Any = None) -> Media:
    detail = detail if isinstance(detail, str) else ""
    if isinstance(source, str) and source.startswith(("data:application/pdf", "data:video/", "data:audio/")):
        return file(source)  # Some gateways take any attachment as an image.
    if (start := _payload_start(source)) is not None:
        import imagesize  # type: ignore[import-untyped]

        for span in _HEADER_SPANS:
            width, height = imagesize.get(BytesIO(_decoded(source[start : start + span])), exif_rotation=False)
            if 0 < width < 1 << 31 and 0 < height < 1 << 31:
                return Media("image", int(width), int(height), detail)
    return Media("image", detail=detail)


def audio(source: Any) -> Media:
    if (start := _payload_start(source)) is None:
        return Media("audio")
    header, size = _decoded(source[start : start + 64]), (len(source) - start) * 3 // 4
    rate = int.from_bytes(header[28:32], "little") if header[8:16] == b"WAVEfmt " else 0
    return Media("audio", size=size, seconds=ceil(size / (rate or _AUDIO_BYTES_A_SECOND)))


def video(source: Any) -> Media:
    """Measures a video, which reads as a file that has a length."""
    if (start := _payload_start(source)) is None:
        return Media("file", seconds=_UNSEEN_VIDEO_SECONDS)
    size = (len(source) - start) * 3 // 4
    return Media("file", size=size, seconds=ceil(size / _VIDEO_BYTES_A_SECOND))


def file(source: Any) -> Media:
    if (start := _payload_start(source)) is None:
        return Media("file")
    if source.startswith("data:video/"):
        return video(source)
    if source.startswith("data:audio/"):
        return audio(source)
    is_pdf = _decoded(source[start : start + 8]).startswith(b"%PDF")
    pages = count_pages(_decoded(source[start:])) if is_pdf else 0
    return Media("file", size=(len(source) - start) * 3 // 4, pages=pages)


def in_unknown_field(text: str) -> Media | None:
    """Measures a string that is base64 by what it turns out to hold. Any other string gives None."""
    if not (_DATA_URL.match(text) or _BARE.match(text)):
        return None
    if text.startswith("data:image/"):
        return image(text)
    start = _payload_start(text) or 0
    header = _decoded(text[start : start + 256])
    if text.startswith(("data:audio/", "data:text/")) or header.startswith(b"%PDF") or header.isascii():
        return file(text)
    if header[8:12] == b"WAVE":
        return audio(text)
    # What is neither a picture nor text is most likely a recording.
    picture = image(text)
    return picture if picture.width else video(text)


def _payload_start(source: Any) -> int | None:
    """Finds where the base64 begins, in a data URL or bare. Any other URL gives None."""
    if not source or not isinstance(source, str):
        return None
    if source.startswith("data:"):
        return source.find(",", 0, 1024) + 1
    return None if ":" in source[:32] else 0


def _decoded(text: str) -> bytes:
    """Decodes base64 of either alphabet that may be cut short anywhere."""
    text = "".join(text.split()).replace("-", "+").replace("_", "/")
    try:
        return binascii.a2b_base64(text[: len(text) // 4 * 4])
    except ValueError:
        return b""


class _TooSlow(Exception):
    """A new PDF was met in a hurry."""


class Hurry:
    """A `with` block that is abandoned if it meets a PDF whose pages have not been counted yet.

    Counting them can be slow, so code on the event loop uses this to hand the work to a thread instead.
    """

    def __enter__(self) -> None:
        self._token = _is_hurried.set(True)

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        _is_hurried.reset(self._token)
        return kind is _TooSlow


def count_pages(pdf: bytes) -> int:
    key = xxh3_128_digest(pdf)
    if (pages := _known.get(key)) is None:
        if _is_hurried.get():
            raise _TooSlow
        pages = _stated_pages(pdf) or ceil(len(pdf) / BYTES_A_PAGE)
        _known.put(key, pages, 200)
    return pages


def _stated_pages(pdf: bytes) -> int:
    """Reads the count at the root of the page tree. It is 0 if the file is broken or locked."""
    from pypdf import PdfReader

    try:
        pages = int(PdfReader(BytesIO(pdf)).root_object["/Pages"]["/Count"])  # type: ignore[index]
    except Exception:  # A broken file can make the library raise nearly anything.
        return 0
    return pages if 0 < pages <= MOST_PAGES else 0
