"""PUT, GET and DELETE /trim/api/facts/{user}: one user's facts, within the caller's tenant."""

from collections.abc import Callable
from urllib.parse import unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trimproxy.memory.facts import MAX_DOCUMENT_BYTES, Facts, parse, to_json, too_large
from trimproxy.refusal import Refusal
from trimproxy.server.bodies import read_body

PREFIX = "/trim/api/facts/"
MAX_BODY_BYTES = 8 * MAX_DOCUMENT_BYTES  # room for escapes and indentation


class _Anything(PathConvertor):
    regex = "(?s:.*)"  # line breaks too


register_url_convertor("anything", _Anything())


def routes(facts: Facts, tenant_of: Callable[[Request], str]) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        tenant, user = tenant_of(request), _user(request)
        if request.method == "DELETE":
            await facts.put(tenant, user, {})
            return Response(status_code=204)
        if request.method == "PUT":
            given = parse(await _body(request))
            await facts.put(tenant, user, given)
            document = to_json(given)
        else:
            document = await facts.document(tenant, user) or b"{}"
        headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
        return Response(document, headers=headers, media_type="application/json")

    return [Route(PREFIX + "{user:anything}", endpoint, methods=["GET", "PUT", "DELETE"])]


def _user(request: Request) -> str:
    """From the raw path: in the decoded one all invalid bytes are alike, and two users would share their facts."""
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
    return await read_body(request, MAX_BODY_BYTES, too_large, "invalid_facts")
