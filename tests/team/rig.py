"""One proxy whose policy each test replaces."""

import itertools
from dataclasses import dataclass

from aiohttp import web

from tests.harness import Proxy, Upstream, user

KEYS = {"BOT_KEY": "the-key-of-the-bot", "AGENT_KEY": "the-key-of-the-agent", "HELD_KEY": "the-key-that-is-held"}
BOT, AGENT = ({"authorization": f"Bearer {KEYS[name]}"} for name in ("BOT_KEY", "AGENT_KEY"))
PRICE = {"input": 1000, "output": 2000}  # A thousand prompt tokens cost a dollar.
HI = [user("Hi")]

_numbers = itertools.count()


def policy_for(upstream, **top):
    defaults = {"upstream": "up", "tokenizer": "chars4", "budget": "none"}
    return {"upstreams": {"up": upstream.url}, "defaults": defaults, **top}


def new_key():
    """A caller that has spent nothing, and for which nothing is cached."""
    return {"authorization": f"Bearer the-key-of-caller-{next(_numbers)}"}


def using(prompt, answer=0):
    """An upstream's handler that reports this usage."""

    async def handler(call):
        choices = [{"message": {"role": "assistant", "content": "Yes."}, "finish_reason": "stop"}]
        return web.json_response({"choices": choices, "usage": {"prompt_tokens": prompt, "completion_tokens": answer}})

    return handler


def spending(proxy, kind="clients"):
    return proxy.http.get("/trim/api/spending?limit=1000", headers=proxy.admin).json()[kind]["data"]


@dataclass
class Team:
    proxy: Proxy
    upstream: Upstream

    def set(self, **top):
        # The number makes the file differ from the last, so that it is reloaded.
        self.proxy.edit(policy_for(self.upstream, max_requests=1000 + next(_numbers), **top))
        return self.proxy
