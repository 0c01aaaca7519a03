"""What the ledger is told about a request."""

import asyncio
import json
from contextlib import aclosing
from pathlib import Path

from tests.harness import system, turns
from trimproxy.dialects import CHAT
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.caller import Caller

POLICY = b"""
defaults: {upstream: stub, tokenizer: chars4, budget: 300, summary: {model: writer}}
models: {watched: {shadow: true}}
"""


async def record_for(model):
    records = []
    body = json.dumps({"model": model, "messages": [system("word" * 20), *turns(20)]}).encode()
    async with aclosing(
        Pipeline(StubSender(), on_finish=lambda exchange: records.append(exchange.record()))
    ) as pipeline:
        caller = Caller("team", [], request_id="an id")
        async with pipeline.send(*await pipeline.read(from_bytes(POLICY, Path("p")), CHAT, body, caller=caller)):
            pass
    return records[0]


def test_a_record_has_its_id_its_fixed_tokens_and_in_shadow_mode_its_summariser():
    watched, live = asyncio.run(record_for("watched")), asyncio.run(record_for("live"))
    assert (watched.id, watched.fixed_tokens, watched.summariser_route.model) == ("an id", 24, "writer")
    assert (live.fixed_tokens, live.summariser_route) == (24, None)
