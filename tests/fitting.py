"""The pipeline in this process, for tests that need no socket."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from trimproxy.dialects import DIALECTS
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.stub.sender import StubSender


@dataclass
class Fitted:
    prompt: Prompt
    result: Result

    @property
    def body(self):
        return self.result.body or self.prompt.request.body

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        """Every string that is sent, on a line of its own."""
        return "\n".join(_strings(self.json))

    @property
    def items(self):
        return self.json[self.prompt.dialect.names.items]


def policy_of(**rules):
    text = json.dumps({"defaults": {"upstream": "stub", "tokenizer": "chars4", **rules}})
    return from_bytes(text.encode(), Path("policies.yaml"))


def fit_each(bodies, api="chat", **rules):
    """Through one pipeline, in order. A body is bytes, a mapping, or a list of chat messages."""

    async def run():
        policy, fitted = policy_of(**rules), []
        async with aclosing(Pipeline(StubSender())) as pipeline:
            for body in bodies:
                call, prompt = await pipeline.read(policy, DIALECTS[api], _encoded(body))
                fitted.append(Fitted(prompt, await pipeline.fit(call, prompt)))
        return fitted

    return asyncio.run(run())


def fit(body, api="chat", **rules):
    return fit_each([body], api, **rules)[0]


def _strings(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)
    elif isinstance(value, str) and value not in ("text", "input_text"):
        yield value


def _encoded(body):
    if isinstance(body, list):
        body = {"model": "m", "messages": body}
    return body if isinstance(body, bytes) else json.dumps(body).encode()
