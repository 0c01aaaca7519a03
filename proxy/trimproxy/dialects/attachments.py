"""Measures of images, audio and files that arrive as base64. URLs are never fetched."""

import binascii
import re
from io import BytesIO
from math import ceil
from typing import Any

from trimproxy.content import Media

# Characters of base64 to look at. Most headers fit the first; a JPEG's size may follow a thumbnail and a profile.
_HEADER_SPANS = (4096, 1 << 20)
_AUDIO_BYTES_A_SECOND = 8000  # 64 kbit/s, assumed of all but WAV
_PDF_BYTES_A_PAGE = 50_000  # assumed where the list of pages is compressed
_PDF_PAGE = re.compile(rb"/Type\s{0,4}/Page\b")


def image(source: Any, detail: Any = None) -> Media:
    detail = detail if isinstance(detail, str) else ""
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


def file(source: Any) -> Media:
    if (start := _payload_start(source)) is None:
        return Media("file")
    size, pages = (len(source) - start) * 3 // 4, 0
    if _decoded(source[start : start + 8]).startswith(b"%PDF"):
        pages = sum(1 for _ in _PDF_PAGE.finditer(_decoded(source[start:]))) or ceil(size / _PDF_BYTES_A_PAGE)
    return Media("file", size=size, pages=pages)


def _payload_start(source: Any) -> int | None:
    """Finds where the base64 begins, in a data URL or bare. Any other URL gives None."""
    if not source or not isinstance(source, str):
        return None
    if source.startswith("data:"):
        return source.find(",", 0, 1024) + 1
    return None if ":" in source[:32] else 0


def _decoded(text: str) -> bytes:
    """Decodes base64 that may be cut short anywhere."""
    text = "".join(text.split())
    try:
        return binascii.a2b_base64(text[: len(text) // 4 * 4])
    except ValueError:
        return b""
