"""What the proxy serves itself: health, metrics, the dashboard and the APIs under /trim/."""

from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from trimproxy.refusal import Refusal
from trimproxy.server import dashboard, facts, ledger, playground, spending
from trimproxy.server.access import check_admin
from trimproxy.server.services import Services
from trimproxy.store.errors import StoreDown

API = "/trim/api/"
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def is_own(path: str) -> bool:
    return path.startswith("/trim/") or path in ("/trim", "/healthz", "/metrics")


def is_open_to_pages(path: str) -> bool:
    """Says whether a path needs no entry under `cors_origins`.

    The dashboard's own requests name an origin too, and what they reach is either static or behind the admin key.
    """
    return path.startswith("/trim/") and not path.startswith(facts.PREFIX)


class OwnRoutes:
    """Every API here needs the admin key, except that for facts, which takes the caller's own."""

    def __init__(self, services: Services) -> None:
        self._services = services
        endpoints = {
            "/healthz": _health,
            "/metrics": _metrics,
            API + "advice": ledger.advice,
            API + "spending": spending.spending,
            API + "captures/{id}": playground.captured,
            API + "playground": playground.choices,
        }
        routes = [
            *[Route(path, partial(endpoint, services)) for path, endpoint in endpoints.items()],
            *[Route(API + path, partial(ledger.report, read, services)) for path, read in ledger.REPORTS.items()],
            Route(API + "explain", partial(playground.explained, services), methods=["POST"]),
            Route(facts.PREFIX + "{user:anything}", partial(facts.facts, services), methods=["GET", "PUT", "DELETE"]),
            *dashboard.routes(),
        ]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(API) and not scope["path"].startswith(facts.PREFIX):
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
