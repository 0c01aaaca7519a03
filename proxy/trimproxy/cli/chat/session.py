"""One conversation: the whole history goes into every request, as from any client."""

import asyncio
from collections.abc import Callable

from starlette.types import Message

from trimproxy.dialects import Dialect
from trimproxy.dialects.reports import ReplyReader
from trimproxy.dialects.sse import END, Events, data_of
from trimproxy.dialects.talking import TALKING, complaint
from trimproxy.json_values import Json, as_object, encode, parse
from trimproxy.ledger import prices
from trimproxy.ledger.record import Record
from trimproxy.pipeline import Pipeline
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.server.connection import Connection, Load
from trimproxy.server.exchange import trim
from trimproxy.store.learnt import Learnt
from trimproxy.stub import Stub
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.client import Client
from trimproxy.upstream.http import Http
from trimproxy.upstream.target import Target


class Reply:
    """The client's end of one exchange, as ASGI."""

    def __init__(self, dialect: Dialect, request: bytes, show: Callable[[str], None]) -> None:
        self._dialect, self._unsent, self._show = dialect, [request], show
        self._events, self._body = Events(), bytearray()
        self._pieces: list[str] = []
        self._status = 0
        self.headers: dict[str, str] = {}

    async def receive(self) -> Message:
        if not self._unsent:
            await asyncio.Future()  # this client never disconnects
        return {"type": "http.request", "body": self._unsent.pop()}

    async def send(self, message: Message) -> None:
        if "status" in message:
            self._status = message["status"]
            self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in message["headers"]}
            return
        self._body += message["body"]
        piece = message["body"] + (b"" if message.get("more_body") else END)
        for event in self._events.add(piece).split(END):
            self._add(TALKING[self._dialect.name].delta(as_object(parse(data_of(event)))))

    def text(self) -> str:
        """Once it has ended. Raises a Refusal unless it is an answer."""
        reader = ReplyReader(self._dialect.replies, self.headers.get("content-type", ""), "")
        reader.feed(body := bytes(self._body))
        if self._status != 200:
            raise Refusal(self._status, f"The upstream answered {self._status}. {complaint(body)}".strip())
        if error := reader.finish().error:
            raise Refusal(502, f"The upstream failed. {complaint(error)}")
        if not self._pieces:  # some servers do not stream
            self._add(self._dialect.replies.answer(body) or "")
        if not (text := "".join(self._pieces)).strip():
            raise Refusal(502, "The model's answer has no text. Ask again.")
        return text

    def _add(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._show(text)


class Session:
    """Make and use it on one event loop."""

    def __init__(self, policy: Policy, dialect: Dialect, model: str, system: str | None, stub: Stub) -> None:
        self._policy, self._dialect, self._model, self._system = policy, dialect, model, system
        self._messages: list[Json] = []
        self._http = Http()
        self._client = Client(self._http, stub)
        self._pipeline = Pipeline(self._client, Learnt(None), fetch=self._client.fetch, record=self._record)
        self.last: Record | None = None
        self.cost: float | None = 0.0  # of all calls so far, summaries included; None once a price is unknown
        self.is_estimated = False

    async def say(self, text: str, show: Callable[[str], None]) -> dict[str, str]:
        """The reply's headers. After a Refusal or a cancellation, the history is as it was."""
        dialect, messages = self._dialect, [*self._messages, {"role": "user", "content": text}]
        fields = TALKING[dialect.name].fields(self._system, messages)
        reply = Reply(dialect, encode({"model": self._model, "stream": True, **fields}), show)
        headers = [(b"content-type", b"application/json"), *dialect.required_headers]
        scope = {"method": "POST", "headers": headers}
        connection = Connection(scope, reply.receive, reply.send, self._policy.settings, Load())
        target, caller = Target(dialect.path), Caller("chat", headers)
        await trim(self._pipeline, self._client, self._policy, connection, dialect, target, caller)
        self._messages = [*messages, {"role": "assistant", "content": reply.text()}]
        return reply.headers

    async def close(self) -> None:
        await self._pipeline.close()
        await self._http.close()

    def _record(self, record: Record) -> None:
        if not record.summariser:
            self.last = record
        cost = prices.cost(record.route, record.usage, record.at)
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        self.is_estimated |= record.estimated
