"""The official SDKs, through a running proxy, against the stub. The stub refuses an invalid history."""

from itertools import pairwise

import anthropic
import openai
import pytest
from aiohttp import web

from tests.clients.sdks import BUDGET, INSTRUCTIONS, Chat, Messages, Responses
from tests.harness import turns
from trimproxy.content import ToolCall
from trimproxy.stub import ScriptedReply, Stub

FILLER = "The wind was fresh from the west and the lamp burned well. " * 12
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture(params=[Chat, Responses, Messages])
def talk(request, proxy):
    talk = request.param(proxy.origin if request.param is Messages else proxy.url)
    with talk.client:
        yield talk


def replies_to(talk):
    """Fills with the HTTP replies that the SDK gets."""
    replies = []
    talk.client._client.event_hooks["response"].append(replies.append)
    return replies


def history_of(call):
    return [item for item in call.json.get("messages") or call.json["input"] if item.get("role") != "system"]


def assert_trimmed_in_steps(replies, calls, first_kept):
    figures = [{name: int(reply.headers[f"x-trim-tokens-{name}"]) for name in ("before", "after")} for reply in replies]
    assert figures[-1]["before"] > 1.5 * BUDGET >= 1.5 * max(each["after"] for each in figures)
    assert len(calls) == len(replies) and all(INSTRUCTIONS.encode() in call.body for call in calls)
    starts = [history_of(call)[first_kept] for call in calls[1:]]
    assert 2 <= sum(before != after for before, after in pairwise(starts)) <= len(calls) / 2


@streamed_or_not
def test_a_long_chat(talk, model_server, stream):
    script = [f"Noted, night {night} – 灯台 😀." for night in range(30)]
    model_server.stub, replies = Stub(script=script), replies_to(talk)
    for night, line in enumerate(script):
        talk.say(f"Night {night}. {FILLER}")
        assert talk.step(stream) == (line, [])
        assert history_of(model_server.calls[-1])[-1]["content"].startswith(f"Night {night}.")
    assert_trimmed_in_steps(replies, model_server.calls, first_kept=0)
    record, *recent = history_of(model_server.calls[-1])
    assert "user: Night 0." in str(record) and "Night 0." not in str(recent)


@streamed_or_not
def test_an_agent_keeps_its_task_through_many_tool_rounds(talk, model_server, stream):
    rounds = [ScriptedReply(calls=[ToolCall("read_log", f'{{"page":{page}}}')] * (1 + page % 2)) for page in range(24)]
    model_server.stub, replies = Stub(script=[*rounds, "All read."]), replies_to(talk)
    talk.say("Read every page.")
    for entry in rounds:
        _, calls = talk.step(stream)
        assert len(calls) == len(entry.calls)
        talk.give(dict.fromkeys(calls, FILLER[:400]))
    assert talk.step(stream) == ("All read.", [])
    assert_trimmed_in_steps(replies, model_server.calls, first_kept=1)
    assert all(history_of(call)[0]["content"].startswith("Read every page.") for call in model_server.calls)
    assert "call: read_log" in history_of(model_server.calls[-1])[0]["content"]


@pytest.mark.parametrize("kind", [Chat, Responses, Messages])
@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_base_urls(proxy, model_server, kind, ending):
    talk = kind(proxy.origin + ending)
    talk.history = turns(100)
    with talk.client:
        assert talk.step()[0].startswith("Stub reply")
    [call] = model_server.calls
    assert call.path == kind.path and len(history_of(call)) < 199
    assert call.headers.get("x-api-key") == "callers-key" or call.headers["authorization"] == "Bearer callers-key"


def test_azures_client(proxy, model_server):
    options = {"azure_endpoint": proxy.origin, "api_key": "callers-key", "api_version": "2025-04-01-preview"}
    with openai.AzureOpenAI(**options) as client:
        client.chat.completions.create(model="my-deployment", messages=turns(100))
        client.responses.create(model="my-deployment", input=turns(100))
    assert [call.path for call in model_server.calls] == [
        "/openai/deployments/my-deployment/chat/completions?api-version=2025-04-01-preview",
        "/openai/responses?api-version=2025-04-01-preview",
    ]
    for call in model_server.calls:
        assert call.headers["api-key"] == "callers-key" and len(history_of(call)) < 199


def test_count_tokens_counts_the_whole_history(proxy, model_server):
    with anthropic.Anthropic(base_url=proxy.origin, api_key="callers-key") as client:
        assert client.messages.count_tokens(model=Messages.model, messages=turns(100)).input_tokens > BUDGET
    assert model_server.calls[0].json["messages"] == turns(100)


def test_a_history_that_the_server_holds_passes_whole(proxy, model_server):
    with openai.OpenAI(base_url=proxy.url, api_key="callers-key") as client:
        client.responses.create(model=Responses.model, input=turns(100), previous_response_id="resp_1")
    assert model_server.calls[0].json["input"] == turns(100)


@streamed_or_not
@pytest.mark.parametrize(
    ("model", "exception", "words"),
    [
        ("misspelt", "NotFoundError", "No upstream serves"),
        ("strict", "BadRequestError", "prompt is too long"),
        ("down", "InternalServerError", "cannot be reached"),
    ],
)
def test_the_proxys_errors_are_the_sdks_exceptions(talk, model_server, stream, model, exception, words):
    talk.model = model
    talk.say(FILLER * 30)
    with pytest.raises(getattr(talk.sdk, exception)) as raised:
        talk.step(stream)
    body = raised.value.body
    assert words in (body["error"] if talk.sdk is anthropic else body)["message"] and not model_server.calls


@pytest.mark.parametrize(("status", "exception"), [(401, "AuthenticationError"), (429, "RateLimitError")])
def test_the_upstreams_errors_keep_their_headers(talk, model_server, status, exception):
    async def refuse(call):
        headers = {"retry-after": "7", "x-request-id": "req_1", "request-id": "req_1"}
        return web.json_response({"error": {"message": "No."}}, status=status, headers=headers)

    model_server.handler = refuse
    talk.say("Hello")
    with pytest.raises(getattr(talk.sdk, exception)) as raised:
        talk.step()
    assert raised.value.request_id == "req_1" and raised.value.response.headers["retry-after"] == "7"
