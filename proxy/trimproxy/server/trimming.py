"""A request on a trimmed route: it goes through the pipeline, and its reply is relayed."""

from trimproxy.compression import unpack
from trimproxy.dialects import Dialect
from trimproxy.offload import offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.rules import Policy
from trimproxy.server.connection import Connection
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

SMALL_PACKED = 1 << 12


async def trim(
    pipeline: Pipeline, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    body, packed = await connection.body(), None
    with connection.watched():
        if encoding := connection.encoding:
            packed, body = body, await offload(len(body) > SMALL_PACKED, unpack, body, encoding, connection.limit)
            connection.hold(len(body))
        call, prompt = await pipeline.read(policy, dialect, body, target, caller)
        async with pipeline.send(call, prompt, packed) as reply:
            if reply.whole_body is None:
                await connection.pass_on(reply, reply.headers)
            else:
                await connection.answer(reply.status, reply.headers, reply.whole_body)
