"""Histories that a server holds, and a client's own compaction."""

import pytest
from aiohttp import web

from tests.budgets.rig import APIS
from tests.fitting import fit
from tests.harness import assistant, turns, user
from trimproxy.stub import Stub

THREAD = {"type": "continue", "previous_message_id": "msg_1"}
CHAT = turns(60)[:-1]
ASK = "Use no tools.\n\nYour task is to create a detailed summary of the conversation so far."
CONTINUE = "Please provide a concise summary of our conversation so far, capturing the key context. Go."
COMPACTIONS = {
    "field": ("messages", {"messages": turns(60), "compaction": {"type": "summarize"}}),
    "item": ("responses", {"input": [*turns(60), {"type": "compaction_trigger"}]}),
    "Claude Code": ("messages", {"messages": [*CHAT, user([{"type": "text", "text": ASK}])]}),
    "before a reminder": ("messages", {"messages": [*CHAT, user(ASK), {"role": "system", "content": "Be brief."}]}),
    "Codex": ("responses", {"input": [*CHAT, user("You are performing a CONTEXT CHECKPOINT COMPACTION. Go.")]}),
    "Continue": ("chat", {"messages": [*CHAT, user(CONTINUE)]}),
    "opencode": ("responses", {"instructions": "You are a context summarization agent. Go.", "input": turns(60)}),
}


def test_a_thread_passes_whole_and_teaches_nothing(rig):
    async def handler(call):
        return web.json_response({"usage": {"input_tokens": 30_000}})

    rig.model, rig.upstream.handler = f"fixed-{rig.model}", handler
    counts = {rig.ask(turns(200), "messages", thread=THREAD).headers["x-trim-tokens-before"] for _ in range(4)}
    assert len(counts) == 1 and rig.calls[0].json["messages"] == turns(200)


@pytest.mark.parametrize("name", COMPACTIONS)
def test_a_compaction_ignores_the_budget_and_the_turns(name):
    api, fields = COMPACTIONS[name]
    assert fit({"model": "m", **fields}, api, budget=300, max_turns=2).result.body is None


def test_a_compaction_fills_the_window_and_keeps_its_trigger():
    items = [*turns(400), {"type": "compaction_trigger"}]
    fitted = fit({"model": "gpt-4", "input": items}, "responses", budget=300)
    assert 0.8 * 7167 < fitted.result.tokens_after <= 7167 and fitted.items[-2:] == items[-2:]


@pytest.mark.parametrize("api", APIS)
def test_a_compaction_that_overflows_an_unknown_window_is_retried(rig, api):
    rig.model, rig.upstream.stub = f"fixed-{rig.model}", Stub(12_000)
    reply = rig.ask([*turns(300)[:-1], user(ASK)], api)
    assert reply.status_code == 200 and int(reply.headers["x-trim-tokens-after"]) > 5000


@pytest.mark.parametrize(
    "ending",
    [
        [user([{"type": "tool_result", "tool_use_id": "a", "content": ASK}])],
        [user(ASK), assistant("So far: trains."), user("Go on.")],
        [user("Why does it say 'Your task is to create a detailed summary of the conversation'?")],
    ],
    ids=["a tool's result", "an earlier turn", "a quotation"],
)
def test_a_mention_is_no_compaction(ending):
    assert fit({"model": "m", "messages": [*CHAT, *ending]}, "messages", budget=300).result.dropped
