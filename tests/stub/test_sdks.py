"""`trimproxy stub`, through the providers' own packages."""

import gzip
import json
import subprocess

import anthropic
import httpx
import openai
import pytest

from tests.harness import COMMAND, PATIENCE, environment, run, user

SCRIPT = [{"text": "Un momento… 🥖", "calls": [{"name": "stock", "arguments": {"bread": "rye"}}]}, "Four are left."]
HI, LONG = [user("Hi")], [user("word " * 1000)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stub")
    (folder / "script.json").write_text(json.dumps(SCRIPT))
    command = [*COMMAND, "stub", "--port", "0", "--window", "500", "--script", "script.json"]
    with subprocess.Popen(command, cwd=folder, env=environment(folder), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
            process.wait(PATIENCE)


@pytest.fixture
def gpt(url):
    with openai.OpenAI(base_url=url, api_key="any", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(url):
    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="any", max_retries=0) as client:
        yield client


def test_a_tool_round_on_chat_completions(gpt):
    with gpt.chat.completions.stream(model="m", messages=HI, stream_options={"include_usage": True}) as stream:
        first = stream.get_final_completion()
    step = first.choices[0].message
    call = step.tool_calls[0]
    assert (step.content, call.function.arguments) == (SCRIPT[0]["text"], '{"bread":"rye"}')
    assert (first.choices[0].finish_reason, first.usage.prompt_tokens) == ("tool_calls", 5)
    result = {"role": "tool", "tool_call_id": call.id, "content": "4"}
    second = gpt.chat.completions.create(model="m", messages=[*HI, step, result])
    assert second.choices[0].message.content == SCRIPT[1]
    assert second.usage.prompt_tokens_details.cached_tokens == 5


def test_a_tool_round_on_responses(gpt):
    with gpt.responses.stream(model="r", input=HI) as stream:
        first = stream.get_final_response()
    assert (first.output_text, first.output[1].arguments) == (SCRIPT[0]["text"], '{"bread":"rye"}')
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "4"}
    second = gpt.responses.create(model="r", input=[*HI, *first.output, result])
    assert (second.output_text, second.usage.input_tokens_details.cached_tokens) == (SCRIPT[1], 5)


def test_a_tool_round_on_messages(claude):
    with claude.messages.stream(model="c", messages=HI, max_tokens=99, cache_control={"type": "ephemeral"}) as stream:
        first = stream.get_final_message()
    text, call = first.content
    assert (text.text, call.input, first.stop_reason) == (SCRIPT[0]["text"], {"bread": "rye"}, "tool_use")
    result = user([{"type": "tool_result", "tool_use_id": call.id, "content": "4"}])
    history = [*HI, {"role": "assistant", "content": first.content}, result]
    second = claude.messages.create(model="c", messages=history, max_tokens=99, cache_control={"type": "ephemeral"})
    assert (second.content[0].text, second.usage.cache_read_input_tokens) == (SCRIPT[1], 5)
    counted = claude.messages.count_tokens(model="c", messages=history).input_tokens
    assert counted == second.usage.cache_creation_input_tokens + 5


def test_each_api_refuses_a_prompt_past_the_window(gpt, claude):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 500"):
        gpt.chat.completions.create(model="m", messages=LONG)
    with pytest.raises(openai.BadRequestError, match="5 in the messages, 496 in the completion"):
        gpt.chat.completions.create(model="m", messages=HI, max_tokens=496)
    with pytest.raises(openai.APIError, match="exceeds the context window"):
        list(gpt.responses.create(model="m", input=LONG, stream=True))
    with pytest.raises(anthropic.BadRequestError, match="1254 tokens > 500"):
        claude.messages.create(model="m", messages=LONG, max_tokens=9)


def test_both_packages_list_the_models(gpt, claude):
    assert [(model.id, model.max_model_len) for model in gpt.models.list()] == [("lab", 500), ("lab-summary", 500)]
    assert [model.id for model in claude.models.list()] == ["lab", "lab-summary"]


def test_packed_bodies_are_read_and_other_routes_refused(url):
    with httpx.Client(base_url=url, trust_env=False) as http:
        packed = gzip.compress(json.dumps({"messages": HI}).encode())
        assert http.post("/chat/completions", content=packed, headers={"content-encoding": "gzip"}).status_code == 200
        assert http.post("/chat/completions", content=b"x", headers={"content-encoding": "gzip"}).status_code == 400
        assert "It serves POST /v1/chat/completions" in http.get("/files").json()["error"]["message"]


def test_a_port_in_use_is_named(url, tmp_path):
    done = run(tmp_path, "stub", "--port", httpx.URL(url).port)
    assert done.returncode == 1 and "is in use" in done.stderr
