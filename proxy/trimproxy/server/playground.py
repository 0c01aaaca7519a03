"""The playground's routes. Nothing is sent upstream, stored or recorded.

POST /trim/api/explain says what the pipeline would do to a request. GET /trim/api/playground lists the form's choices.
"""

from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.dialects import DIALECTS
from trimproxy.explaining import explain
from trimproxy.explaining.trial import ServerKnowledge
from trimproxy.ledger import reading
from trimproxy.ledger.names import storable
from trimproxy.policy.rules import is_glob
from trimproxy.policy.schema import ApiName
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server import captures
from trimproxy.server.bodies import read_body
from trimproxy.server.ledger import json_response
from trimproxy.server.services import Services
from trimproxy.store.errors import StoreDown


class Trial(msgspec.Struct, forbid_unknown_fields=True):
    request: str  # as pasted
    api: ApiName | None = None
    model: str | None = None  # in place of the request's
    overrides: dict[str, Any] = {}
    capture: str | None = None  # the id of the call that the request was taken from


def routes(services: Services) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        rules = services.live.policy
        try:
            trial = msgspec.json.decode(await _body(request, rules.settings.max_body_mb), type=Trial)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f'Send {{"request": "…", "api": null, "overrides": {{}}}}. {error}') from None
        real_call = (await captures.find(services, trial.capture)).as_real_call() if trial.capture else None
        latest_tenant = partial(_latest_tenant, services)
        server = ServerKnowledge(
            services.served, services.learnt, services.summaries, services.facts, latest_tenant, real_call
        )
        try:
            explanation = await explain(rules, trial.request.encode(), trial.api, trial.overrides, trial.model, server)
        except SetupError as error:
            raise Refusal(400, str(error)) from None
        return json_response(explanation)

    async def choices(request: Request) -> Response:
        models = [name for name in services.live.policy.models if not is_glob(name)]
        return json_response({"apis": list(DIALECTS), "models": models})

    return [Route("/trim/api/explain", endpoint, methods=["POST"]), Route("/trim/api/playground", choices)]


async def _latest_tenant(services: Services, model: str, api: str) -> str | None:
    await services.ledger.flush()
    try:
        return await services.store.run(partial(reading.latest_tenant, model=storable(model), api=api))
    except StoreDown:
        return None


async def _body(request: Request, megabytes: int) -> bytes:
    message = f"The request is over {megabytes} MiB. Shorten it, or raise `max_body_mb`."
    return await read_body(request, megabytes << 20, lambda: Refusal(413, message))
