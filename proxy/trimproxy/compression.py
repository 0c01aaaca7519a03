"""The content encodings that the proxy reads."""

import sys
import zlib
from collections.abc import Callable, Iterator

from trimproxy.refusal import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ERRORS = (zlib.error, zstd.ZstdError)
NO_ENCODING = ("", "identity")
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# Input is fed in pieces of this size. Otherwise each of many small frames would copy all the input after it.
PIECE = 1 << 16


DECOMPRESSORS: dict[str, Callable[[], "zlib._Decompress | zstd.ZstdDecompressor"]] = {
    "gzip": lambda: zlib.decompressobj(GZIP_OR_ZLIB),
    "deflate": lambda: zlib.decompressobj(GZIP_OR_ZLIB),
    "zstd": zstd.ZstdDecompressor,
}


def too_large(limit: int) -> Refusal:
    message = f"The request is over {limit >> 20} MiB once unpacked. Send less, or raise `max_body_mb`."
    return Refusal(413, message, "request_too_large")


class Unpacker:
    """Undoes a content encoding chunk by chunk. It raises a Refusal for bad data, or for more than `limit` bytes."""

    def __init__(self, encoding: str, limit: int) -> None:
        if encoding not in DECOMPRESSORS:
            raise Refusal(415, f"Content-Encoding {encoding!r} is not read. Use {', '.join(DECOMPRESSORS)} or none.")
        self._encoding, self._limit, self._room = encoding, limit, limit
        self._frame = DECOMPRESSORS[encoding]()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        for at in range(0, len(chunk), PIECE):
            piece = chunk[at : at + PIECE]
            while piece:
                if self._frame.eof:
                    self._frame = DECOMPRESSORS[self._encoding]()
                try:
                    unpacked = self._frame.decompress(piece, max_length=self._room + 1)
                except _ERRORS as error:
                    raise self._invalid(str(error)) from None
                self._room -= len(unpacked)
                if self._room < 0:
                    raise too_large(self._limit)
                yield unpacked
                piece = self._frame.unused_data

    def check_complete(self) -> None:
        if not self._frame.eof:
            raise self._invalid("it ends early")

    def _invalid(self, cause: str) -> Refusal:
        return Refusal(400, f"The body is not valid {self._encoding} ({cause}). Check its Content-Encoding.")


def unpack(body: bytes, encoding: str, limit: int) -> bytes:
    """Returns a whole body without its content encoding, or raises a Refusal."""
    if encoding in NO_ENCODING:
        return body
    unpacker, unpacked = Unpacker(encoding, limit), bytearray()
    for piece in unpacker.feed(body):
        unpacked += piece
    unpacker.check_complete()
    return bytes(unpacked)
