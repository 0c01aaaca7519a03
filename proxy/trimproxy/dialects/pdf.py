"""Counts the pages of a PDF. That can be slow, so work on the event loop may ask to be spared it."""

import logging
from contextvars import ContextVar
from io import BytesIO
from math import ceil

from xxhash import xxh3_128_digest

from trimproxy.cache import Cache

BYTES_A_PAGE = 50_000  # This is assumed of a file that cannot be opened.
MOST_PAGES = 100_000

_is_hurried = ContextVar("is_hurried", default=False)
_known: Cache[bytes, int] = Cache(1 << 20)

# The library's complaints about a file can quote it, and no message text may be logged.
logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)


class _TooSlow(Exception):
    """A new PDF was met in a hurry."""


class Hurry:
    """A `with` block that is abandoned if it meets a PDF that has not been counted yet."""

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
