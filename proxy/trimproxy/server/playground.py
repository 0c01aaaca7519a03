"""The playground's routes, which show and try out requests. Nothing is sent upstream, stored or recorded."""

import asyncio
from functools import partial
from pathlib import Path

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from trimproxy.captures import capture
from trimproxy.dialects import DIALECTS
from trimproxy.explaining.trial import ServerKnowledge, Trial, explain
from trimproxy.ledger import reading
from trimproxy.policy.names import storable
from trimproxy.policy.rules import is_glob
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.connection import read_body
from trimproxy.server.reports import HEADERS, json_response
from trimproxy.server.services import Services
from trimproxy.store.errors import StoreDown


async def explained(services: Services, request: Request) -> Response:
    """Says what the pipeline would do to a request."""
    rules = services.live.policy
    megabytes = rules.settings.max_body_mb
    too_large = Refusal(413, f"The request is over {megabytes} MiB. Shorten it, or raise `max_body_mb`.")
    try:
        trial = msgspec.json.decode(await read_body(request, megabytes << 20, too_large), type=Trial)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f'Send {{"request": "…", "api": null, "overrides": {{}}}}. {error}') from None
    real_call = (await _capture(services, trial.capture)).about if trial.capture else None
    latest_tenant = partial(_latest_tenant, services)
    server = ServerKnowledge(services.served, services.learnt, services.summaries, services.facts, latest_tenant)
    try:
        explanation = await explain(rules, trial, server, real_call)
    except SetupError as error:
        raise Refusal(400, str(error)) from None
    return json_response(explanation)


async def choices(services: Services, request: Request) -> Response:
    """Lists the choices of the playground's form."""
    models = [name for name in services.live.policy.models if not is_glob(name)]
    return json_response({"apis": list(DIALECTS), "models": models})


async def _latest_tenant(services: Services, model: str, api: str) -> str | None:
    await services.ledger.flush()
    try:
        return await services.store.run(partial(reading.latest_tenant, model=storable(model), api=api))
    except StoreDown:
        return None


async def captured(services: Services, request: Request) -> Response:
    """Gives a captured request, with the fields of an explanation."""
    report = await asyncio.to_thread((await _capture(services, request.path_params["id"])).report)
    return Response(report, headers=HEADERS, media_type="application/json")


async def _capture(services: Services, id: str) -> capture.Capture:
    """Raises a Refusal if there is no such capture."""
    if (settings := services.live.policy.settings.capture) is None:
        raise Refusal(404, "No request is captured. Set `capture` to a folder in policies.yaml.", "capture_off")
    await services.write_captures()
    try:
        return await asyncio.to_thread(capture.find, Path(settings.folder), id)
    except SetupError as error:
        raise Refusal(404, str(error), "capture_not_found") from None
