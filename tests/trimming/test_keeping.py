"""What survives a cut with nothing set but a budget."""

import json
from itertools import pairwise

import pytest

from tests.conversations import APIS, Round, Said, request
from tests.fitting import fit, fit_each
from tests.harness import assistant, system, turns, user
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.write import write
from trimproxy.policy.schema import ModelPolicy

each_api = pytest.mark.parametrize("api", APIS)
TASK = Said("user", "Move the invoices to the new service, and never touch the database.")


def text(tokens, label="x"):
    return f"{label} {'abc ' * tokens}end of {label}"


def work(rounds=40):
    return [Round((text(200),))] * rounds


def said(*texts):
    return [Said(("user", "assistant")[number % 2], words) for number, words in enumerate(texts)]


def growing(api, events, first=1, **rules):
    """Fits each request of a conversation, from the one that ends with this many events."""
    ends = [end for end in range(first, len(events) + 1) if getattr(events[end - 1], "role", "") != "assistant"]
    return fit_each([request(api, events[:end], "Be brief.") for end in ends], api, **{"budget": 4000, **rules})


@each_api
def test_a_few_words_keep_the_request_and_the_plan_that_they_agree_to(api):
    plan = text(300, "PLAN")
    events = [
        *said(text(20), "Hello."),
        TASK,
        *work(9),
        Said("assistant", plan),
        *said("Yes, go ahead."),
        *work(),
        Said("assistant", "Half done."),
        Said("user", "Go on."),
        *work(),
    ]
    for fitted in growing(api, events, 14):
        assert TASK.text in fitted.text and plan in fitted.text


@each_api
def test_the_answer_that_a_question_refers_to_outlasts_an_older_paste(api):
    draft = text(900, "DRAFT")
    fitted = fit(
        request(api, said(text(30), "Hello.", text(7400, "PASTE"), draft, "Make that draft shorter.")), api, budget=8000
    )
    assert draft in fitted.text and "end of PASTE" in fitted.text
    assert fitted.result.shortened == 1 and fitted.result.tokens_after > 3200


@each_api
@pytest.mark.parametrize(("size", "is_whole"), [(6800, True), (7600, False), (9000, False)])
def test_a_document_and_a_word_about_it_stay_together(api, size, is_whole):
    document = text(size, "DOCUMENT")
    events = [*said(text(900), text(900)), Said("user", document), Said("user", "Summarise the above.")]
    fitted = fit(request(api, events), api, budget=8000, recall=True)
    assert (document in fitted.text) == is_whole and "end of DOCUMENT" in fitted.text
    assert not fitted.result.over_budget


@each_api
@pytest.mark.parametrize("size", [3000, 3850, 3950, 4200, 40_000])
def test_a_page_of_any_size_leaves_a_short_chat_in_place(api, size):
    chat = said(text(60, "ONE"), text(60, "TWO"), text(60, "THREE"), "Right.", "Look up the opening hours.")
    fitted = fit(request(api, [*chat, Round((text(size, "PAGE"),))]), api, budget=4000)
    assert (fitted.result.dropped, fitted.result.over_budget) == (0, 0)
    assert ("A narrower call" in fitted.text) == (size > 3000) and "end of PAGE" in fitted.text


@each_api
@pytest.mark.parametrize("bulk", [text(9000), list(range(9000)), {"rows": [{"note": text(90)}] * 90}])
def test_huge_arguments_are_shortened_and_stay_json(api, bulk):
    fitted = fit(request(api, [TASK, Round(("ok",), arguments={"path": "a.txt", "bulk": bulk})]), api, budget=4000)
    step = fitted.items[1]
    arguments = (
        step["content"][0]["input"]
        if api == "messages"
        else json.loads(step.get("tool_calls", [{"function": step}])[0]["function"]["arguments"])
    )
    assert arguments["path"] == "a.txt" and "The call ran in full" in json.dumps(arguments["bulk"])
    assert not fitted.result.over_budget


def test_old_media_and_finished_reasoning_go_before_words():
    picture = {"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}
    messages = [
        user([{"type": "text", "text": text(300, "ASK")}, *[picture] * 9]),
        assistant(text(300, "ANSWER")),
        user("Why?"),
    ]
    messages[1]["reasoning_content"] = text(9000)
    fitted = fit(messages, budget=4000, tokenizer="o200k_base")
    assert text(300, "ASK") in fitted.text and text(300, "ANSWER") in fitted.text
    assert "an image was removed" in fitted.text and not fitted.result.over_budget


@pytest.mark.parametrize(
    "rules",
    [
        "<system-reminder>\nCodebase and user instructions are shown below.\n{}\n</system-reminder>",
        "# AGENTS.md instructions for /work\n\n{}",
        "I have *added these files to the chat* so you can edit them.\n{}",
    ],
)
def test_a_clients_standing_orders_are_kept_once_without_the_rest_of_their_message(rules):
    rules, noise = rules.format(text(900, "RULES")), "<system-reminder>NOISE</system-reminder>"
    opener = user([{"type": "text", "text": words} for words in (noise, rules, "Hello.")])
    fitted = fit([opener, assistant("Ok."), *turns(9)[:-1], opener, assistant("Ok."), *turns(90)], budget=4000)
    assert fitted.text.count(rules) == 1 and "NOISE" not in fitted.text


def test_a_skill_lasts_through_a_few_words_and_ends_at_the_next_request():
    skill = Said("user", f"<skill>\n{text(500, 'SKILL')}\n</skill>")
    going_on = [TASK, skill, *work(), Said("assistant", "Shall I?"), Said("user", "Yes."), *work()]
    assert skill.text in fit(request("responses", going_on), "responses", budget=4000).text
    moved_on = [*going_on, Said("assistant", "Done."), Said("user", text(30, "Now the docs.")), *work()]
    assert "SKILL" not in fit(request("responses", moved_on), "responses", budget=4000).text


@pytest.mark.parametrize(("size", "missing"), [(1800, []), (2800, []), (9000, ["pin"])])
def test_a_pin_is_whole_up_to_three_quarters_of_the_room_and_then_reported(size, missing):
    pin = text(size, "RULES")
    fitted = fit([*turns(2)[:2], user(pin), assistant("Ok."), *turns(90)], budget=4000, pin="^RULES")
    assert fitted.result.missing == missing and "end of RULES" in fitted.text
    assert (pin in fitted.text) == (not missing)


def test_of_thousands_of_pins_the_newest_are_kept():
    messages = [message for n in range(3000) for message in (user(f"RULE {n}."), assistant("Ok."))]
    fitted = fit([*messages, *turns(90)], budget=4000, pin="^RULE")
    assert "RULE 2999." in fitted.text and fitted.result.missing == ["pin"] and not fitted.result.over_budget


def test_large_standing_orders_do_not_make_every_request_a_cut():
    start = [user(text(2800, "FIRST")), assistant("Ok."), user(text(3000, "RULES")), assistant("Ok.")]
    chat = [
        message for n in range(100) for message in (system(text(150, f"Note {n}")), user("And?"), assistant(text(50)))
    ]
    run = fit_each([start + chat[:end] for end in range(2, len(chat), 3)], budget=8000, pin="^RULES", recall=False)
    assert sum(a.items != b.items[: len(a.items)] for a, b in pairwise(run)) < 20
    assert "FIRST" in run[-1].text and text(3000, "RULES") in run[-1].text


def test_an_upstreams_limit_on_messages_is_met_in_steps():
    events = [TASK, *[Round(("ok",))] * 120]
    rules, budget = ModelPolicy(), Budget(100_000, most_messages=50)
    prompts = [fitted.prompt for fitted in fit_each([request("chat", events[:end]) for end in range(1, 121)])]
    sent = [json.loads(write(Plan(prompt, rules, budget), []).body)["messages"] for prompt in prompts]
    assert max(map(len, sent)) <= 50 and sent[-1][0] == user(TASK.text)
    assert sum(a != b[: len(a)] for a, b in pairwise(sent)) <= 10
