"""Reads the body of a Starlette request, within a limit."""

from codecs import BOM_UTF8
from collections.abc import Callable

from starlette.requests import ClientDisconnect, Request

from trimproxy.refusal import Refusal


async def read_body(request: Request, limit: int, too_large: Callable[[], Refusal], code: str | None = None) -> bytes:
    """The body, less any byte-order mark. Raises a Refusal, which has `code` if the body is cut short."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large()
    except ClientDisconnect:
        raise Refusal(400, "The body was cut short. Send it again.", code) from None
    return bytes(body).removeprefix(BOM_UTF8)
