"""Overflows through a running proxy."""

import pytest
from aiohttp import web

from tests.budgets.overflows import LOOK_ALIKES, OTHER, REFUSALS, refusal
from tests.budgets.rig import APIS
from tests.harness import turns, user
from trimproxy.stub import Stub

WINDOW = 6000
LONG = turns(200)
FILE = user([{"type": "file", "file": {"file_id": "file-1"}}, {"type": "text", "text": "And this?"}])


def size(call):
    """By a tokenizer that is not the proxy's."""
    return sum(len(str(message["content"])) // 4 + 6 for message in call.json["messages"])


@pytest.mark.parametrize("name", REFUSALS)
def test_each_servers_refusal_is_recovered_from(rig, name):
    rig.refuse_as(name, WINDOW, size)
    reply = rig.ask(LONG, max_tokens=300)
    assert reply.json()["choices"][0]["message"]["content"].startswith("Stub reply")
    sent = rig.calls[-1]
    assert 2 <= len(rig.calls) <= 4 and size(sent) > WINDOW / 4 and sent.json["messages"][-1] == LONG[-1]
    assert int(reply.headers["x-trim-dropped"]) == len(LONG) - len(sent.json["messages"])
    rig.ask(LONG, max_tokens=300)
    assert (len(rig.calls) == 1) == (REFUSALS[name][3] is not OTHER or REFUSALS[name][0] == 413)


def refuse_with(rig, wording, most, status=422):
    async def handler(call):
        if size(call) <= most:
            return await rig.upstream.as_stub(call)
        return web.json_response({"error": {"message": wording.format(size(call))}}, status=status)

    rig.upstream.handler = handler


@pytest.mark.parametrize(
    ("wording", "teaches"), [("Your {} tokens do not fit into 6000.", True), ("The context is too long.", False)]
)
@pytest.mark.parametrize("status", [400, 413, 422])
def test_an_unknown_wording_earns_a_retry_and_only_its_numbers_teach(rig, wording, teaches, status):
    refuse_with(rig, wording, WINDOW, status)
    assert rig.ask(LONG).status_code == 200 and len(rig.calls) > 1
    assert rig.ask(LONG).status_code == 200
    assert (len(rig.calls) == 1) == teaches


def test_an_unknown_wording_teaches_nothing_if_the_retry_fails(rig):
    refuse_with(rig, "Your {} tokens do not fit into 6000.", 0)
    assert rig.ask(LONG).status_code == 422
    rig.upstream.handler = None
    assert rig.ask(LONG).headers["x-trim-dropped"] == "0"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_growing_chat_outlives_an_unknown_window(rig, api, stream):
    rig.upstream.stub = Stub(WINDOW)
    calls = errors = 0
    for count in range(60, 300, 6):
        reply = rig.ask(turns(count), api, stream=stream)
        assert reply.status_code == 200
        calls, errors = calls + len(rig.calls), errors + ("exceeds the context window" in reply.text)
    assert calls <= 42 and int(reply.headers["x-trim-dropped"]) > 0
    assert errors == 0


def test_an_error_after_output_reaches_the_client_whole_and_teaches(rig):
    _, error = refusal("tgi", 12_000, WINDOW, 0)
    events = [b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n', b"data: " + error + b"\n\n"]

    async def handler(call):
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        for event in events:
            await stream.write(event)
        return stream

    rig.upstream.handler = handler
    assert rig.ask(LONG, stream=True).content == b"".join(events) and len(rig.calls) == 1
    rig.upstream.handler = None
    assert int(rig.ask(LONG, stream=True).headers["x-trim-budget"]) < WINDOW


def test_a_stream_error_far_below_the_tables_window_teaches_its_conversation_at_once(rig):
    rig.model, rig.upstream.stub = "gpt-5", Stub(WINDOW)
    assert "response.completed" in rig.ask(turns(120), "responses", stream=True).text and len(rig.calls) > 1
    assert "response.completed" in rig.ask(turns(121), "responses", stream=True).text and len(rig.calls) == 1
    assert rig.ask(turns(20)[2:], "responses").headers["x-trim-budget"] == "272000"


def test_a_packed_refusal_is_read(rig):
    rig.refuse_as("openai", WINDOW, size)
    plain = rig.upstream.handler

    async def packed(call):
        reply = await plain(call)
        reply.enable_compression(web.ContentCoding.gzip)
        return reply

    rig.upstream.handler = packed
    assert rig.ask(LONG).status_code == 200


@pytest.mark.parametrize("api", APIS)
def test_after_three_retries_the_client_gets_the_upstreams_error(rig, api):
    status, body = refusal("groq", 0, 0, 0)
    rig.answer_with(status, body)
    reply = rig.ask(LONG, api)
    assert (reply.status_code, reply.content) == (status, body)
    sizes = [len(call.body) for call in rig.calls]
    assert len(sizes) == 4 and sizes == sorted(set(sizes), reverse=True)


@pytest.mark.parametrize("api", APIS)
def test_a_question_that_can_never_fit_gets_the_upstreams_error(rig, api):
    rig.upstream.stub = Stub(WINDOW)
    question = user("word " * 2 * WINDOW)
    reply = rig.ask([*turns(10)[:-1], question], api)
    last = rig.calls[-1]
    assert reply.status_code == 400 and len(rig.calls) == 2
    assert reply.content == rig.upstream.stub.answer("POST", last.path, last.body).chunks[0]
    assert rig.ask([question], api).status_code == 400 and len(rig.calls) == 1
    assert rig.ask(turns(30), api).headers["x-trim-dropped"] == "0"


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_passes_through_and_teaches_nothing(rig, name):
    rig.answer_with(*LOOK_ALIKES[name])
    for _ in range(2):
        reply = rig.ask(LONG)
        assert (reply.status_code, reply.content) == LOOK_ALIKES[name] and len(rig.calls) == 1
    rig.upstream.handler = None
    assert rig.is_whole(LONG)


def test_budget_none_never_retries(rig):
    rig.model, rig.upstream.stub = f"never-{rig.model}", Stub(WINDOW)
    assert rig.ask(LONG).status_code == 400 and len(rig.calls) == 1


@pytest.mark.parametrize("name", ["openai", "groq"])
def test_one_callers_lesson_does_not_bind_another(rig, name):
    rig.refuse_as(name, WINDOW, size)
    rig.ask(LONG, key="alice")
    rig.upstream.handler = None
    assert not rig.is_whole(LONG, key="alice") and rig.is_whole(LONG, key="bob")


def test_a_huge_file_does_not_shrink_other_conversations_under_the_same_key(rig):
    rig.answer_with(*refusal("responses", 0, 0, 0), when=lambda call: b"file-1" in call.body)
    for _ in range(3):
        assert rig.ask([*LONG[:-1], FILE]).status_code == 400
    assert rig.is_whole(LONG[2:])


def test_a_max_tokens_as_large_as_the_window_neither_empties_the_history_nor_teaches(rig):
    rig.refuse_as("openai-output", WINDOW, size)
    assert rig.ask(turns(20), max_tokens=WINDOW).status_code == 400 and len(rig.calls) == 1
    assert rig.is_whole(turns(20), max_tokens=100)


def test_a_large_max_tokens_gets_its_room_and_costs_other_requests_nothing(rig):
    rig.refuse_as("openai-output", WINDOW, size)
    assert rig.ask(turns(40), max_tokens=5000).status_code == 200
    assert rig.ask(turns(40), max_tokens=100).headers["x-trim-dropped"] == "0"
