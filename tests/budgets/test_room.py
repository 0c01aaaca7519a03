import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimproxy.budgets.budgets import room_for_prompt
from trimproxy.budgets.known_windows import known_window


@pytest.mark.parametrize(
    ("window", "max_output", "room"),
    [
        (8192, None, 7167),
        (8192, 1500, 6143),
        (8192, 8192, 4095),
        (128_000, None, 111_999),
        (200_000, 32_000, 167_231),
        (1_000_000, None, 983_615),
    ],
)
def test_the_examples_in_the_docs(window, max_output, room):
    assert room_for_prompt(window, False, max_output) == room


def test_a_cap_on_input_alone_needs_no_reserve():
    assert room_for_prompt(272_000, True, 128_000) == 272_000


@given(st.integers(64, 2_000_000), st.floats(0.001, 2))
def test_the_answer_fits_unless_it_would_empty_the_history(window, share):
    output = max(1, int(share * window))
    room = room_for_prompt(window, False, output)
    assert room + output < window if 4 * output <= 3 * window else room >= window // 2 - 1
    assert room >= window // 8 - 1


def test_a_max_tokens_that_varies_a_little_keeps_the_budget():
    assert len({room_for_prompt(32_768, False, output) for output in range(4200, 8000, 7)}) == 1


@pytest.mark.parametrize(
    ("model", "tokens", "input_only"),
    [
        ("gpt-4o-mini-2024-07-18", 128_000, False),
        ("openai/GPT-4.1", 1_047_576, False),
        ("openai/gpt-4o:nitro", 128_000, False),
        ("gpt-5-chat-latest", 128_000, False),
        ("gpt-5.4-mini", 272_000, True),
        ("gpt-6.1-sol", 922_000, True),
        ("claude-haiku-4-5@20251001", 200_000, False),
        ("claude-opus-5-5", 1_000_000, False),
        ("models/gemini-flash-latest", 1_048_576, True),
        ("deepseek-v4-pro", 1_048_576, False),
    ],
)
def test_the_table_reads_names_with_a_vendor_or_a_date(model, tokens, input_only):
    assert known_window(model) == (tokens, "built-in table", input_only)


@pytest.mark.parametrize("model", ["gpt-4-32k", "gpt-7", "gpt-oss-20b", "claude-opus-9", "my-gpt-4", "qwen3", ""])
def test_the_table_does_not_guess_at_siblings(model):
    assert known_window(model) is None
