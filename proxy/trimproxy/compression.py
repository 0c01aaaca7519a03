"""The content encodings that the proxy reads."""

import sys
import zlib
from collections.abc import Callable
from typing import Protocol

from trimproxy.refusal import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ERRORS = (zlib.error, zstd.ZstdError, EOFError)
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
PIECE = 1 << 16  # input is fed in pieces, or each of many small frames would copy all that follows it


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


DECOMPRESSORS: dict[str, Callable[[], Decompressor]] = {
    "gzip": lambda: zlib.decompressobj(GZIP_OR_ZLIB),
    "deflate": lambda: zlib.decompressobj(GZIP_OR_ZLIB),
    "zstd": zstd.ZstdDecompressor,
}


def too_large(limit: int) -> Refusal:
    message = f"The request is over {limit >> 20} MiB once unpacked. Send less, or raise `max_body_mb`."
    return Refusal(413, message, "request_too_large")


def unpack(body: bytes, encoding: str, limit: int) -> bytes:
    """A request's body less its content encoding, of at most `limit` bytes."""
    if encoding in ("", "identity"):
        return body
    if encoding not in DECOMPRESSORS:
        raise Refusal(415, f"Content-Encoding {encoding!r} is not read. Use {', '.join(DECOMPRESSORS)} or none.")
    unpacked, frame = bytearray(), DECOMPRESSORS[encoding]()
    try:
        for at in range(0, len(body), PIECE):
            piece = body[at : at + PIECE]
            while piece:
                if frame.eof:
                    frame = DECOMPRESSORS[encoding]()
                unpacked += frame.decompress(piece, max_length=limit + 1 - len(unpacked))
                if len(unpacked) > limit:
                    raise too_large(limit)
                piece = frame.unused_data
        if not frame.eof:
            raise EOFError("it ends early")
    except ERRORS as error:
        raise Refusal(400, f"The body is not valid {encoding} ({error}). Check its Content-Encoding.") from None
    return bytes(unpacked)
