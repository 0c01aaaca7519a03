"""A request on a trimmed route: fit it, send it, retry it if it overflowed, and relay the reply."""

from trimproxy.compression import unpack
from trimproxy.dialects import Dialect
from trimproxy.dialects.reports import ReplyReader, Report
from trimproxy.fitting.job import Job, Outcome
from trimproxy.offload import offload
from trimproxy.pipeline import Pipeline
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection
from trimproxy.server.logs import log_request
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.client import Client
from trimproxy.upstream.headers import ABOUT_THE_BODY, client_headers, upstream_headers, with_flags
from trimproxy.upstream.reply import Reply, read_up_to
from trimproxy.upstream.target import Target

RETRIES = 3
LARGEST_HELD_BACK = 1 << 20
CLIENT_LEFT = 499
SMALL_PACKED = 1 << 12


async def trim(
    pipeline: Pipeline,
    client: Client,
    policy: Policy,
    connection: Connection,
    dialect: Dialect,
    target: Target,
    caller: Caller,
) -> None:
    received = body = await connection.body()
    with connection.watched():
        if encoding := connection.encoding:
            body = await offload(len(body) > SMALL_PACKED, unpack, body, encoding, connection.limit)
            connection.hold(len(body))
        job = await pipeline.read(policy, dialect, target, caller, body)
        await _Exchange(pipeline, client, connection, job, received, await pipeline.fit(job)).run()


class _Exchange:
    def __init__(
        self, pipeline: Pipeline, client: Client, connection: Connection, job: Job, received: bytes, outcome: Outcome
    ) -> None:
        self._pipeline, self._client, self._connection, self._job = pipeline, client, connection, job
        self._received, self._outcome = received, outcome
        self._status, self._report = CLIENT_LEFT, Report()

    async def run(self) -> None:
        try:
            self._check_budget()
            for retries_left in range(RETRIES, -1, -1):
                reply = await self._send()
                try:
                    if await self._settle(reply, may_retry=retries_left > 0):
                        break
                finally:
                    reply.close()
        except Refusal as refusal:
            self._status = refusal.status
            refusal.headers, refusal.is_accounted = self._outcome.headers(), True
            raise
        finally:
            log_request(self._pipeline.account(self._job, self._outcome, self._status, self._report), self._outcome)

    def _check_budget(self) -> None:
        outcome = self._outcome
        is_binding = not (outcome.shadow or outcome.passes_whole)
        if outcome.over_budget and is_binding and self._job.route.rules.over_budget == "reject":
            raise Refusal(
                400,
                f"The prompt is too long: what cannot be dropped takes {outcome.after} tokens, and the budget is "
                f"{outcome.budget}. Shorten the instructions, the tools or the last message, or raise `budget`.",
                "context_length_exceeded",
            )

    async def _send(self) -> Reply:
        job, body = self._job, self._outcome.body
        headers = upstream_headers(job.caller.headers, job.route, job.dialect)
        if body is not None:
            headers = with_flags([header for header in headers if header[0] not in ABOUT_THE_BODY], self._outcome.flags)
        return await self._client.send(job.route, "POST", job.target.url(job.route), headers, body or self._received)

    async def _settle(self, reply: Reply, *, may_retry: bool) -> bool:
        """Gives the client this reply, unless the request should be sent again."""
        header = dict(reply.headers).get
        content_type = header(b"content-type", b"").decode("latin-1")
        reader = ReplyReader(
            self._job.dialect.replies, content_type, header(b"content-encoding", b"").decode("latin-1")
        )
        # A reply of known length is complete already. Any other success may be a stream, whatever its type says.
        is_held_back = reply.status >= 400 or (header(b"content-length") and "event-stream" not in content_type)
        start, is_whole = await read_up_to(reply, LARGEST_HELD_BACK) if is_held_back else (b"", False)
        headers = client_headers(reply.headers) + self._outcome.headers()
        if is_whole:
            reader.feed(start)
            self._report = reader.finish()
            if self._learn(reply.status) and may_retry and await self._fit_anew():
                self._report = Report()
                return False
            self._status = reply.status
            await self._connection.answer(reply.status, headers, start)
            return True
        try:
            await self._connection.pass_on(reply, headers, start, reader.feed)
            self._status = reply.status
        finally:
            self._report = reader.finish()
            self._learn(reply.status)
        return True

    def _learn(self, status: int) -> bool:
        return self._pipeline.learn(self._job, self._outcome, status, self._report)

    async def _fit_anew(self) -> bool:
        """Whether there is now something better to send."""
        last, new = self._outcome, await self._pipeline.fit(self._job)
        is_smaller = new.counted < last.counted and not (new.over_budget and new.budget == last.budget)
        if new.body and (is_smaller or new.flags != last.flags):
            self._outcome = new
            return True
        return False
