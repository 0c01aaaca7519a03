"""What is particular to Anthropic Messages."""

import json

import pytest
from aiohttp import web

from tests.conversations import Round, Said, request
from tests.fitting import fit, fit_each
from tests.harness import assistant, turns, user
from trimproxy.dialects.messages import BINDING_BETA, binds_thinking

MARKED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BINDING = {"model": "claude-opus-5-5", "thinking": {"type": "adaptive"}}


def run_of(rounds, **fields):
    events = [Said("user", "Fix it.")] + [Round(("x" * 800,), thought=f"thought {n}") for n in range(rounds)]
    return request("messages", events, "Be brief.", **fields)


def thoughts(items):
    return [b["thinking"] for item in items for b in item["content"] if isinstance(b, dict) and "thinking" in b]


def test_a_summary_follows_the_last_cache_breakpoint_of_the_system_blocks():
    system = [{"type": "text", "text": "Be brief.", **MARKED}]
    sent = fit({"model": "m", "system": system, "messages": turns(40)}, "messages", budget=400, summary=True).json
    assert sent["system"][:1] == system
    assert sent["system"][1]["text"].startswith("<history_summary>")


def test_a_summary_makes_the_system_field_and_no_system_message():
    sent = fit({"model": "m", "messages": turns(40)}, "messages", budget=400, summary=True).json
    assert sent["system"].startswith("<history_summary>")
    assert {item["role"] for item in sent["messages"]} == {"user", "assistant"}


def test_words_beside_dropped_results_join_the_opening_message():
    events = [Said("user", "Fix it."), Round(("log",), remark="Use tabs."), *[Round(("x" * 400,))] * 20]
    opening = fit(request("messages", events), "messages", budget=500).items[0]
    assert [block["text"] for block in opening["content"]] == ["Fix it.", "Use tabs."]


@pytest.mark.parametrize(("pin", "size", "is_quoted"), [("^Use", 9, False), ("^log", 9, True), ("^log", 900, False)])
def test_a_pinned_result_beside_the_users_words_yields_and_the_words_do_not(pin, size, is_quoted):
    events = [Said("user", "Fix it."), Round(("log " * size,), remark="Use tabs."), *[Round(("x" * 400,))] * 20]
    fitted = fit(request("messages", events), "messages", budget=500, pin=pin)
    assert not fitted.result.over_budget and b"Use tabs." in fitted.body
    assert (f"tool: {'log ' * size}".encode() in fitted.body) == is_quoted


def test_a_carried_system_message_follows_the_user():
    messages = [user("Hi"), {"role": "system", "content": "Use French."}, assistant("Oui."), *turns(30)]
    items = fit({"model": "m", "messages": messages}, "messages", budget=200).items
    assert [item["role"] for item in items[:3]] == ["user", "system", "assistant"]


def test_a_compaction_block_is_kept_and_what_it_stands_for_is_not_counted():
    compacted = [*turns(20), assistant([{"type": "compaction", "content": "So far: trains."}])]
    assert fit({"model": "m", "messages": [*compacted, user("Hi")]}, "messages", budget=100).result.body is None
    fitted = fit({"model": "m", "messages": [*compacted, *turns(20)]}, "messages", budget=200)
    assert fitted.items[: len(compacted)] == compacted
    assert fitted.result.dropped and not fitted.result.over_budget


def test_a_server_tools_result_stays_with_its_use():
    use = [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]
    client_call = [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]
    step = [
        assistant(use + client_call),
        user([{"type": "tool_result", "tool_use_id": "c", "content": "x" * 100}]),
        assistant([{"type": "web_search_tool_result", "tool_use_id": "s", "content": []}]),
    ]
    for budget in range(10, 120, 5):
        sent = fit({"model": "m", "messages": [user("Go"), *step, user("On")]}, "messages", budget=budget).body
        assert (b"server_tool_use" in sent) == (b"web_search_tool_result" in sent)


@pytest.mark.parametrize(
    ("model", "binds"),
    [
        ("claude-opus-5-5", True),
        ("anthropic/claude-fable-5.1", True),
        ("claude-sonnet-6", True),
        ("claude-opus-4-20250514", False),
        ("claude-3-5-sonnet-20241022", False),
        ("qwen3", False),
    ],
)
def test_binding_is_decided_by_name(model, binds):
    assert binds_thinking(model) == binds


def test_thinking_is_kept_exactly_while_what_precedes_it_is_unchanged():
    run = fit_each([run_of(rounds, **BINDING) for rounds in range(60)], "messages", budget=3000)
    for rounds, fitted in enumerate(run):
        same_cut = [n for n in range(rounds) if run[n].result.dropped == fitted.result.dropped]
        expected = same_cut or list(range(rounds))[-1:]  # the open round keeps its own
        assert thoughts(fitted.items) == [f"thought {n}" for n in expected]
        assert ("block_binding" in fitted.json["thinking"]) == bool(fitted.result.dropped)


def test_other_models_keep_all_their_thinking():
    fitted = fit(run_of(60, model="claude-sonnet-4-5", thinking={"type": "enabled"}), "messages", budget=3000)
    assert len(thoughts(fitted.items)) == len(fitted.items) // 2
    assert not fitted.result.flags


def test_the_callers_flags_are_kept_and_a_server_that_refuses_the_field_is_asked_again(serve, upstream):
    async def look_alike(call):
        if b"block_binding" in call.body:
            return web.json_response({"error": {"message": "thinking.block_binding: not permitted"}}, status=400)
        return await upstream.as_stub(call)

    upstream.handler = look_alike
    proxy = serve({"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 3000}})
    for _ in range(2):
        reply = proxy.http.post("/v1/messages", json=run_of(200, **BINDING), headers={"anthropic-beta": "own-flag"})
        assert reply.status_code == 200
    flags = [call.headers["anthropic-beta"] for call in upstream.calls]
    assert flags == [f"own-flag,{BINDING_BETA[1].decode()}", "own-flag", "own-flag"]


def through_gateway(rounds, model, field="thinking_blocks"):
    """A run on Chat Completions, in which each step has signed thinking."""
    body = request("chat", [Said("user", "Fix it.")] + [Round(("x" * 800,))] * rounds, "Be brief.", model=model)
    for n, message in enumerate(m for m in body["messages"] if m["role"] == "assistant"):
        message |= {field: [{"type": "thinking", "thinking": f"thought {n}", "signature": "c2ln"}], "reasoning": "Hm."}
    return body


@pytest.mark.parametrize("field", ["thinking_blocks", "reasoning_details"])
def test_behind_a_chat_gateway_only_thinking_that_was_written_under_this_cut_is_kept(field):
    run = fit_each([through_gateway(rounds, "anthropic/claude-opus-5.5", field) for rounds in range(40)], budget=3000)
    assert run[-1].result.dropped
    for rounds, fitted in enumerate(run):
        same_cut = [f"thought {n}" for n in range(rounds) if run[n].result.dropped == fitted.result.dropped]
        assert [item[field][0]["thinking"] for item in fitted.items if field in item] == same_cut
        assert all((field in item) == ("reasoning" in item) for item in fitted.items)


def test_behind_a_chat_gateway_other_models_keep_their_signed_reasoning():
    items = fit(through_gateway(40, "google/gemini-3-pro", "reasoning_details"), budget=3000).items
    assert all("reasoning_details" in item for item in items if item["role"] == "assistant")


def test_a_gateways_own_name_for_claude_is_learnt_from_its_error(serve, upstream):
    async def gateway(call):
        if any("thinking_blocks" in message for message in call.json["messages"][:4]):
            return web.json_response(
                {"error": {"message": "The block is bound to a different conversation."}}, status=400
            )
        return await upstream.as_stub(call)

    upstream.handler = gateway
    proxy = serve({"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 3000}})
    for calls in (2, 3):
        assert proxy.http.post("/v1/chat/completions", json=through_gateway(200, "smart")).status_code == 200
        assert len(upstream.calls) == calls


@pytest.mark.parametrize(("model", "reason"), [("claude-opus-5", None), ("claude-opus-5-5", "signed-thinking")])
@pytest.mark.parametrize("api", ["messages", "chat"])
def test_recall_is_skipped_where_thinking_is_bound(api, model, reason):
    thought = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    answer = assistant(thought) if api == "messages" else assistant("Yes.") | {"thinking_blocks": thought}
    messages = [user("The Pokhara train leaves from platform nine."), assistant("Noted."), *turns(60), answer]
    body = {"model": model, "messages": [*messages, user("Which platform was the Pokhara train on?")]}
    fitted = fit(body, api, budget=800, recall=True)
    assert fitted.result.recall_skipped == reason
    assert ("platform nine" in json.dumps(fitted.items[-1])) == (reason is None)
