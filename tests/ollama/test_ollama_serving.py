"""The official `ollama` package, through the server and the transports, to the stub."""

import asyncio
import json

import ollama
import pytest

import trimproxy
from tests.harness import Proxy, Upstream, run, turns, user
from tests.ollama.samples import PICTURE, step
from trimproxy.content import ToolCall
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy
from trimproxy.policy.schema import Upstream as Settings
from trimproxy.stub import ScriptedReply, Stub
from trimproxy.upstream.target import target_of


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Upstream() as upstream:
        upstream.answers_look_ups = True
        policy = {
            "upstreams": {"local": {"url": upstream.url.removesuffix("/v1"), "api": "ollama"}},
            "models": {"summed": {"upstream": "local", "summary": True, "budget": 3000}, "*": {"upstream": "local"}},
        }
        with Proxy(tmp_path_factory.mktemp("proxy"), policy) as proxy:
            yield proxy, upstream


@pytest.fixture
def pair(started):
    started[1].stub = Stub()
    started[1].calls.clear()
    return started


@pytest.fixture
def client(pair):
    with ollama.Client(pair[0].origin, trust_env=False) as client:
        yield client


def chats(upstream):
    return [call.json for call in upstream.calls if call.path == "/api/chat"]


def test_a_long_chat_is_trimmed_whole_or_streamed(pair, client):
    messages = [*turns(200)[:-1], user("What is this?") | {"images": [PICTURE]}]
    whole = client.chat("m", messages, options={"num_ctx": 4096})
    parts = list(client.chat("m", messages, options={"num_ctx": 4096}, stream=True))
    assert len(parts) > 2 and "".join(part.message.content for part in parts) == whole.message.content
    assert 1000 < parts[-1].prompt_eval_count == whole.prompt_eval_count < 4096
    assert chats(pair[1])[0]["messages"][-1] == messages[-1]


def test_a_script_of_calls_goes_on_though_the_client_drops_their_ids(pair, client):
    calls = [ScriptedReply(calls=[ToolCall("look", f'{{"at":{at}}}')]) for at in (1, 2)]
    pair[1].stub, messages = Stub(script=[*calls, "Done."]), [user("Look twice.")]
    for at in (1, 2):
        message = client.chat("m", messages).message
        assert message.tool_calls[0].function.arguments == {"at": at}
        messages += step("look", "Nothing.", at=at)
    assert client.chat("m", messages).message.content == "Done."


def test_a_summary_is_asked_for_in_the_same_api(pair):
    proxy, upstream = pair
    messages = [user("Hello."), *turns(2)[1:2], user("My name is Ada."), *turns(100)[1:]]
    options = {"num_ctx": 16_000, "num_gpu": 1, "stop": ["."]}
    reply = proxy.http.post("/api/chat", json={"model": "summed", "messages": messages, "options": options})
    assert reply.headers["x-trim-summary"] == "fresh"
    assert chats(upstream)[0]["truncate"] is chats(upstream)[0]["stream"] is False
    assert chats(upstream)[0]["options"].keys() == {"num_ctx", "num_gpu", "num_predict"}  # It needs no new load.
    [sent] = [chat for chat in chats(upstream) if "truncate" not in chat]
    assert "My name is Ada." in sent["messages"][0]["content"]


def test_an_overflow_is_retried(pair, client):
    pair[1].stub = Stub(window=6000)
    client.chat("small", [user("Hi")])
    pair[1].stub = Stub(window=4000)  # The proxy still goes by the first window.
    assert client.chat("small", turns(200)).prompt_eval_count <= 4000 and len(chats(pair[1])) > 2


def test_read_only_routes_are_relayed(client):
    assert client.list().models and client.ps().models
    assert client.show("m").modelinfo["stub.context_length"] == 128_000


@pytest.mark.parametrize("path", ["/api/generate", "/api/embed", "/api/embeddings"])
def test_other_calls_on_a_model_go_on_as_they_are(pair, path):
    proxy, upstream = pair
    body = b'{"model": "m", "prompt": "Hi"}'
    proxy.http.post(path, content=body)
    assert [(call.path, call.body) for call in upstream.calls] == [(path, body)]
    assert "names no model" in proxy.http.post(path, json={"prompt": "Hi"}).json()["error"]


def test_calls_that_change_the_server_are_refused_in_ollamas_shape(pair, client):
    proxy, upstream = pair
    for change in (client.pull, client.push, client.create, lambda name: client.copy(name, "n"), client.delete):
        with pytest.raises(ollama.ResponseError, match=r"^The proxy relays no call that changes") as refused:
            change("m")
        assert refused.value.status_code == 403
    for path in ("/v1/api/pull", "/api/blobs/sha256:00", "/api/pull/"):
        assert proxy.http.post(path, json={"model": "m"}).status_code == 403
    assert not upstream.calls


@pytest.mark.parametrize(
    ("given", "api", "root"),
    [
        ("http://h", "ollama", "http://h"),
        ("http://h/v1", "ollama", "http://h"),
        ("http://h/api", "ollama", "http://h"),
        ("http://api", "ollama", "http://api"),
        ("http://h/ollama", "ollama", "http://h/ollama"),
        ("http://h/v1", "chat", "http://h"),
    ],
)
def test_one_upstream_serves_both_apis_however_its_url_is_given(given, api, root):
    route = Route("m", "*", ModelPolicy(), Settings(given, api=api))
    for path in ("/api/chat", "/api/tags", "/v1/chat/completions"):
        assert target_of(path.encode(), b"").url(route) == root + path


def test_the_transports(pair):
    upstream = pair[1]
    host, messages = upstream.url.removesuffix("/v1"), turns(200)
    with ollama.Client(host, transport=trimproxy.Transport(budget=3000)) as client:
        assert 1000 < client.chat("m", messages).prompt_eval_count <= 3000
        assert client.list().models

    async def stream():
        async with ollama.AsyncClient(host, transport=trimproxy.AsyncTransport()) as client:
            return [part async for part in await client.chat("m", messages, stream=True, options={"num_ctx": 2000})]

    assert 1000 < asyncio.run(stream())[-1].prompt_eval_count < 2000


def test_trim_takes_the_packages_own_messages():
    messages = [ollama.Message(**message) for message in [*turns(100), *step("look", "Nothing.", at=1)]]
    result = trimproxy.trim(messages, budget=500)
    assert result.dropped and result.messages[-2:] == step("look", "Nothing.", at=1)


def test_explain_knows_a_saved_request_and_its_window(tmp_path):
    body = {"model": "lab", "messages": turns(200), "options": {"num_ctx": 2048}}
    (tmp_path / "chat.json").write_text(json.dumps(body))
    (tmp_path / "policies.yaml").write_text("defaults: {upstream: stub}")
    done = run(tmp_path, "explain", "chat.json", "--json")
    assert done.returncode == 0, done.stderr
    explained = json.loads(done.stdout)
    assert (explained["api"], explained["budget"]) == ("ollama", 2048 - 256 - 1) and explained["dropped"]
