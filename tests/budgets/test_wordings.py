import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.budgets.overflows import LOOK_ALIKES, NO_NUMBERS, REFUSALS, TOO_LONG, anthropic, refusal
from trimproxy.budgets.overflow import Limit, Overflow, read_overflow


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_tells_its_kind_and_only_its_true_numbers(name):
    *_, kind, told = REFUSALS[name]
    numbers = [number if letter in told else None for letter, number in zip("lio", (8192, 9500, 300), strict=True)]
    assert read_overflow(*refusal(name, 9500, 8192, 300)) == Overflow(kind, *numbers)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_no_overflow(name):
    assert read_overflow(*LOOK_ALIKES[name]) is None


def test_llama_cpp_fields_are_read_whatever_the_wording():
    error = {"code": 500, "message": "?", "type": "exceed_context_size_error", "n_prompt_tokens": 700, "n_ctx": 512}
    assert read_overflow(500, json.dumps({"error": error}).encode()) == Overflow(Limit.WINDOW, 512, 700)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "error": {"code": "context_length_exceeded", "message": NO_NUMBERS}},
        {"type": "error", "code": "context_length_exceeded", "message": NO_NUMBERS},
        {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "?"}}},
    ],
)
def test_stream_events(event):
    assert read_overflow(200, json.dumps(event).encode()) == Overflow(Limit.WINDOW)


def test_plain_text_and_grouped_digits():
    body = TOO_LONG.format(input="1,200,000", limit="1,000,000").encode()
    assert read_overflow(400, body) == Overflow(Limit.WINDOW, 1_000_000, 1_200_000)


def test_a_count_that_does_not_explain_the_refusal_is_not_trusted():
    body = json.dumps(anthropic(TOO_LONG.format(input=5, limit=4096))).encode()
    assert read_overflow(400, body) == Overflow(Limit.WINDOW, 4096)


KEYS = st.sampled_from(["error", "message", "code", "type", "response", "metadata", "raw", "choices", "n_ctx"])
SHAPES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(SHAPES.map(lambda shape: json.dumps(shape).encode()) | st.binary() | st.just(b"[" * 100_000))
def test_any_other_body_is_no_overflow(body):
    assert read_overflow(400, body) is None
