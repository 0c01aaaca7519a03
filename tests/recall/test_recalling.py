"""When the pipeline adds a block, and where the search runs."""

import asyncio
import json

import pytest

from tests.fitting import fit, fit_each
from tests.harness import assistant, turns, user
from trimproxy.memory import recalling

FACT = "The staging database is called walrus, " + "as we agreed at some length last spring, " * 30 + "on port 6543."
QUESTION = "Which port does the staging database use?"
RULES = {"budget": 4000, "recall": True}


def chat(*middle):
    return [*turns(20)[:-1], user(FACT), assistant("Noted."), *middle, *turns(200)[:-1]]


def quotes(fitted):
    return "".join(block.text for block in fitted.result.blocks if block.source == "recall")


def commands(count, output):
    steps = [
        (f"Next.\n```bash\ncat db{number}.ini\n```", output.format(number) + " x" * 200) for number in range(count)
    ]
    return [message for command, result in steps for message in (assistant(command), user(result))]


def test_a_follow_up_keeps_the_evidence():
    assert "6543" in quotes(fit([*chat(), user(QUESTION), assistant("I think so."), user("Sure? Why?")], **RULES))


def test_the_first_request_is_shown_once():
    first = "Always deploy the staging database from the blue branch."
    fitted = fit([user(first), assistant("Yes."), *chat(), user(QUESTION)], **RULES)
    assert "6543" in quotes(fitted)
    assert fitted.body.count(first.encode()) == 1


def test_what_the_client_adds_to_a_question_is_not_searched_for():
    parts = [f"<system-reminder>{QUESTION}</system-reminder>", "How tall do Andean condors grow?"]
    assert not quotes(fit([*chat(), user([{"type": "text", "text": part} for part in parts])], **RULES))


@pytest.mark.parametrize("output", ["<returncode>0</returncode>\nstaging port {}", "[staging]\ndatabase port = {}"])
def test_tool_output_in_user_messages_gets_no_block(output):
    fitted = fit([user(QUESTION), *commands(60, output)], **RULES)
    assert fitted.result.dropped
    assert not quotes(fitted)


def test_a_question_to_such_an_agent_gets_one():
    steps = commands(60, "[cache]\nsize = {}")[:-1]
    assert "6543" in quotes(fit([*chat(), user("Look around."), *steps, user(QUESTION)], **RULES))


def test_an_agents_one_task_gets_no_block():
    messages = [user(QUESTION)]
    for number in range(60):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        result = {
            "role": "tool",
            "tool_call_id": call["id"],
            "content": f"{number} {FACT if number == 3 else 'x ' * 300}",
        }
        messages += [{"role": "assistant", "tool_calls": [call]}, result]
    fitted = fit(messages, **RULES)
    assert fitted.result.dropped
    assert not quotes(fitted)


def test_one_large_message_is_indexed_off_the_event_loop_and_only_once(monkeypatch):
    searched_in_thread = []

    async def offload(is_long, work):
        if work is not recalling._load:
            searched_in_thread.append(is_long)
        return await asyncio.to_thread(work)

    monkeypatch.setattr(recalling, "offload", offload)
    log = json.dumps([f"request {number} served" for number in range(5000)])
    messages = [user("Read this."), assistant("Send it."), user(log), assistant("Read.")]
    messages += [user("Now a poem."), assistant("La " * 1500), user("Another."), assistant("Da " * 1500)]
    fit_each([[*messages, user(question)] for question in ("Was 77 served?", "Was 78 served?")], **RULES)
    assert searched_in_thread == [True, False]
