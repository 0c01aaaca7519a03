"""A request on a trimmed route: it goes through the pipeline, and its reply is relayed."""

from trimproxy.compression import unpack
from trimproxy.dialects import Dialect
from trimproxy.exchange import Exchange
from trimproxy.fitting.prompt import Prompt
from trimproxy.ledger import prices
from trimproxy.ledger.record import CLIENT_LEFT
from trimproxy.offload import offload
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import SpendingCaps
from trimproxy.server.connection import Connection
from trimproxy.server.services import Services
from trimproxy.spending.gate import expected_usage
from trimproxy.spending.metering import UsageAsker, WithoutUsage, options_with_usage
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import Target

SMALL_PACKED = 1 << 12  # A compressed body of more bytes than this is unpacked on a thread.


async def trim(
    services: Services, policy: Policy, connection: Connection, dialect: Dialect, target: Target, caller: Caller
) -> None:
    pipeline, body, packed = services.pipeline, await connection.body(), None
    with connection.watched():
        if encoding := connection.encoding:
            packed, body = body, await offload(len(body) > SMALL_PACKED, unpack, body, encoding, connection.limit)
            connection.hold(len(body))
        call, prompt = await pipeline.read(policy, dialect, body, target, caller)
        if caps := policy.spending_caps(caller.tenant):
            await _trim_within(caps, services, connection, call, prompt, packed)
        else:
            async with pipeline.send(call, prompt, packed) as reply:
                await _answer(connection, reply)


async def _trim_within(
    caps: SpendingCaps, services: Services, connection: Connection, call: Call, prompt: Prompt, packed: bytes | None
) -> None:
    """Serves a request under a spending cap.

    It is admitted before it is fitted, since fitting may call a summariser. Until it is fitted, its prompt counts as no
    larger than its budget.
    """
    route, tenant, budget = call.route, call.caller.tenant, call.route.rules.budget
    summariser = None if route.rules.shadow else call.policy.summariser_of(route)
    routes = [route, summariser] if summariser else [route]
    tokens = min(prompt.tokens, budget) if isinstance(budget, int) else prompt.tokens
    answer_limit = call.dialect.needs(prompt.request).output
    options = options_with_usage(call.target.path, prompt.request.field)
    asker = UsageAsker(services.sender, services.learnt, tenant, options) if options else None
    await prices.load_in_thread()
    with services.gate.admit(caps, tenant, call.user, routes, expected_usage(tokens, answer_limit)) as deposit:
        sent: Exchange | None = None

        def on_fitted(exchange: Exchange) -> None:
            nonlocal sent
            sent, result = exchange, exchange.result
            deposit.resize(expected_usage(result.budget.theirs(result.counted), answer_limit))

        try:
            async with services.pipeline.send(call, prompt, None if asker else packed, on_fitted, asker) as reply:
                if asker:
                    edited = WithoutUsage(reply)
                    await connection.pass_on(edited, edited.headers)
                else:
                    await _answer(connection, reply)
        finally:
            if sent and sent.ending == CLIENT_LEFT and not sent.report.error:
                record = sent.record()
                if record.estimated or not sent.report.output_chars:  # The final usage follows the answer.
                    deposit.forfeit(record.usage)


async def _answer(connection: Connection, reply: Exchange) -> None:
    if reply.whole_body is None:
        await connection.pass_on(reply, reply.headers)
    else:
        await connection.answer(reply.status, reply.headers, reply.whole_body)
