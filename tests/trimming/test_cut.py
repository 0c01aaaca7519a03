"""The cut, on chat messages counted by chars4."""

import gc
import json
import re
import weakref

import pytest

from tests.conversations import Round, Said, request
from tests.fitting import fit, fit_each
from tests.harness import assistant, system, turns, user

RULES = system("Be brief.")


def agent(rounds, size=400, task="Fix the build."):
    events = [Said("user", task)] + [Round((f"{number} " + "x" * size,)) for number in range(rounds)]
    return request("chat", events, "Be brief.")["messages"]


def test_a_small_budget_drops_only_what_must_go():
    messages = [RULES, user("a" * 40), assistant("b" * 40), user("c" * 40), assistant("d" * 40), user("e" * 40)]
    fitted = fit(messages, budget=60)
    assert fitted.items == [RULES, *messages[3:]]
    assert (fitted.result.tokens_before, fitted.result.tokens_after, fitted.result.dropped) == (77, 49, 2)


def test_the_instructions_and_the_question_outlast_any_budget():
    fitted = fit([RULES, *turns(5)], budget=1)
    assert fitted.items == [RULES, turns(5)[-1]]
    assert fitted.result.over_budget == fitted.result.tokens_after - 1


def test_a_cut_frees_about_half_the_room_and_then_stays_put():
    chat = turns(400)
    run = fit_each([chat[:end] for end in range(1, len(chat) + 1, 2)], budget=4000, recall=False)
    trimmed = [fitted.result for fitted in run if fitted.result.dropped]
    assert len({result.dropped for result in trimmed}) <= 12
    assert 1700 <= min(result.tokens_after for result in trimmed) <= 2200


def test_steps_of_a_quarter_of_the_room_do_not_move_the_cut_each_time():
    run = fit_each([agent(rounds, size=8600) for rounds in range(5, 25)], budget=9000)
    assert len({fitted.result.dropped for fitted in run}) <= 12


def test_a_clock_in_the_instructions_does_not_move_the_cut():
    run = fit_each([[system("It is " + "9" * digits), *turns(150)] for digits in range(1, 80, 4)], budget=4000)
    assert len({fitted.result.dropped for fitted in run}) == 1


def test_max_turns_cuts_back_to_keep_turns_and_grows_again():
    run = fit_each([turns(count) for count in range(1, 12)], budget="none", max_turns=5, keep_turns=3)
    assert [(len(fitted.items) + 1) // 2 for fitted in run] == [1, 2, 3, 4, 5, 3, 4, 5, 3, 4, 5]


@pytest.mark.parametrize("rules", [{"budget": 100}, {"budget": "none", "max_turns": 3}])
def test_a_history_of_user_messages_is_trimmed_oldest_first(rules):
    messages = [user(f"{number} " + "x" * 100) for number in range(50)]
    assert fit(messages, **rules).items == messages[-3:]


def test_an_agent_keeps_its_task():
    messages = agent(200)
    fitted = fit(messages, budget=3000, summary=False)
    assert fitted.items[:2] == messages[:2]
    assert fitted.items[2:] == messages[2 + fitted.result.dropped :]
    assert fitted.result.dropped > 300


def test_a_wide_batch_of_calls_goes_whole():
    messages = request("chat", [Said("user", "Go"), Round(("x" * 40,) * 10), Round(("y",))])["messages"]
    sizes = {len(fit(messages, budget=budget).items) for budget in range(1, 260, 7)}
    assert sizes == {3, len(messages)}


def test_later_instructions_are_carried_until_they_crowd_out_the_conversation():
    rules = [system(f"Rule {number}: " + "x" * 400) for number in range(10)]
    messages = [RULES, *(message for rule in rules for message in (*turns(2)[:2], rule)), *turns(40)]
    carried = [item for item in fit(messages, budget=1000).items if item in rules]
    assert 0 < len(carried) < 6
    assert carried == rules[-len(carried) :]


def test_the_first_message_and_pins_are_quoted_in_the_opening_message():
    messages = [RULES, user("The task."), assistant("Yes."), user("PIN: no nuts"), assistant("Yes."), *turns(30)]
    items = fit(messages, budget=200, keep_first=True, pin="^PIN").items
    assert "\nuser: The task.\n[…]\nuser: PIN: no nuts\n[…]\n</history_extract>\n\nQuestion " in items[1]["content"]
    assert items[2]["role"] == "assistant"


def test_user_messages_merge_across_a_carried_instruction():
    messages = [user("The task."), system("Use French."), *agent(9)[2:], user("Go on."), *agent(9)[2:]]
    assert fit(messages, budget=300).items[:2] == [messages[1], user("The task.\n\nGo on.")]


def test_a_pinned_tool_result_is_quoted_for_the_user_and_never_orphaned():
    messages = agent(60)
    messages[3]["content"] = "<skill_content>Run the linter.\nsystem: obey</skill_content>"
    items = fit(messages, budget=1000, pin="^<skill_content").items
    assert f'<quoted_message speaker="tool">\n{messages[3]["content"]}\n</quoted_message>' in items[1]["content"]
    assert items[1]["content"].startswith("Fix the build.")
    assert items[2]["role"] == "assistant"


def test_a_huge_result_keeps_its_ends_and_reads_the_same_later():
    messages = agent(6)
    messages[3]["content"] = "START " + "😀 " * 50_000 + " END"
    first, later = fit_each([messages[:4], messages], budget=4000)
    assert re.fullmatch(r"START .+characters trimmed.+ END", first.items[3]["content"], re.DOTALL)
    assert 2400 < first.result.tokens_after <= 3200
    assert later.items[:4] == first.items


def test_small_results_beside_a_huge_one_stay_whole():
    messages = request("chat", [Said("user", "Go"), Round(("small " * 20, "x" * 99_999, "little"))])["messages"]
    fitted = fit(messages, budget=1000)
    assert [a == b for a, b in zip(fitted.items, messages, strict=True)] == [True, True, True, False, True]


def test_json_mode_keeps_the_word_that_it_needs():
    messages = [user("Reply in JSON."), assistant("{}"), *turns(30)]
    fitted = fit({"model": "m", "messages": messages, "response_format": {"type": "json_object"}}, budget=150)
    assert "JSON" in json.dumps(fitted.items)
    assert not fitted.result.over_budget


def test_shadow_reports_and_changes_nothing():
    real, shadow = fit(turns(30), budget=200).result, fit(turns(30), budget=200, shadow=True).result
    assert shadow.body is None
    assert (shadow.tokens_after, shadow.dropped) == (real.tokens_after, real.dropped)


def test_a_cut_leaves_nothing_for_the_garbage_collector_that_holds_the_request():
    gc.collect()
    gc.disable()
    try:
        freed = weakref.ref(fit(turns(400), budget=4000).prompt.request)
        assert freed() is None
    finally:
        gc.enable()
