"""The summariser's request, against backends that refuse what the real ones are reported to."""

import json

import pytest
from aiohttp import web

from tests.conversations import Said, request
from tests.harness import wait_for
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.responses import whole_reply

LITE = "x-openai-internal-codex-responses-lite"
MESSAGE = {"type": "message", "status": "completed", "content": [{"type": "output_text", "text": "The gist."}]}
ITEM = {"type": "response.output_item.done", "item": MESSAGE}


def ending(status, **fields):
    return {"type": f"response.{status}", "response": {"status": status, "output": [], **fields}}


def stream(*events):
    return "".join(f"event: {event['type']}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events).encode()


def state(rig, api, model, headers=None):
    said = [Said(role, "word " * 30) for _ in range(35) for role in ("user", "assistant")]
    body = request(api, said[:-1], "Be brief.", model=model)
    reply = rig.proxy.http.post(f"/v1/{api}", json=body, headers=rig.key | (headers or {}))
    return reply.raise_for_status().headers["x-trim-summary"]


def test_codexs_lite_header_comes_with_its_fields_and_without_the_turns_state(rig):
    rig.summarise = rig.upstream.as_stub
    assert state(rig, "responses", "own", {LITE: "true", "x-codex-turn-state": "opaque"}) == "fresh"
    for call in rig.asked:
        assert call.headers[LITE] == "true" and "x-codex-turn-state" not in call.headers
        assert (call.json["reasoning"], call.json["parallel_tool_calls"]) == ({"context": "all_turns"}, False)


@pytest.mark.parametrize(("model", "headers"), [("own", {"chatgpt-account-id": "a"}), ("codex", {})])
def test_the_chatgpt_backend_is_asked_for_a_stream_with_no_cap(rig, model, headers):
    async def backend(call):
        if "max_output_tokens" in call.json or not call.json.get("stream") or call.json["store"]:
            return web.json_response({"detail": "Unsupported parameter"}, status=400)
        return web.Response(body=stream(ITEM, ending("completed")))

    rig.summarise = backend
    assert state(rig, "responses", model, headers) == "fresh"
    assert "The gist." in json.dumps(rig.sent[-1])


@pytest.mark.parametrize(
    "events",
    [
        [ITEM],
        [ITEM, ending("incomplete")],
        [ITEM, ending("failed", error={"message": "No."})],
        [ITEM, {"type": "error", "message": "No."}],
    ],
)
def test_a_stream_that_does_not_complete_is_no_answer(events):
    assert DIALECTS["responses"].replies.answer(whole_reply(stream(*events))) is None


@pytest.mark.parametrize(("model", "expected"), [("own", "failed"), ("claude-haiku", "fresh"), ("abroad", "fresh")])
def test_a_claude_subscriptions_token_is_not_used_where_it_would_be_refused(rig, model, expected):
    rig.summarise = rig.upstream.as_stub
    rig.key = {"authorization": rig.key["authorization"].replace("Bearer ", "Bearer sk-ant-oat01-")}
    assert state(rig, "messages", model) == expected
    assert bool(rig.asked) == (expected == "fresh")
    if expected == "failed":
        wait_for(lambda: "Set `summary.model`" in rig.proxy.log)
