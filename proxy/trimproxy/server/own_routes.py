"""What the proxy serves itself: health, metrics, the dashboard's files and the APIs under /trim/."""

from functools import partial
from hashlib import blake2b
from pathlib import Path
from urllib.parse import unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from trimproxy.memory.facts import MAX_DOCUMENT_BYTES, parse, to_json, too_large
from trimproxy.refusal import Refusal
from trimproxy.server import playground, reports
from trimproxy.server.access import caller_of, check_admin
from trimproxy.server.connection import read_body
from trimproxy.server.reports import HEADERS
from trimproxy.server.services import Services
from trimproxy.store.errors import StoreDown

API = "/trim/api/"
FACTS_API = API + "facts/"
MAX_FACTS_BYTES = 8 * MAX_DOCUMENT_BYTES  # This leaves room for escapes and indentation.
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"

FOLDER = Path(__file__).with_name("static")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-cache",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class _Anything(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own pattern does not match a line break.


register_url_convertor("anything", _Anything())


def is_own(path: str) -> bool:
    return path.startswith("/trim/") or path in ("/trim", "/healthz", "/metrics")


def is_open_to_pages(path: str) -> bool:
    """Says whether a path needs no entry under `cors_origins`.

    The dashboard's own requests name an origin too, and what they reach is either static or behind the admin key.
    """
    return path.startswith("/trim/") and not path.startswith(FACTS_API)


class OwnRoutes:
    """Every API here needs the admin key, except that for facts, which takes the caller's own."""

    def __init__(self, services: Services) -> None:
        self._services = services
        endpoints = {
            "/healthz": _health,
            "/metrics": _metrics,
            API + "advice": reports.advice,
            API + "spending": reports.spending,
            API + "captures/{id}": playground.captured,
            API + "playground": playground.choices,
        }
        routes = [
            *[Route(path, partial(endpoint, services)) for path, endpoint in endpoints.items()],
            *[Route(API + path, partial(reports.report, read, services)) for path, read in reports.REPORTS.items()],
            Route(API + "explain", partial(playground.explained, services), methods=["POST"]),
            Route(FACTS_API + "{user:anything}", partial(_facts, services), methods=["GET", "PUT", "DELETE"]),
            *_dashboard_routes(),
        ]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(API) and not scope["path"].startswith(FACTS_API):
            check_admin(self._services.live.admin_key, scope["headers"])
        try:
            await self._router(scope, receive, send)
        except StoreDown:
            message = "The store is unavailable. Try again shortly."
            raise Refusal(503, message, "store_unavailable", headers=[(b"retry-after", b"2")]) from None


async def _health(services: Services, request: Request) -> Response:
    """The cause of a stale policy stays in the log, since this route needs no key."""
    return JSONResponse({"status": "ok", "policy": "stale"} if services.live.is_stale else {"status": "ok"})


async def _metrics(services: Services, request: Request) -> Response:
    services.metrics.is_policy_stale = services.live.is_stale
    return Response(services.metrics.render(), media_type=PROMETHEUS_TEXT)


async def _facts(services: Services, request: Request) -> Response:
    """Serves PUT, GET and DELETE on one user's facts, within the caller's tenant."""
    policy, stored = services.live.policy, services.facts
    if not any(rules.facts for rules in policy.all_rules):
        raise Refusal(404, "No model uses facts. Set `facts: true` for one in policies.yaml.")
    tenant, user = caller_of(policy, request.scope["headers"]).tenant, _user_in_path(request)
    if request.method == "DELETE":
        await stored.put(tenant, user, {})
        return Response(status_code=204)
    if request.method == "PUT":
        given = parse(await _facts_body(request))
        await stored.put(tenant, user, given)
        document = to_json(given)
    else:
        document = await stored.document(tenant, user) or b"{}"
    return Response(document, headers=HEADERS, media_type="application/json")


def _user_in_path(request: Request) -> str:
    """Reads the user's name from the raw path.

    In the decoded path all invalid bytes look alike, so two users could come to share their facts.
    """
    name = unquote_to_bytes(request.scope["raw_path"]).partition(FACTS_API.encode())[2]
    try:
        if name:
            return name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        pass
    raise Refusal(400, f"Name the user after {FACTS_API}, as percent-encoded UTF-8.", "invalid_facts")


async def _facts_body(request: Request) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "Send facts uncompressed.", "invalid_facts")
    return await read_body(request, MAX_FACTS_BYTES, too_large(), "invalid_facts")


def _dashboard_routes() -> list[Route]:
    """The dashboard's files hold no data, so they need no key."""
    found = [Route("/trim", _add_slash)]
    for file in sorted(FOLDER.iterdir()):
        if file.suffix in TYPES:
            path = f"/trim/{file.name.removesuffix('index.html')}"
            found.append(Route(path, partial(_serve, file.read_bytes(), TYPES[file.suffix]), name=file.name))
    return found


async def _serve(content: bytes, media_type: str, request: Request) -> Response:
    headers = {**PAGE_HEADERS, "etag": f'"{blake2b(content, digest_size=8).hexdigest()}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


async def _add_slash(request: Request) -> Response:
    # The link is relative, as the page's own are, so that it works under a front proxy's prefix.
    return RedirectResponse("trim/")
