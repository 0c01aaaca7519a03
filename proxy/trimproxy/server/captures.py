"""GET /trim/api/captures/{id}: a captured request, with the fields of an explanation. It needs the admin key."""

import asyncio
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.captures import capture
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.ledger import HEADERS
from trimproxy.server.services import Services


def routes(services: Services) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        report = await asyncio.to_thread((await find(services, request.path_params["id"])).report)
        return Response(report, headers=HEADERS, media_type="application/json")

    return [Route("/trim/api/captures/{id}", endpoint)]


async def find(services: Services, id: str) -> capture.Capture:
    """Raises a Refusal if there is no such capture."""
    if (settings := services.live.policy.settings.capture) is None:
        raise Refusal(404, "No request is captured. Set `capture` to a folder in policies.yaml.", "capture_off")
    await services.write_captures()
    try:
        return await asyncio.to_thread(capture.find, Path(settings.folder), id)
    except SetupError as error:
        raise Refusal(404, str(error), "capture_not_found") from None
