"""A request on a trimmed route: it goes through the pipeline, and its reply is relayed."""

from trimproxy.compression import unpack
from trimproxy.dialects import Dialect
from trimproxy.exchange import Exchange
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.offload import offload
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import SpendingCaps
from trimproxy.server.connection import Connection
from trimproxy.server.services import Services
from trimproxy.spending.gate import Deposit, Gate
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

SMALL_PACKED = 1 << 12


async def trim(
    services: Services, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    pipeline, body, packed = services.pipeline, await connection.body(), None
    with connection.watched():
        if encoding := connection.encoding:
            packed, body = body, await offload(len(body) > SMALL_PACKED, unpack, body, encoding, connection.limit)
            connection.hold(len(body))
        call, prompt = await pipeline.read(policy, dialect, body, target, caller)
        if (caps := policy.spending_caps(caller.tenant)) is None:
            async with pipeline.send(call, prompt, packed) as reply:
                await _answer(connection, reply)
            return
        with await _admit(services.gate, caps, call, prompt) as deposit:

            def on_fitted(result: Result) -> None:
                deposit.resize(result.budget.theirs(result.counted))

            async with pipeline.send(call, prompt, packed, on_fitted) as reply:
                await _answer(connection, reply)


async def _admit(gate: Gate, caps: SpendingCaps, call: Call, prompt: Prompt) -> Deposit:
    """Comes before the fitting, which may call a summariser. Until that is done, the budget stands for the size."""
    route, budget = call.route, call.route.rules.budget
    summariser = None if route.rules.shadow else call.policy.summariser_of(route)
    tokens = min(prompt.tokens, budget) if isinstance(budget, int) else prompt.tokens
    await gate.load_prices()
    return gate.admit(caps, call.caller.tenant, call.user, [route, summariser] if summariser else [route], tokens)


async def _answer(connection: Connection, reply: Exchange) -> None:
    if reply.whole_body is None:
        await connection.pass_on(reply, reply.headers)
    else:
        await connection.answer(reply.status, reply.headers, reply.whole_body)
