"""GET /trim/api/advice?model=M: what each budget would have cost. It needs the admin key."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.ledger.advice.advising import advise
from trimproxy.ledger.ledger import catch_up
from trimproxy.ledger.names import storable
from trimproxy.refusal import Refusal
from trimproxy.server.ledger import READ_SECONDS, Query, json_response
from trimproxy.server.services import Services


def routes(services: Services) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        query = Query(request, "model")
        if (model := request.query_params.get("model")) is None:
            raise Refusal(400, "Name a model, as in ?model=gpt-5.5.")
        await services.ledger.flush()
        await catch_up(services.store, wait=query.wait)
        read = partial(advise, policy=services.live.policy, model=storable(model), since=query.since)
        if (advice := await services.store.run(read, timeout=READ_SECONDS)) is None:
            raise Refusal(404, "The ledger has no answered requests for this model in this period.")
        return json_response(advice)

    return [Route("/trim/api/advice", endpoint)]
