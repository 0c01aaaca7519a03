"""One model behind a proxy, asked in any of the three APIs."""

from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from aiohttp import web

from tests.budgets.overflows import refusal
from trimproxy.budgets import windows
from trimproxy.budgets.budgets import Budgets
from trimproxy.store.learnt import Learnt
from trimproxy.stub import Stub
from trimproxy.upstream.http import Http
from trimproxy.upstream.own_calls import fetch

APIS = ["chat/completions", "messages", "responses"]


class Rig:
    def __init__(self, proxy, upstream, model):
        self.proxy, self.upstream, self.model = proxy, upstream, model
        upstream.stub, upstream.handler = Stub(), None

    @property
    def calls(self):
        """Those of the last request."""
        return self.upstream.calls

    def ask(self, messages, api="chat/completions", key="alice", **fields):
        self.calls.clear()
        body = {"model": self.model, "input" if api == "responses" else "messages": messages, **fields}
        if api == "messages":
            body.setdefault("max_tokens", 100)
        return self.proxy.http.post(f"/v1/{api}", json=body, headers={"authorization": f"Bearer {key}"})

    def is_whole(self, messages, **options):
        """Whether this request has no budget, and passes."""
        reply = self.ask(messages, **options)
        return reply.status_code == 200 and "x-trim-budget" not in reply.headers

    def answer_with(self, status, body, when=lambda call: True):
        async def handler(call):
            if not when(call):
                return await self.upstream.as_stub(call)
            return web.Response(status=status, body=body, content_type="application/json")

        self.upstream.handler = handler

    def refuse_as(self, name, window, count):
        async def handler(call):
            tokens, output = count(call), call.json.get("max_tokens", 0)
            if tokens + output <= window:
                return await self.upstream.as_stub(call)
            status, body = refusal(name, tokens, window, output)
            return web.Response(status=status, body=body, content_type="application/json")

        self.upstream.handler = handler


@asynccontextmanager
async def budgets_over_http(clock):
    http = Http()
    budgets = Budgets(partial(fetch, http), Learnt())
    try:
        with patch.object(windows, "time", SimpleNamespace(monotonic=clock)):
            yield budgets
    finally:
        await budgets.close()
        await http.close()
