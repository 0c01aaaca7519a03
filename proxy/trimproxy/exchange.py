"""One call's traffic with its upstream: what was sent last, and the reply as the client gets it."""

from trimproxy.dialects.answers import Report
from trimproxy.dialects.marks import caching_of
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.ledger.record import CLIENT_LEFT, Record
from trimproxy.ledger.recording import record_of
from trimproxy.upstream.call import Call
from trimproxy.upstream.caller import Headers
from trimproxy.upstream.headers import ABOUT_THE_BODY, client_headers, upstream_headers, with_flags
from trimproxy.upstream.opening import Opening
from trimproxy.upstream.sender import Reply, Sender, read_up_to

LARGEST_HELD_BACK = 1 << 20
SMALLEST_OVERFLOW = 512  # No window is too small for a prompt under this many tokens, so its stream is never held.


class Exchange:
    """Once it has been sent, it reads as a `Reply`, and keeps a report on all that was read."""

    status: int
    headers: Headers

    def __init__(self, call: Call, prompt: Prompt, result: Result, received: bytes) -> None:
        self.call, self.prompt = call, prompt
        self.adopt(result)
        self.report = Report()
        self.whole_body: bytes | None = None  # A reply that has all arrived can still be swapped for a retry's.
        self.failed_at_once = False  # So can a stream whose first news is an error.
        self.ending = CLIENT_LEFT  # The ledger records this status.
        self.was_sent = False
        self._received = received
        self._reply: Reply | None = None

    def adopt(self, result: Result) -> None:
        """Makes this the result that is sent next, and that the headers and the log report."""
        self.result, self.figures = result, result.figures()

    async def send(self, sender: Sender) -> None:
        """Sends the result, and reads as much of the reply as can be held back. Raises a Refusal if none comes."""
        self.close()
        call, body = self.call, self.result.body
        if body is None and call.route.alias:  # The prompt has the upstream's name for the model.
            body = self.prompt.request.body
        headers = upstream_headers(call.caller.headers, call.route, call.dialect)
        if body is not None:
            headers = with_flags([header for header in headers if header[0] not in ABOUT_THE_BODY], self.result.flags)
        self.report, self.whole_body, self.failed_at_once, self.ending = Report(), None, False, CLIENT_LEFT
        self.was_sent = True
        reply = await sender.send(call.route, "POST", call.target.url(call.route), headers, body or self._received)

        header = dict(reply.headers).get
        content_type = header(b"content-type", b"").decode("latin-1")
        encoding = header(b"content-encoding", b"").decode("latin-1")
        self._reply, self._reader = reply, call.dialect.reply_reader(content_type, encoding)
        self.status, self.headers = reply.status, client_headers(reply.headers) + self.own_headers()
        # A reply of known length is complete already. Any other success may be a stream, whatever its type says.
        is_held_back = reply.status >= 400 or (
            header(b"content-length") and call.dialect.stream.content_type not in content_type
        )
        self._held, is_whole = await read_up_to(reply, LARGEST_HELD_BACK) if is_held_back else (b"", False)
        self._reader.feed(self._held)
        if is_whole:
            self.whole_body, self.ending = self._held, reply.status
            self.close()
        elif not (is_held_back or encoding) and self._may_overflow_in_stream(content_type):
            self._reply = opening = Opening(reply, call.dialect)
            if error := await opening.hold():
                self.report, self.failed_at_once = Report(error=error), True

    def _may_overflow_in_stream(self, content_type: str) -> bool:
        """Says whether the reply is a stream whose overflow could be retried. ChatGPT's backend gives it no type."""
        result, call = self.result, self.call
        if result.counted < SMALLEST_OVERFLOW or result.is_shadow or result.passes_whole:
            return False
        is_stream = call.dialect.stream.content_type in content_type or not content_type
        return is_stream and self.status == 200 and call.route.rules.budget != "none"

    async def read(self) -> bytes:
        if self._held or self._reply is None:
            chunk, self._held = self._held, b""
        elif chunk := await self._reply.read():
            self._reader.feed(chunk)
        else:
            self.ending = self.status
        return chunk

    @property
    def is_judged(self) -> bool:
        """Whether the report tells how the call went, though the client has had none of the reply."""
        return self.failed_at_once or self._reply is None

    def close(self) -> None:
        """Ends the upstream call, and completes the report."""
        if self._reply is not None:
            self._reply.close()
            self._reply, self.report = None, self._reader.finish()

    def own_headers(self) -> Headers:
        return [(f"x-trim-{name}".encode(), f"{value}".encode()) for name, value in self.figures.items()]

    def record(self) -> Record:
        """Tells the ledger how the call ended."""
        result, report, prompt, history = self.result, self.report, self.prompt, self.prompt.history
        sent = result.budget.theirs(result.counted)
        record = record_of(self.call, prompt, self.ending, sent, report.usage, report.output_chars)
        record.tokens_before, record.tokens_after = result.tokens_before, result.tokens_after
        record.budget, record.dropped = result.budget.tokens, result.dropped
        record.summary, record.shadow = result.summary, result.is_shadow
        record.fixed_tokens = result.budget.theirs(prompt.overhead.tokens + sum(history.billed[: history.systems]))
        if not record.usage.cache_read and (record.estimated or result.body):
            record.caching = caching_of(prompt.request)
        if result.is_shadow:
            record.summariser_route = self.call.policy.summariser_of(self.call.route)
        return record
