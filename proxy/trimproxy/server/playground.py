"""The playground's routes. Nothing is sent upstream, stored or recorded.

POST /trim/api/explain says what the pipeline would do to a request. GET /trim/api/playground lists the form's choices.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.budgets.windows import ServedModels
from trimproxy.dialects import DIALECTS
from trimproxy.explaining import explain
from trimproxy.policy.rules import Policy, is_glob
from trimproxy.policy.schema import ApiName
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.bodies import read_body
from trimproxy.server.ledger import json_response


class Trial(msgspec.Struct, forbid_unknown_fields=True):
    request: str  # as pasted
    api: ApiName | None = None
    model: str | None = None  # in place of the request's
    overrides: dict[str, Any] = {}


def routes(policy: Callable[[], Policy], served: ServedModels) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        rules = policy()
        try:
            trial = msgspec.json.decode(await _body(request, rules.settings.max_body_mb), type=Trial)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f'Send {{"request": "…", "api": null, "overrides": {{}}}}. {error}') from None
        try:
            explanation = await explain(rules, trial.request.encode(), trial.api, trial.overrides, trial.model, served)
        except SetupError as error:
            raise Refusal(400, str(error)) from None
        return json_response(explanation)

    async def choices(request: Request) -> Response:
        models = [name for name in policy().models if not is_glob(name)]
        return json_response({"apis": list(DIALECTS), "models": models})

    return [Route("/trim/api/explain", endpoint, methods=["POST"]), Route("/trim/api/playground", choices)]


async def _body(request: Request, megabytes: int) -> bytes:
    message = f"The request is over {megabytes} MiB. Shorten it, or raise `max_body_mb`."
    return await read_body(request, megabytes << 20, lambda: Refusal(413, message))
