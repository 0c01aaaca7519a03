"""A real proxy whose summariser is a model of its own, with calls that the upstream numbers."""

import secrets

from aiohttp import web


def policy(url):
    summary = {"model": "small", "max_tokens": 100, "prefetch": False}
    return {
        "upstreams": {
            "up": url,
            "other": {"url": url.replace("/v1", "/other/v1"), "api": "responses"},
            "chatgpt": {"url": url.replace("/v1", "/backend-api/codex"), "api": "responses"},
        },
        "defaults": {"upstream": "up", "tokenizer": "chars4", "budget": 2100},
        "models": {
            "m": {"summary": summary},
            "eager": {"summary": summary | {"prefetch": True}},
            "turns": {"summary": summary | {"prefetch": True}, "budget": "none", "max_turns": 6, "keep_turns": 3},
            "hasty": {"summary": summary | {"timeout": 0.2}},
            "abroad": {"summary": summary | {"model": "foreign"}},
            "own": {"summary": {"prefetch": False}},
            "codex": {"summary": {"prefetch": False}, "upstream": "chatgpt"},
            "claude-haiku": {"summary": {"prefetch": False}},
            "lister": {"summary": {"model": "large", "max_tokens": 300, "prefetch": False}},
            "eager-lister": {"summary": {"model": "large", "max_tokens": 300}},
            "large": {"budget": 8000},
            "small": {"budget": 2200},
            "foreign": {"upstream": "other"},
        },
    }


def answer(text, reason="stop"):
    return web.json_response({"choices": [{"message": {"content": text}, "finish_reason": reason}]})


class Rig:
    """A client of the proxy. Each has a key, and so a tenant, of its own."""

    def __init__(self, proxy, upstream):
        self.proxy, self.upstream, self.asked, self.sent = proxy, upstream, [], []
        self.key = {"authorization": f"Bearer {secrets.token_hex()}"}
        upstream.handler = self.handle

    async def summarise(self, call):
        return answer(f"Summary {len(self.asked)}.")

    async def handle(self, call):
        if call.headers.get("authorization") not in (None, self.key["authorization"]):  # an earlier test's prefetch
            return web.Response(status=500)
        if b"<transcript>" not in call.body:
            self.sent.append(call.json)
            return await self.upstream.as_stub(call)
        self.asked.append(call)
        return await self.summarise(call)

    def state(self, messages, model="m"):
        reply = self.proxy.chat(messages, model, self.key)
        self.headers = reply.headers
        assert reply.is_success and "x-trim-over-budget" not in reply.headers
        return reply.headers.get("x-trim-summary")

    @property
    def opening(self):
        return self.sent[-1]["messages"][0]
