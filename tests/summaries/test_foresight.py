"""A summary that is written ahead is the one that the next cut needs, however tight the budget."""

import asyncio
import json
from contextlib import aclosing

import pytest

from tests.fitting import policy_of
from tests.harness import turns
from trimproxy.dialects import DIALECTS
from trimproxy.memory.summary import Summariser
from trimproxy.pipeline import Pipeline
from trimproxy.stub.sender import StubSender


async def cuts_and_calls(budget, words):
    calls, cuts, policy = [], set(), policy_of(budget=budget, summary=True)
    history = turns(2 * budget // words, words=words)
    async with aclosing(Pipeline(StubSender(), summariser=Summariser(record=calls.append))) as pipeline:
        for end in range(1, len(history) + 1, 2):
            body = json.dumps({"model": "m", "messages": history[:end]}).encode()
            cuts.add((await pipeline.fit(*await pipeline.read(policy, DIALECTS["chat"], body))).dropped)
            await asyncio.sleep(0)
    return len(cuts - {0}), len(calls)


@pytest.mark.parametrize(("budget", "words"), [(2400, 20), (2400, 80), (3000, 80), (4000, 200), (8000, 80)])
def test_there_is_one_call_for_each_cut(budget, words):
    cuts, calls = asyncio.run(cuts_and_calls(budget, words))
    assert 3 <= cuts <= calls <= cuts + 1
