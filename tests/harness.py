"""Real processes and sockets for tests.

    def test_it(serve, upstream):                      # fixtures; `Proxy` and `Upstream` are context managers too
        proxy = serve({"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 100}})
        reply = proxy.chat([user("Hi")])               # an httpx response; `proxy.http` is the client
        assert upstream.calls[0].json["messages"] == [user("Hi")]

The upstream answers as the stub does, unless `upstream.handler` is set to an aiohttp handler that takes a `Call`.
A proxy takes about a second to start, so share one where tests can: `proxy.edit` changes its policy.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from aiohttp import web

from trimproxy.compression import unpack
from trimproxy.stub import Stub

COMMAND = [sys.executable, "-m", "trimproxy"]
ROOT = Path(__file__).parents[1]
ADMIN_KEY = "admin-key-of-the-tests"
PATIENCE = 60


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def turns(count, words=20):
    """A chat that ends in a question."""
    messages = []
    for turn in range(count):
        messages += [user(f"Question {turn}: " + "why " * words), assistant(f"Answer {turn}: " + "thus " * words)]
    return messages[:-1]


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def environment(folder, extra=None):
    own = {"XDG_DATA_HOME": str(folder / "data"), "TEST_ADMIN_KEY": ADMIN_KEY}
    return os.environ | own | (extra or {})


def run(folder, *args, env=None, input=None):
    """A command, to its end."""
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=folder,
        env=environment(folder, env),
        input=input,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


class Proxy:
    """`trimproxy serve` in a folder, with a policy as a mapping or as text; None for the shipped one."""

    def __init__(self, folder, policy=None, *args, env=None):
        self.folder, self._args, self._env = folder, args, env
        self._output = folder / f"output-{id(self)}"
        if policy is not None:
            self.write(policy)

    def __enter__(self):
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--port", "0", *map(str, self._args)],
                cwd=self.folder,
                env=environment(self.folder, self._env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        wait_for(lambda: "Base URL" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.origin, port = re.search(r"(http://\S+:(\d+))/v1", self.log).groups()
        self.port, self.url = int(port), f"{self.origin}/v1"
        self.http = httpx.Client(base_url=self.origin, timeout=PATIENCE, trust_env=False)
        self.admin = {"authorization": f"Bearer {ADMIN_KEY}"}
        self.http.get("/healthz").raise_for_status()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self._output.read_text(errors="replace")

    def write(self, policy):
        if not isinstance(policy, str):
            policy = yaml.safe_dump({"admin_key_env": "TEST_ADMIN_KEY", **policy}, sort_keys=False)
        (self.folder / "policies.yaml").write_text(policy)

    def edit(self, policy):
        reloads = self.log.count("Reloaded")
        self.write(policy)
        wait_for(lambda: self.log.count("Reloaded") > reloads)

    def chat(self, messages, model="m", headers=None, **fields):
        body = {"model": model, "messages": messages, **fields}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)


@dataclass
class Call:
    request: web.Request
    body: bytes

    @property
    def headers(self):
        return self.request.headers

    @property
    def path(self):
        return self.request.raw_path

    @property
    def json(self):
        return json.loads(self.body)


class Upstream:
    """A recording upstream on a thread. `calls` leaves out the proxy's look-ups of windows, which get 404."""

    LOOK_UPS = re.compile(r"(/v1|/openai)/models(/.+)?|(/openai)?(/props|/info|/api/.+)")

    def __init__(self, stub=None):
        self.stub, self.handler, self.calls, self.answers_look_ups = stub or Stub(), None, [], False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def as_stub(self, call):
        body = unpack(call.body, call.headers.get("content-encoding", ""), 1 << 30)
        answer = self.stub.answer(call.request.method, call.request.path, body)
        if len(answer.chunks) == 1:
            return web.Response(status=answer.status, body=answer.chunks[0], content_type=answer.content_type)
        stream = web.StreamResponse(status=answer.status, headers={"content-type": answer.content_type})
        await stream.prepare(call.request)
        for chunk in answer.chunks:
            await stream.write(chunk)
        return stream

    def listen(self, tls):
        """On one more port, which it returns."""
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start())
        return self._runner.addresses[-1][1]

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    async def _stop(self):
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()  # a TLS connection would wait for its peer's goodbye
        await self._runner.cleanup()

    async def _handle(self, request):
        call = Call(request, await request.content.read())
        if self.LOOK_UPS.fullmatch(request.path) and not self.answers_look_ups:
            return web.Response(status=404)
        self.calls.append(call)
        return await (self.handler or self.as_stub)(call)
