"""When the pipeline adds a block, and where the search runs."""

import json
import subprocess
import sys
import threading

import pytest

from tests.conversations import Round, Said, request
from tests.fitting import fit, fit_each
from tests.harness import assistant, turns, user
from trimproxy.fitting.plan import Plan
from trimproxy.memory.recall import Recall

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
    threads, quote = [], Recall.quote
    monkeypatch.setattr(Recall, "quote", lambda *args: threads.append(threading.current_thread()) or quote(*args))
    log = json.dumps([f"request {number} served" for number in range(5000)])
    messages = [user("Read this."), assistant("Send it."), user(log), assistant("Read.")]
    messages += [user("Now a poem."), assistant("La " * 1500), user("Another."), assistant("Da " * 1500)]
    fit_each([[*messages, user(question)] for question in ("Was 77 served?", "Was 78 served?")], **RULES)
    assert [thread is threading.current_thread() for thread in threads] == [False, True]


@pytest.mark.parametrize(
    ("question", "is_recalled"),
    [
        (QUESTION, True),
        ("staging database port", True),
        ("I forget. Staging database port？ Thanks.", True),
        (QUESTION.ljust(200, "?"), True),
        (QUESTION.ljust(201, "?"), False),
        ("I moved the staging database. Write its port on the card.", False),
    ],
)
def test_by_default_only_a_short_question_gets_quotes_and_they_come_ahead_of_it(question, is_recalled):
    fitted = fit([*chat(), user(question)], budget=4000)
    assert fitted.items[-1] == user(f"{quotes(fitted)}\n\n{question}" if is_recalled else question)
    assert ("6543" in quotes(fitted), "none is a new request" in quotes(fitted)) == (is_recalled, is_recalled)
    assert "6543" in quotes(fit([*chat(), user(question)], **RULES))


def test_by_default_a_strong_match_may_take_an_eighth_of_the_budget_and_a_weak_one_200_tokens():
    notes = [m for n in range(60) for m in (user(f"Where is walrus {n} kept today? " * 3), assistant("No idea."))]
    history = [*chat(*notes), *turns(300)[:-1]]
    strong, weak = (
        fit([*history, user(question)], budget=8000)
        for question in ("Where is the walrus kept?", "Is the walrus kept near a condor?")
    )
    sizes = [fitted.prompt.counter.text(quotes(fitted)) for fitted in (strong, weak)]
    assert 900 < sizes[0] <= 1000 and 150 < sizes[1] <= 200


@pytest.mark.parametrize(
    ("first", "fields", "rules"),
    [
        ([], {"tools": [{"type": "function", "function": {"name": "look"}}]}, {}),
        (request("chat", [Said("user", "Look."), Round(("Seen.",)), Said("assistant", "So.")])["messages"], {}, {}),
        ([user("Look."), *commands(1, "Observation:\n"), assistant("So.")], {}, {}),
        ([user("Look."), *commands(8, "size = 1"), assistant("So.")], {}, {}),
        ([], {}, {"summary": False, "keep_first": False}),
        ([], {}, {"step": 0}),
        ([], {}, {"max_turns": 30}),
    ],
)
def test_agents_plain_dropping_and_the_textbook_get_no_quotes_and_set_no_room_aside(first, fields, rules):
    body = {"model": "m", "messages": [*first, *chat(), user(QUESTION)], **fields}
    assert fit(body, budget=4000, **rules).body == fit(body, budget=4000, recall=False, **rules).body


def test_a_process_that_never_recalls_never_loads_numpy():
    program = (
        "import sys, trimproxy\n"
        "text = 'Always be kind. We saw the quay. ' * 9\n"
        "chat = [{'role': role, 'content': text} for role in ('user', 'assistant')] * 90\n"
        "assert trimproxy.trim(chat[:-1], budget=4000).dropped and 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_what_the_history_block_shows_whole_is_not_recalled_again():
    messages = turns(200)
    messages[20]["content"] = "Always keep the shed locked."
    messages[100]["content"] = "The shed has a padlock with the code 4471."
    messages[-1]["content"] = "What about the shed?"
    text = fit(messages, budget=4000).text
    assert (text.count("Always keep the shed locked."), text.count("4471")) == (1, 1)


@pytest.mark.parametrize(("count", "on_a_thread"), [(250, [False]), (350, [True, False])])
def test_a_long_new_chat_is_ranked_on_a_thread_and_its_next_turn_is_not(monkeypatch, count, on_a_thread):
    threads, make = [], Plan.__init__
    monkeypatch.setattr(Plan, "__init__", lambda *args: threads.append(threading.current_thread()) or make(*args))
    fit_each([turns(count + more) for more in range(len(on_a_thread))], budget=4000)
    assert [thread is not threading.current_thread() for thread in threads] == on_a_thread


def test_by_default_a_known_agent_with_no_tools_gets_no_quotes_but_a_chat_with_a_pin_does():
    files = [user("I have *added these files to the chat* so you can go ahead.\nwind.py"), assistant("Ok.")]
    assert not quotes(fit([*files, *chat(), user(QUESTION)], budget=4000))
    assert quotes(fit([user("PIN: be kind."), assistant("Ok."), *chat(), user(QUESTION)], budget=4000, pin="^PIN"))
