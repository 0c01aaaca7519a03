import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.budgets.overflows import LOOK_ALIKES, NO_NUMBERS, REFUSALS, TOO_LONG, anthropic, refusal
from trimproxy.budgets.overflow import Measured, Overflow, guess_overflow, read_overflow


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_tells_its_kind_and_only_its_true_numbers(name):
    *_, kind, told = REFUSALS[name]
    numbers = [number if letter in told else None for letter, number in zip("lio", (8192, 9500, 300), strict=True)]
    assert read_overflow(*refusal(name, 9500, 8192, 300)) == Overflow(kind, *numbers)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_no_overflow(name):
    assert read_overflow(*LOOK_ALIKES[name]) is None
    assert guess_overflow(*LOOK_ALIKES[name], 9500) is None


@pytest.mark.parametrize(
    ("message", "has_numbers"),
    [
        ("This chat's 9,500 tokens don't fit the model's 8,192-token window.", True),
        ("Error 400: llama-3.1-405b takes at most 8192 tokens, and got 9500 (request 77123a).", True),
        ("Gateway failed: {'error': {'message': 'Context overflow, 9500 of 8192'}}", True),
        ("The conversation is too long for the context.", False),
        ("The context of 8192 tokens was exceeded by 1308.", False),
        ("Too many tokens: 9500, of which 1200 are tools, for a window of 8192.", False),
        ("Too many tokens: 15000 for a window of 8192.", False),
        ("Too many tokens: 5500 for a window of 4096.", False),
        ("The prompt plus max_tokens of 1024 is more than the context of 8192.", False),
    ],
)
def test_an_unknown_wording_tells_a_limit_only_by_two_numbers_of_which_one_is_near_our_count(message, has_numbers):
    body = json.dumps(anthropic(message)).encode()
    assert read_overflow(400, body) is None
    expected = Overflow(Measured.WINDOW, 8192, 9500) if has_numbers else Overflow(Measured.OTHER)
    assert guess_overflow(400, body, 9000) == expected._replace(is_guess=True)


def test_llama_cpp_fields_are_read_whatever_the_wording():
    error = {"code": 500, "message": "?", "type": "exceed_context_size_error", "n_prompt_tokens": 700, "n_ctx": 512}
    assert read_overflow(500, json.dumps({"error": error}).encode()) == Overflow(Measured.WINDOW, 512, 700)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "error": {"code": "context_length_exceeded", "message": NO_NUMBERS}},
        {"type": "error", "code": "context_length_exceeded", "message": NO_NUMBERS},
        {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "?"}}},
    ],
)
def test_stream_events(event):
    assert read_overflow(200, json.dumps(event).encode()) == Overflow(Measured.WINDOW)


def test_plain_text_and_grouped_digits():
    body = TOO_LONG.format(input="1,200,000", limit="1,000,000").encode()
    assert read_overflow(400, body) == Overflow(Measured.WINDOW, 1_000_000, 1_200_000)


def test_a_count_that_does_not_explain_the_refusal_is_not_trusted():
    body = json.dumps(anthropic(TOO_LONG.format(input=5, limit=4096))).encode()
    assert read_overflow(400, body) == Overflow(Measured.WINDOW, 4096)


KEYS = st.sampled_from(["error", "message", "code", "type", "response", "metadata", "raw", "choices", "n_ctx"])
SHAPES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(SHAPES.map(lambda shape: json.dumps(shape).encode()) | st.binary() | st.just(b"[" * 100_000))
def test_any_other_body_is_no_overflow(body):
    assert read_overflow(400, body) is None
    assert guess_overflow(400, body, 9000) is None
