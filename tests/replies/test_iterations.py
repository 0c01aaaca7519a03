"""Anthropic's top-level usage leaves out the server's compactions, and how long a cache write lasts."""

from msgspec.structs import astuple

from trimproxy.dialects import CHAT, MESSAGES

usage = MESSAGES.replies.usage

COMPACTION = {"type": "compaction", "input_tokens": 170_000, "cache_read_input_tokens": 10_000, "output_tokens": 3500}
ANSWER = {"input_tokens": 23_000, "output_tokens": 1000}
BOTH = {**ANSWER, "iterations": [COMPACTION, {"type": "message", **ANSWER}]}


def test_a_compaction_is_added_once_however_often_it_is_reported():
    started = usage({"message": {"usage": {"input_tokens": 23_000}}}, None)
    for earlier in (None, started, usage({"usage": BOTH}, None)):
        assert astuple(usage({"usage": BOTH}, earlier)) == (203_000, 4500, 10_000, 0, 0)


def test_a_request_that_only_compacts():
    counts = {"input_tokens": 0, "output_tokens": 0, "iterations": [COMPACTION]}
    assert astuple(usage({"usage": counts}, None)) == (180_000, 3500, 10_000, 0, 0)


def test_an_hours_cache_write_is_told_apart_though_only_the_first_event_states_it():
    writes = {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 800}
    counts = {"input_tokens": 50, "cache_creation_input_tokens": 900}
    started = usage({"message": {"usage": counts | {"cache_creation": writes}}}, None)
    assert astuple(usage({"usage": counts | {"output_tokens": 7}}, started)) == (950, 7, 0, 900, 800)
    details = {"cache_write_tokens": 900, "cache_creation_token_details": writes}
    assert (
        CHAT.replies.usage({"usage": {"prompt_tokens": 950, "prompt_tokens_details": details}}, None).hour_write == 800
    )
