"""What a cut brings together, and what it has to add for the request to stay valid."""

import json

import pytest
from msgspec.structs import replace

from tests.fitting import fit
from tests.harness import assistant, user
from trimproxy.dialects.outgoing import Outgoing

JSON_MODES = {
    "chat": ("messages", {"response_format": {"type": "json_object"}}),
    "responses": ("input", {"text": {"format": {"type": "json_object"}}}),
}


@pytest.mark.parametrize("api", JSON_MODES)
def test_json_mode_keeps_its_word_when_a_message_is_only_shortened(api):
    field, mode = JSON_MODES[api]
    answer = "Some words. " * 2000 + "Here is the JSON. " + "More words. " * 2000
    fitted = fit({"model": "m", field: [user("Go."), assistant(answer), user("Again.")], **mode}, api, budget=4000)
    assert (fitted.result.dropped, fitted.result.shortened) == (0, 1)
    assert "Here is the JSON" not in fitted.text
    assert "Answer in JSON." in fitted.text


def joined(first_speaker, last_speaker):
    """Returns the one message that is left when the answer between two requests is dropped."""
    fitted = fit([user("Plan the trip.") | first_speaker, assistant("Planned."), user("Book it.") | last_speaker])
    prompt, cut = fitted.prompt, replace(fitted.result.cut, start=2, carried=(0,))
    outgoing = Outgoing(prompt.request, prompt.history, cut, prompt.dialect.writing.ordering)
    [message] = json.loads(outgoing.body(outgoing.pieces(), {}))["messages"]
    return message


def test_joined_speakers_are_each_named_in_the_text():
    message = joined({"name": "ann"}, {"name": "bo"})
    assert "name" not in message
    assert message["content"].startswith("ann:\n\nPlan the trip.\n\nbo:\n\nBook it.")


def test_a_speaker_with_no_name_is_not_taken_for_the_one_before():
    assert "Plan the trip.\n\nuser:\n\nBook it." in joined({"name": "ann"}, {})["content"]


def test_one_speaker_keeps_the_name():
    message = joined({"name": "ann"}, {"name": "ann"})
    assert message["name"] == "ann"
    assert message["content"].startswith("Plan the trip.\n\nBook it.")
