"""PUT, GET and DELETE /trim/api/facts/{user}: one user's facts, within the caller's tenant."""

from urllib.parse import unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response

from trimproxy.memory.facts import MAX_DOCUMENT_BYTES, parse, to_json, too_large
from trimproxy.refusal import Refusal
from trimproxy.server.access import caller_of
from trimproxy.server.connection import read_body
from trimproxy.server.reports import HEADERS
from trimproxy.server.services import Services

PREFIX = "/trim/api/facts/"
MAX_BODY_BYTES = 8 * MAX_DOCUMENT_BYTES  # This leaves room for escapes and indentation.


class _Anything(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own pattern does not match a line break.


register_url_convertor("anything", _Anything())


async def facts(services: Services, request: Request) -> Response:
    policy, stored = services.live.policy, services.facts
    if not any(rules.facts for rules in policy.all_rules):
        raise Refusal(404, "No model uses facts. Set `facts: true` for one in policies.yaml.")
    tenant, user = caller_of(policy, request.scope["headers"]).tenant, _user(request)
    if request.method == "DELETE":
        await stored.put(tenant, user, {})
        return Response(status_code=204)
    if request.method == "PUT":
        given = parse(await _body(request))
        await stored.put(tenant, user, given)
        document = to_json(given)
    else:
        document = await stored.document(tenant, user) or b"{}"
    return Response(document, headers=HEADERS, media_type="application/json")


def _user(request: Request) -> str:
    """Reads the user's name from the raw path.

    In the decoded path all invalid bytes look alike, so two users could come to share their facts.
    """
    name = unquote_to_bytes(request.scope["raw_path"]).partition(PREFIX.encode())[2]
    try:
        if name:
            return name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        pass
    raise Refusal(400, f"Name the user after {PREFIX}, as percent-encoded UTF-8.", "invalid_facts")


async def _body(request: Request) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "Send facts uncompressed.", "invalid_facts")
    return await read_body(request, MAX_BODY_BYTES, too_large(), "invalid_facts")
