"""A real proxy between the official `ollama` package and a real Ollama."""

import shutil

import ollama
import pytest

import trimproxy
from tests.harness import PATIENCE, Proxy, assistant, system, turns, user
from tests.needs import lacking
from tests.real_model.llama import TOKENIZER
from tests.real_model.ollama_server import ABSENT, ollama_server

WINDOW, TRAINED = 512, 8192
OTHER_APIS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
LONG = [system("Be brief."), *turns(60, words=10)]
ONE_TOKEN = {"num_predict": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if ABSENT:
        lacking(ABSENT)
    folder = tmp_path_factory.mktemp("ollama")
    with ollama_server(folder, WINDOW, ["smol", "shared", "summed", "guessed", *OTHER_APIS]) as url:
        yield url
    shutil.rmtree(folder)  # It has a copy of the weights.


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    summary = {"timeout": PATIENCE - 5, "prefetch": False, "max_tokens": 150, "prompt": "Say who the user is."}
    policy = {
        "upstreams": {"local": {"url": server, "api": "ollama"}},
        "defaults": {"upstream": "local", "tokenizer": TOKENIZER},
        "models": {"summed": {"max_turns": 2, "summary": summary}, "guessed": {"tokenizer": "o200k_base"}},
    }
    with Proxy(tmp_path_factory.mktemp("proxy"), policy) as proxy:
        proxy.http.timeout = 5 * PATIENCE
        yield proxy


@pytest.fixture
def direct(server):
    """A client that goes past the proxy. No model is loaded yet."""
    with ollama.Client(server, trust_env=False) as client:
        for loaded in client.ps().models:
            client.generate(loaded.model, keep_alive=0)
        yield client


@pytest.fixture
def client(proxy, direct):
    """Its `heard` lists the headers of the replies."""
    heard = []
    hooks = {"response": [lambda reply: heard.append(reply.headers)]}
    with ollama.Client(proxy.origin, trust_env=False, event_hooks=hooks) as client:
        client.heard = heard
        yield client


def assert_read_whole(headers, read, window):
    """Ollama would have read more than the budget if it had made the cut."""
    assert int(headers["x-trim-dropped"]) > 0
    assert read == int(headers["x-trim-tokens-after"]) <= int(headers["x-trim-budget"]) == window - window // 8 - 1


def test_the_request_that_loads_the_model_fits_and_streams(client):
    parts = list(client.chat("smol", LONG, stream=True, options={"num_predict": 3}))
    assert len(parts) > 1 and parts[0].message.content
    assert_read_whole(client.heard[-1], parts[-1].prompt_eval_count, WINDOW)


@pytest.mark.parametrize("api", OTHER_APIS)
def test_it_fits_in_the_other_apis_too(proxy, direct, api):
    fields = {"input": LONG, "max_output_tokens": 1} if api == "responses" else {"messages": LONG, "max_tokens": 1}
    if api == "messages":
        fields |= {"system": "Be brief.", "messages": LONG[1:]}
    reply = proxy.http.post(OTHER_APIS[api], json={"model": api, **fields})
    usage = reply.raise_for_status().json()["usage"]
    assert_read_whole(reply.headers, usage.get("prompt_tokens") or usage["input_tokens"], WINDOW)


def test_each_request_has_its_own_window(client, direct):
    direct.chat("shared", options={"num_ctx": 2048})
    for options, window in [({}, WINDOW), ({"num_ctx": 768}, 768), ({}, WINDOW)]:
        reply = client.chat("shared", LONG, options=ONE_TOKEN | options)
        assert_read_whole(client.heard[-1], reply.prompt_eval_count, window)
    client.chat("shared", [user("Hi")], options=ONE_TOKEN | {"num_ctx": 100_000})
    assert int(client.heard[-1]["x-trim-budget"]) < direct.ps().models[0].context_length == TRAINED


def test_a_trimmed_run_of_tools_is_accepted(client):
    call = {"role": "assistant", "thinking": "Hm.", "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}
    steps = [call, {"role": "tool", "tool_name": "f", "content": "word " * 100}] * 20
    reply = client.chat("smol", [system("Be brief."), user("Look."), *steps], options=ONE_TOKEN)
    assert int(client.heard[-1]["x-trim-dropped"]) > 0 and reply.prompt_eval_count < WINDOW - WINDOW // 8


def test_with_the_wrong_tokenizer_ollama_cuts_only_the_first_request(client, direct):
    """This model spends several times as many tokens on Nepali as o200k_base does."""
    messages = [user("नेपालको राजधानी काठमाडौं हो।"), assistant("Yes, it is.")] * 60 + [user("Thanks.")]
    client.chat("guessed", messages, options=ONE_TOKEN)
    reply = client.chat("guessed", messages, options=ONE_TOKEN)
    first, second = (int(headers["x-trim-dropped"]) for headers in client.heard)
    assert second > first > 0
    kept = direct.chat("guessed", messages[second:], options=ONE_TOKEN | {"num_ctx": 4096})
    assert kept.prompt_eval_count == reply.prompt_eval_count < WINDOW


def test_the_model_writes_a_summary(client, proxy):
    said = [user("My name is Ada."), assistant("Hello."), user("I want a train."), assistant("Where to?")]
    client.chat("summed", [*said, user("To Porto.")], options=ONE_TOKEN)
    assert client.heard[-1]["x-trim-summary"] == "fresh", proxy.log


def test_other_routes_are_relayed_unless_they_change_the_server(client, direct):
    assert client.show("smol") == direct.show("smol")
    assert client.generate("smol", "Hi", options=ONE_TOKEN).eval_count == 1
    assert "smol:latest" in [loaded.model for loaded in client.ps().models]
    with pytest.raises(ollama.ResponseError, match="changes the server"):
        client.delete("smol")
    assert "smol:latest" in [listed.model for listed in client.list().models]


def test_the_transport_fits_the_request_that_loads_the_model(server, direct):
    with ollama.Client(server, transport=trimproxy.Transport(tokenizer=TOKENIZER)) as client:
        assert WINDOW // 2 < client.chat("smol", LONG, options=ONE_TOKEN).prompt_eval_count < WINDOW - WINDOW // 8
