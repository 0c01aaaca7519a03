"""What counts as an answer to a question of the proxy's own."""

import json

import pytest

from trimproxy.dialects import DIALECTS
from trimproxy.stub import Stub


def answer(api, reply):
    return DIALECTS[api].replies.answer(json.dumps(reply).encode())


def asked(api, text, max_tokens=100):
    dialect = DIALECTS[api]
    question = dialect.replies.question("m", "Be brief.", "Well?", max_tokens, reasoning=False)
    [body] = Stub(script=[text]).answer("POST", dialect.path, json.dumps(question).encode()).chunks
    return dialect.replies.answer(body)


@pytest.mark.parametrize("api", DIALECTS)
@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (" Yes. ", "Yes."),
        ("<think>Hm.</think>Yes.", "Yes."),
        ("Hm.\n</think>\nYes.", "Yes."),
        ("It wrote </think> twice.", "It wrote </think> twice."),
        ("<think>Hm, and", None),
    ],
)
def test_thinking_is_left_out(api, text, kept):
    assert asked(api, text) == kept


@pytest.mark.parametrize("api", DIALECTS)
def test_a_cut_off_answer_an_error_and_an_odd_shape_are_no_answer(api):
    replies = DIALECTS[api].replies
    assert asked(api, "word " * 100, max_tokens=16) is None
    assert replies.answer(replies.error(500, "Down.", None)) is None
    assert replies.answer(b"<html>") is None
    assert answer(api, {"choices": [7], "content": [None], "output": "text"}) is None


def test_a_refusal_is_no_answer():
    assert answer("chat", {"choices": [{"message": {"content": "No.", "refusal": "No."}}]}) is None
    assert answer("messages", {"content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"}) is None
    parts = [{"type": "output_text", "text": "Well"}, {"type": "refusal", "refusal": "No."}]
    assert answer("responses", {"output": [{"type": "message", "content": parts}]}) is None


def test_commentary_is_left_out():
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": phase}]}
        for phase in ("commentary", "final_answer")
    ]
    assert answer("responses", {"output": output}) == "final_answer"
