"""What a cut brings together, and what it has to add for the request to stay valid."""

import json

import pytest
from msgspec.structs import replace

from tests.counting.totals import call, step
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


THOUGHT = "Let me think. " * 600


@pytest.mark.parametrize(("model", "is_whole"), [("z-ai/GLM-5.3", True), ("deepseek-v4-pro", False)])
def test_glms_open_round_keeps_its_reasoning_whole_and_the_result_gives_way(model, is_whole):
    messages = [user("Go."), *step(call(), reasoning_content=THOUGHT, result="A line.\n" * 4000)]
    fitted = fit({"model": model, "messages": messages}, budget=4000, tokenizer="o200k_base")
    assert (fitted.items[1]["reasoning_content"] == THOUGHT) == is_whole
    assert not fitted.result.over_budget


@pytest.mark.parametrize(("thought", "sent"), [("Easy.", "Easy."), (THOUGHT * 3, None)], ids=["short", "long"])
def test_glms_finished_reasoning_is_sent_whole_or_not_at_all(thought, sent):
    messages = [user("Go."), assistant("Some words. " * 4000) | {"reasoning_content": thought}, user("Why?")]
    fitted = fit({"model": "glm-5.3", "messages": messages}, budget=4000, tokenizer="o200k_base")
    assert fitted.result.shortened and not fitted.result.over_budget
    assert fitted.items[1].get("reasoning_content") == sent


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
