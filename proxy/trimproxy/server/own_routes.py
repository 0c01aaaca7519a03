"""What the proxy serves itself: health, metrics, the dashboard and the APIs under /trim/."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from trimproxy.refusal import Refusal
from trimproxy.server import advice, captures, dashboard, facts, ledger, playground, policy_metric, spending
from trimproxy.server.access import caller_of, check_admin
from trimproxy.server.services import Services
from trimproxy.store.errors import StoreDown

API = "/trim/api/"
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def is_own(path: str) -> bool:
    return path.startswith("/trim/") or path in ("/trim", "/healthz", "/metrics")


def is_open_to_pages(path: str) -> bool:
    """The dashboard's own requests name an origin too. What they reach is static, or needs the admin key."""
    return path.startswith("/trim/") and not path.startswith(facts.PREFIX)


class OwnRoutes:
    def __init__(self, services: Services) -> None:
        self._services = services
        routes = [
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            *facts.routes(services.facts, self._tenant_of),
            *ledger.routes(services.store, services.ledger, lambda: services.live.policy),
            *advice.routes(services),
            *spending.routes(services),
            *captures.routes(services),
            *playground.routes(services),
            *dashboard.routes(),
        ]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(API) and not scope["path"].startswith(facts.PREFIX):
            check_admin(self._services.live.admin_key, scope["headers"])
        try:
            await self._router(scope, receive, send)
        except StoreDown:
            refusal = Refusal(503, "The store is unavailable. Try again shortly.", "store_unavailable")
            refusal.headers = [(b"retry-after", b"2")]
            raise refusal from None

    async def _health(self, request: Request) -> Response:
        if self._services.live.is_stale:  # the cause stays in the log, since this route needs no key
            return JSONResponse({"status": "ok", "policy": "stale"})
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        text = self._services.metrics.render() + policy_metric.render(self._services.live.is_stale)
        return Response(text, media_type=PROMETHEUS_TEXT)

    def _tenant_of(self, request: Request) -> str:
        policy = self._services.live.policy
        if not any(rules.facts for rules in policy.all_rules):
            raise Refusal(404, "No model uses facts. Set `facts: true` for one in policies.yaml.")
        return caller_of(policy, request.scope["headers"]).tenant
