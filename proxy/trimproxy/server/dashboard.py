"""The dashboard's files at /trim/. They hold no data, so they need no key."""

from functools import partial
from hashlib import blake2b
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

FOLDER = Path(__file__).with_name("static")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-cache",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def routes() -> list[Route]:
    found = [Route("/trim", _add_slash)]
    for file in sorted(FOLDER.iterdir()):
        if file.suffix in TYPES:
            path = f"/trim/{file.name.removesuffix('index.html')}"
            found.append(Route(path, partial(_serve, file.read_bytes(), TYPES[file.suffix]), name=file.name))
    return found


async def _serve(content: bytes, media_type: str, request: Request) -> Response:
    headers = {**HEADERS, "etag": f'"{blake2b(content, digest_size=8).hexdigest()}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


async def _add_slash(request: Request) -> Response:
    # The link is relative, as the page's own are, so that it works under a front proxy's prefix.
    return RedirectResponse("trim/")
