import asyncio
import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar

import anthropic
import httpx
import httpx2
import openai
import pytest
from aiohttp import web

from tests.harness import PATIENCE, Upstream, turns, user, wait_for
from trimproxy import AsyncTransport, Transport

LONG = {"model": "m", "messages": turns(40)}
SHORT = {"model": "m", "messages": [user("Hi")]}
EVENT = b'data: {"choices":[{"delta":{"content":"Hello"}}]}\n\n'


class Client:
    """A client of either library, blocking or async, behind one blocking interface."""

    def __init__(self, library, is_async, stack):
        self.library, self._is_async, self._stack = library, is_async, stack
        self._runner = stack.enter_context(asyncio.Runner())

    def open(self, policy=None, **keys):
        if self._is_async:
            self.http = self.library.AsyncClient(transport=AsyncTransport(policy, **keys), timeout=PATIENCE)
        else:
            self.http = self.library.Client(transport=Transport(policy, **keys), timeout=PATIENCE)
        self._stack.callback(self.close, self.http)
        return self

    def send(self, url, method="POST", stream=False, **fields):
        return self._done(self.http.send(self.http.build_request(method, url, **fields), stream=stream))

    def chunks(self, response):
        if self._is_async:
            chunks = response.aiter_raw()
            return iter(lambda: self._done(anext(chunks, None)), None)
        return response.iter_raw()

    def close(self, closable):
        self._done(closable.aclose() if self._is_async else closable.close())

    def _done(self, result):
        async def awaited():
            return await result

        return self._runner.run(awaited()) if self._is_async else result


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["httpx-blocking", "httpx-async", "httpx2-blocking", "httpx2-async"])
def client(request):
    with ExitStack() as stack:
        yield Client(httpx2 if "2" in request.param else httpx, "async" in request.param, stack)


@pytest.fixture
def url(upstream):
    return f"{upstream.url}/chat/completions"


async def start_stream(call):
    stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await stream.prepare(call.request)
    await stream.write(EVENT)
    return stream


def hanging(has_left, *, streams):
    async def handler(call):
        try:
            if streams:
                await start_stream(call)
            await asyncio.Event().wait()
        finally:
            has_left.set()

    return handler


def test_a_long_request_is_trimmed_and_a_short_one_keeps_its_bytes(client, upstream, url):
    upstream.answers_look_ups = True  # There must be none, with a budget given.
    headers = {"authorization": "Bearer key", "cookie": "a=b", "host": "llm.test"}
    reply = client.open(budget=300).send(f"{url}?v=1%202", json=LONG, headers=headers)
    body = b'{ "model": "m",\n "messages": [{"role": "user", "content": "H\\u0069"}] }'
    client.send(url, content=body)

    trimmed, untouched = upstream.calls
    assert trimmed.json["messages"] == LONG["messages"][int(reply.headers["x-trim-dropped"]) :] != LONG["messages"]
    assert trimmed.path == "/v1/chat/completions?v=1%202"
    assert {name: trimmed.headers[name] for name in headers} == headers
    assert reply.json()["choices"] and reply.elapsed and reply.http_version == "HTTP/1.1"
    assert untouched.body == body
    assert trimmed.request.protocol is untouched.request.protocol  # The connection went back to the pool.


@pytest.mark.parametrize("path", ["/embeddings", "/threads/t/messages", "/messages/count_tokens", "/messages/"])
def test_other_paths_pass_through(client, upstream, path):
    reply = client.open(budget=300).send(upstream.url + path, json=LONG)
    assert upstream.calls[0].json == LONG and "x-trim-dropped" not in reply.headers


def test_a_stream_arrives_as_it_comes(client, upstream, url):
    may_end = threading.Event()

    async def handler(call):
        stream = await start_stream(call)
        await asyncio.to_thread(may_end.wait, PATIENCE)
        await stream.write(b"data: [DONE]\n\n")
        return stream

    upstream.handler = handler
    chunks = client.chunks(client.open(budget=300).send(url, json=LONG, stream=True))
    assert next(chunks) == EVENT
    may_end.set()
    assert list(chunks) == [b"data: [DONE]\n\n"]


@pytest.mark.parametrize("reads", [False, True])
def test_closing_early_closes_the_upstream(client, upstream, url, reads):
    upstream.handler = hanging(has_left := threading.Event(), streams=True)
    reply = client.open(budget=300).send(url, json=LONG, stream=True)
    chunks = client.chunks(reply)
    assert not reads or next(chunks) == EVENT
    client.close(reply)
    assert has_left.wait(PATIENCE)


def test_cancelling_closes_the_upstream(upstream, url):
    upstream.handler = hanging(has_left := threading.Event(), streams=False)

    async def cancel():
        async with httpx2.AsyncClient(transport=AsyncTransport(budget=300), timeout=None) as http:
            call = asyncio.create_task(http.post(url, json=LONG))
            await asyncio.to_thread(wait_for, lambda: upstream.calls)
            call.cancel()
            assert await asyncio.to_thread(has_left.wait, PATIENCE) and call.cancelled()

    asyncio.run(cancel())


@pytest.mark.parametrize("streams", [False, True])
def test_the_clients_timeout_holds(client, upstream, url, streams):
    upstream.handler = hanging(threading.Event(), streams=streams)
    with pytest.raises(client.library.ReadTimeout) as raised:
        client.open(budget=300).send(url, json=LONG, timeout=0.1)
    assert raised.value.request.url == url


def test_a_network_error_is_the_librarys_own(client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(client.library.ConnectError) as raised:
            client.open(budget=300).send(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1/messages", json=LONG)
    assert type(raised.value.__cause__).__name__ == "ConnectError"


def test_a_given_transport_sends_and_its_exception_reaches_the_caller(client):
    error = LookupError("no recording")

    def answer(request):
        if len(json.loads(request.content)["messages"]) == 1:
            raise error
        return client.library.Response(200, json={"ok": True})

    client.open(budget=300, transport=client.library.MockTransport(answer))
    assert client.send("http://llm.test/v1/chat/completions", json=LONG).json() == {"ok": True}
    with pytest.raises(LookupError) as raised:
        client.send("http://llm.test/v1/chat/completions", json=SHORT)
    assert raised.value is error


def test_a_blocking_transport_sees_the_callers_context():
    span = ContextVar("span")
    span.set("mine")
    wrapped = httpx2.MockTransport(lambda request: httpx2.Response(200, text=span.get()))
    with httpx2.Client(transport=Transport(budget=300, transport=wrapped)) as http:
        assert http.post("http://llm.test/v1/chat/completions", json=SHORT).text == "mine"


def test_an_overflow_is_retried(client, upstream, url):
    async def handler(call):
        if len(call.json["messages"]) < len(LONG["messages"]):
            return await upstream.as_stub(call)
        message = "This model's maximum context length is 1000 tokens. However, your messages resulted in 2300 tokens."
        return web.json_response({"error": {"message": message, "code": "context_length_exceeded"}}, status=400)

    upstream.handler = handler
    reply = client.open().send(url, json=LONG)
    assert reply.status_code == 200 and int(reply.headers["x-trim-tokens-after"]) <= 1000 and len(upstream.calls) == 2


def test_with_no_budget_the_window_is_looked_up(client, upstream, url):
    async def handler(call):
        if call.path == "/v1/models":
            return web.json_response({"data": [{"id": "m", "max_model_len": 1000}]})
        return await upstream.as_stub(call) if call.path in url else web.Response(status=404)

    upstream.handler, upstream.answers_look_ups = handler, True
    assert 500 < int(client.open().send(url, json=LONG).headers["x-trim-budget"]) < 1000


def test_a_summary_is_written_once_for_each_key_and_nothing_goes_to_disk(client, upstream, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.open(budget=1500, summary={"prefetch": False})
    replies = [client.send(url, json=LONG, headers={"authorization": key}) for key in "aab"]
    assert [reply.headers["x-trim-summary"] for reply in replies] == ["fresh", "cached", "fresh"]
    assert b"<transcript>" in upstream.calls[0].body and upstream.calls[0].headers["authorization"] == "a"
    assert b"summary>" in upstream.calls[-1].body
    assert not list(tmp_path.iterdir())


def test_the_chat_goes_on_when_the_summary_breaks_off(client, upstream, url):
    async def handler(call):
        if b"<transcript>" in call.body:
            call.request.transport.abort()
        return await upstream.as_stub(call)

    upstream.handler = handler
    reply = client.open(budget=1500, summary=True).send(url, json=LONG)
    assert (reply.status_code, reply.headers["x-trim-summary"]) == (200, "failed")


def test_a_policys_upstreams_and_keys_play_no_part(client, upstream):
    policy = {
        "upstreams": {"paid": {"url": "http://llm.test", "api_key_env": "NO_SUCH_KEY", "open": True}},
        "models": {"mine": {"upstream": "paid", "budget": 300}},
    }
    path = "/openai/deployments/mine/chat/completions?api-version=1"
    body = gzip.compress(json.dumps({"messages": LONG["messages"]}).encode())
    headers = {"api-key": "key", "content-encoding": "gzip"}
    reply = client.open(policy).send(upstream.url.removesuffix("/v1") + path, content=body, headers=headers)
    [call] = upstream.calls
    assert (call.path, call.headers["api-key"], reply.headers["x-trim-budget"]) == (path, "key", "300")
    assert len(call.json["messages"]) < len(LONG["messages"])


@pytest.mark.parametrize("is_exempt", [False, True])
def test_the_environments_proxy_is_used(client, upstream, url, monkeypatch, is_exempt):
    with Upstream() as gateway:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{gateway.port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if is_exempt else "")
        client.open(budget=300).send(url, json=LONG)
        assert (len(upstream.calls), len(gateway.calls)) == ((1, 0) if is_exempt else (0, 1))


def test_https_goes_through_the_environments_proxy(client, upstream, monkeypatch):
    async def refuse(call):
        return web.Response(status=403)

    upstream.handler = refuse
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{upstream.port}")
    with pytest.raises(client.library.ProxyError):
        client.open(budget=300).send(f"https://127.0.0.1:{upstream.port}/v1/chat/completions", json=LONG)
    assert upstream.calls[0].request.method == "CONNECT"


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_a_refusal_is_the_sdks_own_error(upstream, sdk):
    fields = {"model": "m", "max_tokens": 10, "messages": [user("word " * 200)]}
    with httpx2.Client(transport=Transport(budget=50, over_budget="reject")) as http:
        options = {"base_url": upstream.url, "api_key": "key", "http_client": http}
        api = openai.OpenAI(**options).chat.completions if sdk is openai else anthropic.Anthropic(**options).messages
        with pytest.raises(sdk.BadRequestError, match="the budget is 50") as raised:
            api.create(**fields)
    assert raised.value.response.headers["x-trim-over-budget"] and not upstream.calls
    assert (raised.value.response.json().get("type") == "error") == (sdk is anthropic)


def test_threads_share_a_transport_and_none_waits_for_another(upstream, url):
    everyone = asyncio.Barrier(40)

    async def handler(call):
        await everyone.wait()
        return web.json_response(call.json["messages"][-1])

    def ask(number):
        return http.post(url, json={"model": "m", "messages": [*turns(20)[:-1], user(str(number))]}).json()["content"]

    upstream.handler = handler
    with httpx2.Client(transport=Transport(budget=300), timeout=PATIENCE) as http, ThreadPoolExecutor(40) as threads:
        assert list(threads.map(ask, range(40))) == list(map(str, range(40)))
    wait_for(lambda: not any(thread.name == "trimproxy-call" for thread in threading.enumerate()))


def test_a_blocking_client_works_inside_a_running_loop(url):
    async def ask():
        with httpx2.Client(transport=Transport(budget=1500, summary=True)) as http:
            return http.post(url, json=LONG)

    assert asyncio.run(ask()).headers["x-trim-summary"] == "fresh"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_program_may_fork_and_may_end_with_a_stream_open(upstream, url):
    upstream.handler = hanging(threading.Event(), streams=True)
    program = f"""
import httpx2, os, trimproxy
def first_chunk():
    http = httpx2.Client(transport=trimproxy.Transport(budget=300))
    chunks = http.send(http.build_request("POST", {url!r}, json={SHORT!r}), stream=True).iter_raw()
    return next(chunks), chunks
left_open = first_chunk()
if os.fork() == 0:
    os._exit(0 if first_chunk()[0] else 1)
print(os.wait()[1])
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.stdout, done.stderr, len(upstream.calls)) == ("0\n", "", 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("keys", "header", "expected"),
    [({"budget": 1500, "summary": {"timeout": 5}}, "summary", "fresh"), ({"budget": "auto"}, "budget", "3583")],
)
def test_a_forked_child_does_not_wait_for_what_its_parent_had_under_way(keys, header, expected):
    """The parent's summary, or its look-up of the window, never gets an answer."""
    program = f"""
import httpx2, os, threading, trimproxy
from trimproxy.stub import Stub
parent, is_asked, stub = os.getpid(), threading.Event(), Stub(4096)
def upstream(request):
    if os.getpid() == parent:
        is_asked.set()
        threading.Event().wait()
    answer = stub.answer(request.method, request.url.path, request.read())
    return httpx2.Response(answer.status, content=answer.chunks[0], headers={{"content-type": answer.content_type}})
http = httpx2.Client(transport=trimproxy.Transport(transport=httpx2.MockTransport(upstream), **{keys!r}))
def ask():
    return http.post("http://127.0.0.1:1/v1/chat/completions", json={LONG | {"model": "lab"}!r})
threading.Thread(target=ask, daemon=True).start()
is_asked.wait()
if os.fork() == 0:
    print(ask().headers.get("x-trim-{header}"), flush=True)
    http.close()
else:
    os.wait()
os._exit(0)
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.stdout, done.stderr) == (f"{expected}\n", "")


def test_a_wrong_argument_is_named(url):
    with pytest.raises(TypeError, match="`transport` must be"):
        AsyncTransport(transport=httpx2.HTTPTransport())
    with pytest.raises(TypeError, match="`policy`"):
        Transport(httpx2.HTTPTransport())
    with pytest.raises(ValueError, match="`facts`"):
        Transport(facts=True)
    with pytest.raises(TypeError, match="`transport` is from httpx, and the client from httpx2"):
        httpx2.Client(transport=Transport(transport=httpx.HTTPTransport())).post(url, json=SHORT)
