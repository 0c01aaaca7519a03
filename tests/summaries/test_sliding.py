"""Clients that change how their history begins. The summariser lists every note that it is shown."""

import json
import re

import pytest

from tests.harness import assistant, turns, user
from tests.summaries.rig import answer

WINDOW = 80  # turns


def notes_in(value):
    return set(re.findall(r"N\w+x", json.dumps(value)))


def noted(first, end):
    """Turns `first` to `end` of a chat in which each question has a note of its own."""
    messages = turns(end)
    messages[::2] = [user(f"N{turn}x " + "why " * 20) for turn in range(end)]
    return messages[2 * first :]


CLIENTS = {
    "slides": lambda end: noted(end - WINDOW, end),
    "slides on every third request": lambda end: noted((end - WINDOW) // 3 * 3, end),
    "keeps its task and slides": lambda end: [user("Ntaskx"), assistant("Yes."), *noted(end - WINDOW, end)],
    "stamps its first message": lambda end: [user(f"Ntime{end}x"), assistant("Yes."), *noted(0, end)],
}


@pytest.fixture
def rig(rig):
    async def list_notes(call):
        return answer(" ".join(sorted(notes_in(call.json))))

    rig.summarise = list_notes
    return rig


def send(rig, messages, model="lister"):
    """Returns the notes that the model gets, none of which may be foreign to the request."""
    assert rig.state(messages, model) in ("fresh", "cached")
    shown = notes_in(rig.sent[-1])
    assert shown <= notes_in(messages)
    return shown


@pytest.mark.parametrize("model", ["lister", "eager-lister"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_changing_beginning_is_not_summarised_from_scratch_each_time(rig, client, model):
    requests = [CLIENTS[client](end) for end in range(WINDOW, WINDOW + 45)]
    for messages in requests:
        left_out = notes_in(messages) - send(rig, messages, model)
        assert left_out <= notes_in(messages[: len(messages) // 3])
        assert not left_out or rig.headers["x-trim-missing"] == "summary-start"
    asked = sum(len(call.body) for call in rig.asked)
    assert asked < 0.25 * len(json.dumps(requests))
    assert len(rig.asked) < len(requests) / 2


def test_a_stamp_costs_the_summary_only_the_stamped_message(rig):
    for end in range(WINDOW, WINDOW + 5):
        shown = send(rig, CLIENTS["stamps its first message"](end))
    assert shown >= notes_in(noted(0, end))


def test_a_history_that_stops_sliding_is_summarised_whole_again(rig):
    for end in range(WINDOW, WINDOW + 60):
        messages = noted(min(end - WINDOW, 4), end)
        shown = send(rig, messages)
    assert shown == notes_in(messages)


def test_a_deleted_first_turn_leaves_the_summary_and_all_else_stays(rig):
    send(rig, noted(0, WINDOW))
    assert send(rig, noted(1, WINDOW + 1)) == notes_in(noted(1, WINDOW + 1))


def test_users_of_one_script_each_get_their_own_whole_summary(rig):
    for name in ("asha", "ines", "omar", "yuki"):
        messages = [user(f"N{name}x"), assistant("Yes."), *noted(0, WINDOW)]
        assert send(rig, messages) == notes_in(messages)


@pytest.mark.parametrize("at", range(56, 160, 24))
def test_an_edit_in_a_sliding_window_reaches_the_summary(rig, at):
    for end in range(WINDOW, WINDOW + 5):
        send(rig, CLIENTS["slides"](end))
    edited = CLIENTS["slides"](end + 1)
    edited[at] = user("Neditedx")
    assert "Neditedx" in send(rig, edited)
