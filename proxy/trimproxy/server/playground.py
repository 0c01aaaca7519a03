"""POST /trim/api/explain: what the pipeline would do to a request. Nothing is sent upstream, stored or recorded."""

from collections.abc import Callable
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.explaining import explain
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import ApiName
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.bodies import read_body
from trimproxy.server.ledger import json_response


class Trial(msgspec.Struct, forbid_unknown_fields=True):
    request: str  # as pasted
    api: ApiName | None = None
    overrides: dict[str, Any] = {}


def routes(policy: Callable[[], Policy]) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        rules = policy()
        try:
            trial = msgspec.json.decode(await _body(request, rules.settings.max_body_mb), type=Trial)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f'Send {{"request": "…", "api": null, "overrides": {{}}}}. {error}') from None
        try:
            explanation = await explain(rules, trial.request.encode(), api=trial.api, overrides=trial.overrides)
        except SetupError as error:
            raise Refusal(400, str(error)) from None
        return json_response(explanation)

    return [Route("/trim/api/explain", endpoint, methods=["POST"])]


async def _body(request: Request, megabytes: int) -> bytes:
    message = f"The request is over {megabytes} MiB. Shorten it, or raise `max_body_mb`."
    return await read_body(request, megabytes << 20, lambda: Refusal(413, message))
