"""Messages that name each other across steps, and the other rules that a cut can break."""

import json
from itertools import pairwise

import pytest

from tests.conversations import Round, Said, request
from tests.fitting import fit, fit_each
from tests.harness import assistant, turns, user
from trimproxy.stub import Stub

BUDGETS = [300, 1000, 2500, 4000]


def rounds(api, count):
    body = request(api, [Round(("x" * 600,))] * count)
    return body.get("messages") or body["input"]


def grown(api, items, budget, **fields):
    """Fits each request of a history, and has the stub judge what is sent."""
    field = "input" if api == "responses" else "messages"
    ends = [end for end, item in enumerate(items, 1) if item.get("role") == "user" or "output" in item.get("type", "")]
    run = fit_each([{"model": "m", "max_tokens": 9, **fields, field: items[:end]} for end in ends], api, budget=budget)
    for fitted in run:
        answer = Stub().answer("POST", f"/v1/{api}", fitted.body)
        assert answer.status == 200, answer.chunks
    return run


def result(id, text="Built.", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": text, **fields}


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_late_output_finds_its_call(budget):
    slow = {"type": "function_call", "call_id": "slow", "name": "build", "arguments": "{}", "async": True}
    late = {"type": "function_call_output", "call_id": "slow", "output": "Built."}
    items = [user("Build."), slow, assistant("Started."), user("Read on."), *rounds("responses", 40), late]
    run = grown("responses", [*items, assistant("Done."), user("Again."), *rounds("responses", 40)], budget)
    assert {"slow"} == {item["call_id"] for item in run[42].items if item in (slow, late)} and slow in run[42].items
    assert slow not in run[-1].items and not any(fitted.result.over_budget for fitted in run[1:] if budget > 300)


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_running_result_stays_with_the_one_that_ends_it(budget):
    start = [
        assistant([{"type": "tool_use", "id": "slow", "name": "build", "input": {}}]),
        user([result("slow", status="running")]),
    ]
    end = [assistant("Waiting."), user([result("slow", status="completed")])]
    run = grown("messages", [user("Build."), *start, *rounds("messages", 40), *end, *rounds("messages", 40)], budget)
    assert start[0] in run[42].items and start[0] not in run[-1].items


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_programs_calls_stay_whole_with_it_and_their_results_are_free(budget):
    caller, steps = {"type": "code_execution_20260120", "tool_id": "code"}, []
    for n in range(9):
        steps += [
            assistant([{"type": "tool_use", "id": f"c{n}", "name": "look", "input": {}, "caller": caller}]),
            user([result(f"c{n}", "x" * 9000)]),
        ]
    steps[0]["content"].insert(0, {"type": "server_tool_use", "id": "code", "name": "code_execution", "input": {}})
    end = [assistant([{"type": "code_execution_tool_result", "tool_use_id": "code", "content": {}}]), user("More.")]
    run = grown("messages", [user("Sum."), *rounds("messages", 20), *steps, *end, *rounds("messages", 40)], budget)
    assert run[29].items[-len(steps) :] == steps and (budget == 300 or not run[29].result.over_budget)
    assert "code_execution" not in json.dumps(run[-1].items[1:])


@pytest.mark.parametrize("budget", BUDGETS)
def test_an_openai_program_stays_with_its_calls_and_its_output(budget):
    caller = {"caller": {"type": "program", "caller_id": "p"}}
    program = {"type": "program", "id": "pr", "call_id": "p", "code": "total()", "fingerprint": "f"}
    calls = [{**item, **caller} for item in rounds("responses", 5)]
    output = {"type": "program_output", "id": "po", "call_id": "p", "result": "9", "status": "completed"}
    run = grown(
        "responses", [user("Sum."), *rounds("responses", 20), program, *calls, output, *rounds("responses", 40)], budget
    )
    assert run[26].items[-len(calls) - 2 :] == [program, *calls, output] and program not in run[-1].items


def test_a_step_that_loads_a_deferred_tool_crosses_the_cut():
    search = assistant([{"type": "tool_use", "id": "s", "name": "ToolSearch", "input": {}}])
    found = user([result("s", [{"type": "tool_reference", "tool_name": "look"}])])
    tools = [{"name": "look", "input_schema": {}, "defer_loading": True}]
    items = [user("Go."), search, found, *rounds("messages", 30), assistant("Done."), *turns(90)]
    assert grown("messages", items, 4000, tools=tools)[-1].items[1:3] == [search, found]


def test_citations_go_once_a_document_has_gone_and_not_before():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Tea. " * 99}}
    citation = {"type": "char_location", "cited_text": "Tea.", "document_index": 0}
    cited = [assistant([{"type": "text", "text": "Tea.", "citations": [citation]}]), user("And?")]
    early = grown("messages", [*turns(2)[:2], user([document]), *cited, *rounds("messages", 9), *cited], 1000)
    assert "document_index" not in early[-1].text + json.dumps(early[-1].items)
    assert grown("messages", [*turns(60)[:-1], user([document]), *cited], 1000)[-1].items[-2:] == cited


def test_citations_go_once_a_search_result_has_gone_and_not_before():
    found = {
        "type": "search_result",
        "source": "s",
        "title": "Tea",
        "content": [{"type": "text", "text": "Tea. " * 99}],
    }
    citation = {"type": "search_result_location", "cited_text": "Tea.", "search_result_index": 0}
    cited = [assistant([{"type": "text", "text": "Tea.", "citations": [citation]}]), user("And?")]
    early = grown("messages", [*turns(2)[:2], user([found]), *cited, *rounds("messages", 9), *cited], 1000)
    assert '"search_result"' not in json.dumps(early[-1].items)
    assert early[-1].items[-2]["content"] == [{"type": "text", "text": "Tea.", "citations": None}]
    assert grown("messages", [*turns(60)[:-1], user([found]), *cited], 1000)[-1].items[-2:] == cited


def test_reminders_cost_nothing_once_they_expire_and_displace_no_rule():
    rule, items = {"role": "system", "content": "Use French."}, [user("Go.")]
    steps = rounds("messages", 60)
    for number, (step, results) in enumerate(zip(steps[::2], steps[1::2], strict=True)):
        reminder = {"role": "system", "content": f"{number % 10} " + "x" * 400, "clear_at": "next_user_message"}
        items += [step, results, reminder if number else rule]
    run = fit_each(
        [{"model": "m", "messages": items[:end]} for end in range(4, len(items) + 1, 3)], "messages", budget=4000
    )
    assert run[2].result.tokens_before - run[1].result.tokens_before < 200
    assert rule in run[-1].items and run[-1].items[-1] == items[-1] and not any(one.result.over_budget for one in run)
    assert sum(a.items != b.items[: len(a.items)] for a, b in pairwise(run)) <= 5


def test_a_summary_never_goes_into_a_leading_system_message_of_settings():
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    sent = fit({"model": "m", "messages": [effort, *turns(40)]}, "messages", budget=400, summary=True).json
    assert sent["messages"][0] == effort and sent["system"].startswith("<history_summary>")


def test_two_updates_of_the_configuration_are_never_neighbours():
    low, high = ({"type": "configuration_update", "reasoning": {"effort": effort}} for effort in ("low", "high"))
    last = grown("responses", [low, *turns(3)[:-1], high, *turns(3)[:-1], low, *turns(3)[:-1], high, *turns(40)], 1000)[
        -1
    ]
    assert [item for item in last.items if item in (low, high)] == [high]


def test_a_sub_agent_keeps_its_task():
    task = {
        "type": "agent_message",
        "author": "/root",
        "recipient": "/root/a",
        "content": [{"type": "input_text", "text": "Rename it."}],
    }
    assert (
        "Rename it."
        in grown("responses", [user("<environment_context>/p"), task, *rounds("responses", 40)], 2500)[-1].text
    )


def test_between_tools_gets_no_binding_and_no_stale_thinking():
    events = [Said("user", "Fix it.")] + [Round(("x" * 800,), thought=f"thought {n}") for n in range(40)]
    fields = {"model": "claude-sonnet-5-5", "thinking": {"type": "between_tools"}}
    run = fit_each([request("messages", events[:end], **fields) for end in range(1, 41)], "messages", budget=3000)
    for earlier, fitted in pairwise(run):
        assert fitted.json["thinking"] == {"type": "between_tools"}
        if fitted.result.dropped > earlier.result.dropped:
            assert b'"thinking",' not in fitted.body
        else:
            assert fitted.items[: len(earlier.items)] == earlier.items


def thoughtful(api, model):
    events = [Said("user", "Fix it.")] + [Round(("word " * 50,), thought="hm " * 300)] * 60
    bodies = [request(api, events[:end], model=model) for end in range(1, 61)]
    run = fit_each(bodies, api, budget=8000, tokenizer="o200k_base")
    assert not any(fitted.result.over_budget for fitted in run)
    return next(fitted for fitted in run if fitted.result.body)


def test_claudes_finished_thinking_goes_before_any_message():
    fitted = thoughtful("messages", "claude-opus-5-5")
    assert fitted.result.dropped == 0 and fitted.result.tokens_after < 4000


@pytest.mark.parametrize(("model", "is_discarded"), [("gpt-6.2-sol", True), ("gpt-6.1-sol", False)])
def test_reasoning_that_openai_discards_after_a_cut_is_not_counted(model, is_discarded):
    fitted = thoughtful("responses", model)
    whole = fit(fitted.body, "responses", tokenizer="o200k_base").result.tokens_before
    assert fitted.result.tokens_after < 0.6 * whole if is_discarded else fitted.result.tokens_after == whole
