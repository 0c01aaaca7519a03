"""Each share of the table of claims, seen in a request where that share is what binds.

The room is 8,192 tokens, which is not rounded. Each test fails if its share is halved or doubled. A few shares
cannot bind, and have no test: the question is whole whatever its share, and under the textbook settings the policy's
reserves keep a summary and the extract below half of the room.
"""

import pytest

from tests.conversations import Round, request
from tests.extract.test_history_block import call
from tests.fitting import fit, policy_of
from tests.harness import assistant, system, user
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.contents import PromptContents
from trimproxy.fitting.reserves import limits_for
from trimproxy.trimming.claims import cut_at
from trimproxy.trimming.survey import Survey

ROOM = 8192


def text(tokens, label="x"):
    return f"{label} {'abc ' * int(tokens)}"


def work(rounds=60, size=200):
    return request("chat", [Round((text(size),), arguments={"path": text(20, n)}) for n in range(rounds)])["messages"]


def cut_of(messages, room=ROOM, **settings):
    """Makes the cut that would fall at the end of these messages."""
    settings = {"recall": False, **settings}
    prompt, rules = fit(messages, budget="none", **settings).prompt, policy_of(**settings).route("m").rules
    history, limits = prompt.history, limits_for(prompt, rules, Budget(room), room)
    contents = PromptContents(prompt, is_stepped=True, is_summarised=bool(limits.summary))
    return cut_at(Survey(history, contents, limits, history.head), len(history), history.head, limits)


def asked(*messages, **rules):
    """Cuts a history that holds these messages and then long answers. Its live request takes next to nothing."""
    filler = [user("So?"), assistant(text(ROOM))] * 3
    return cut_of(
        [user("Hi."), assistant("Hello."), *messages, *filler, user("So?"), assistant("So."), user("And?")], **rules
    )


def about(share, of=ROOM):
    return pytest.approx(share * of, rel=0.12)


def tokens_of(parts):
    return sum(part.tokens for part in parts)


def test_pins_take_three_quarters():
    cut = asked(user(text(2 * ROOM, "PIN")), assistant("Ok."), pin="^PIN", summary=False)
    assert tokens_of(cut.quotes) == about(3 / 4)
    assert ROOM - cut.tokens == about(2 / 3, of=ROOM / 4)


@pytest.mark.parametrize(("share", "kept"), [(0.86, 0.86), (0.89, 3 / 4), (3, 3 / 4)])
def test_the_live_request_is_whole_up_to_seven_eighths_and_else_takes_three_quarters(share, kept):
    cut = cut_of([user("Read."), *work(20), *work(1, share * ROOM)])
    assert max(cut.shortened.values(), default=0) == (0 if kept == share else about(kept))


def test_under_plain_dropping_the_live_request_is_whole_if_it_fits_at_all():
    assert not cut_of([user("Read."), *work(20), *work(1, 0.98 * ROOM)], summary=False, keep_first=False).shortened


@pytest.mark.parametrize(("first", "plan", "kept"), [(2, 0.01, [0.49, 0.01]), (2, 2, [1 / 4, 1 / 4])])
def test_the_first_request_and_the_context_take_half_and_each_may_have_half_of_that(first, plan, kept):
    start = [user(text(first * ROOM)), assistant("Ok."), user("So?"), assistant(text(plan * ROOM)), user("Go on.")]
    quotes = cut_of([*start, *work(100, 50)], summary=False).quotes
    assert [part.tokens for part in (quotes[0], quotes[-1])] == [about(share) for share in kept]


def test_a_summary_and_recall_each_take_half_of_what_a_large_question_leaves():
    history = [user("Hi."), *work(), assistant("Done."), user(text(3 / 4 * ROOM))]
    assert cut_of(history, summary={"max_tokens": 3000}, keep_first=False).summary == about(1 / 2, of=ROOM / 4)
    # Recall takes an eighth of the room, and two thirds of the last eighth are left free.
    unused = 1 - cut_of(history, summary=False, recall=0.5).tokens / ROOM
    assert 1 / 8 + 1 / 12 <= unused < 1 / 8 + 1 / 12 + 0.02


@pytest.mark.parametrize(
    ("asked_for", "rules", "freed"), [(0, {}, 1 / 2), (0, {"step": 0.9}, 2 / 3), (1 / 2, {}, 1 / 3)]
)
def test_a_cut_frees_its_step_but_at_most_two_thirds(asked_for, rules, freed):
    assert ROOM - cut_of([user(text(asked_for * ROOM)), *work(400, 10)], summary=False, **rules).tokens == about(freed)


def test_later_system_messages_take_a_third():
    cut = asked(system(text(ROOM)), summary=False)
    assert cut.shortened[2] == about(1 / 3, of=ROOM / 2)


def test_standing_words_take_half_and_the_extract_in_all_a_fifth_of_the_room():
    rules = [m for n in range(300) for m in (user(f"Always file form {n}."), assistant("Filed."))]
    assert tokens_of(asked(*rules, step=0.9, summary=True).lines) == about(1 / 2, of=(ROOM - 624) / 3)
    assert tokens_of(asked(*rules, step=0.1).lines) == about(1 / 5)


def test_the_to_do_list_takes_a_quarter():
    items = [{"content": text(5, n), "status": "pending"} for n in range(200)]
    lines = [
        tokens_of(asked(user("Plan."), *call("plan", "ok", todos=items[:count]), step=0.9, summary=True).lines)
        for count in range(20, 200, 5)
    ]
    assert max(lines) == about(1 / 4, of=(ROOM - 624) / 3)


def test_the_other_words_and_the_trail_take_half():
    assert tokens_of(asked(user("Work."), *work(300, 100), step=0.9).lines) == about(1 / 2, of=ROOM / 3)


@pytest.mark.parametrize(
    ("message", "rules", "share"),
    [(user(text(2 * ROOM, "PIN")), {"pin": "^PIN"}, 3 / 4), (user(text(2 * ROOM)), {"keep_first": True}, 1 / 2)],
)
def test_in_the_textbook_pins_take_three_quarters_of_the_room_and_the_first_message_half(message, rules, share):
    cut = cut_of([message, assistant("Ok."), user("So?"), *work()], step=0, **rules)
    assert tokens_of(cut.quotes) == about(share)


def test_in_the_textbook_system_messages_take_half_and_a_shortened_step_leaves_an_eighth():
    assert cut_of([user("Hi."), system(text(ROOM)), *work()], step=0).shortened[1] == about(1 / 2)
    assert ROOM - max(cut_of([user("Hi."), *work(), *work(1, 2 * ROOM)], step=0).shortened.values()) == about(1 / 8)


def test_in_the_textbook_the_live_request_is_whole_if_it_fits_at_all():
    assert not cut_of([user("Read."), *work(20), *work(1, 0.98 * ROOM)], step=0).shortened


def test_in_the_textbook_recall_takes_all_of_its_reserve():
    assert ROOM - cut_of([user("Hi."), *work(400, 10)], step=0, recall=0.59).tokens == about(0.59)


SMALL_ROOM = 1500  # Here the extract's smallest size is more than a quarter of the room.


def test_in_the_textbook_standing_words_take_a_quarter():
    rules = [m for n in range(100) for m in (user(f"Always file form {n}."), assistant("Filed."))]
    talk = [m for n in range(100) for m in (user(f"What is {n} squared?"), assistant("Much."))]
    lines = asked(*rules, *talk, room=SMALL_ROOM, step=0, summary="extract").lines
    assert tokens_of(line for line in lines if "Always" in line.text) == about(1 / 4, of=SMALL_ROOM)


def test_in_the_textbook_the_to_do_list_takes_a_quarter():
    items = [{"content": text(5, n), "status": "pending"} for n in range(60)]
    plans = [[user("Plan."), *call("plan", "ok", todos=items[:count])] for count in range(10, 60, 2)]
    cuts = [asked(*plan, room=SMALL_ROOM, step=0, summary="extract") for plan in plans]
    largest = max(line.tokens for cut in cuts for line in cut.lines if "to-do" in line.text)
    assert largest == about(1 / 4, of=SMALL_ROOM)
