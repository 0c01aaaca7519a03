"""The pipeline in this process, for tests that need no socket."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from trimproxy.dialects import DIALECTS
from trimproxy.fitting.job import Job, Outcome
from trimproxy.offline import Offline
from trimproxy.policy.loading import from_bytes


@dataclass
class Fitted:
    job: Job
    outcome: Outcome

    @property
    def body(self):
        return self.outcome.body or self.job.request.body

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def items(self):
        return self.json[self.job.dialect.names.items]


def policy_of(**rules):
    text = json.dumps({"defaults": {"upstream": "stub", "tokenizer": "chars4", **rules}})
    return from_bytes(text.encode(), Path("policies.yaml"))


def fit_each(bodies, api="chat", **rules):
    """Through one pipeline, in order. A body is bytes, a mapping, or a list of chat messages."""

    async def run():
        async with Offline(policy_of(**rules)) as offline:
            return [Fitted(*await offline.fit(DIALECTS[api], _encoded(body))) for body in bodies]

    return asyncio.run(run())


def fit(body, api="chat", **rules):
    return fit_each([body], api, **rules)[0]


def _encoded(body):
    if isinstance(body, list):
        body = {"model": "m", "messages": body}
    return body if isinstance(body, bytes) else json.dumps(body).encode()
