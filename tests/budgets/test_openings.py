"""A stream's opening events wait, in case an overflow follows."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.budgets.overflows import TOO_LONG, anthropic
from tests.harness import turns
from trimproxy.dialects import DIALECTS
from trimproxy.refusal import Refusal
from trimproxy.upstream import opening
from trimproxy.upstream.opening import Opening


def event(data):
    return f"data: {json.dumps(data)}\n\n".encode()


OVERFLOW = event(anthropic(TOO_LONG.format(input=12_000, limit=6000)))
STREAMS = {
    "chat": (
        b": waiting\n\n" + event({"choices": [{"delta": {"role": "assistant", "content": ""}}]}),
        event({"choices": [{"delta": {"content": "An error"}}]}),
    ),
    "messages": (
        event({"type": "message_start", "message": {"content": []}}) + event({"type": "ping"}),
        event({"type": "content_block_start"}),
    ),
    "responses": (
        event({"type": "response.created", "response": {"error": None}}) + event({"type": "response.in_progress"}),
        event({"type": "response.output_text.delta", "delta": '"type":"response.created"'}),
    ),
}
START, OUTPUT = STREAMS["responses"]


class Script:
    """A reply whose next chunk comes only when the test gives it."""

    status, headers = 200, ()

    def __init__(self, *chunks):
        self.chunks = asyncio.Queue()
        for chunk in chunks:
            self.chunks.put_nowait(chunk)

    async def read(self):
        if isinstance(chunk := await self.chunks.get(), Refusal):
            raise chunk
        return chunk

    def close(self):
        pass


@pytest.mark.parametrize("api", STREAMS)
@pytest.mark.parametrize("overflows", [False, True])
def test_the_hold_ends_at_the_first_news_however_the_bytes_are_split(api, overflows, monkeypatch):
    monkeypatch.setattr(opening, "HOLD_SECONDS", 600)
    sent = STREAMS[api][0] + (OVERFLOW if overflows else STREAMS[api][1])

    async def run():
        held = Opening(Script(*[bytes([byte]) for byte in sent]), DIALECTS[api])
        return await asyncio.wait_for(held.hold(), 30), await held.read()

    assert asyncio.run(run()) == (OVERFLOW[6:].strip() if overflows else None, sent)


def test_once_time_is_up_the_opening_goes_on_and_nothing_is_lost(monkeypatch):
    monkeypatch.setattr(opening, "HOLD_SECONDS", 0.01)

    async def run():
        script = Script(START)
        held = Opening(script, DIALECTS["responses"])
        assert await held.hold() is None and await held.read() == START
        for chunk in (OVERFLOW, OUTPUT, b""):
            script.chunks.put_nowait(chunk)
            assert await held.read() == chunk

    asyncio.run(run())


def test_a_stream_that_breaks_gives_its_opening_first():
    async def run():
        held = Opening(Script(START, Refusal(502, "Broke off.")), DIALECTS["responses"])
        assert await held.hold() is None and await held.read() == START
        with pytest.raises(Refusal):
            await held.read()

    asyncio.run(run())


def stream_with(rig, write):
    async def handler(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        await stream.write(write(call))
        return stream

    rig.upstream.handler = handler


@pytest.mark.parametrize("api", STREAMS)
def test_the_client_gets_one_opening_and_no_overflow(rig, api):
    start, output = STREAMS[api]
    stream_with(rig, lambda call: start + (OVERFLOW if len(call.body) > 30_000 else output))
    reply = rig.ask(turns(200), DIALECTS[api].path[1:], stream=True)
    assert reply.content == start + output and len(rig.calls) == 2 and int(reply.headers["x-trim-dropped"])


@pytest.mark.parametrize(
    ("prefix", "error", "calls"),
    [("", OVERFLOW, range(2, 5)), ("never-", OVERFLOW, [1]), ("", event(anthropic("Overloaded")), [1])],
    ids=["every retry fails", "budget none", "no overflow"],
)
def test_an_error_that_stands_reaches_the_client_whole(rig, prefix, error, calls):
    rig.model = prefix + rig.model
    stream_with(rig, lambda call: START + error + b"data: [DONE]\n\n")
    assert rig.ask(turns(200), "responses", stream=True).content == START + error + b"data: [DONE]\n\n"
    assert len(rig.calls) in calls
