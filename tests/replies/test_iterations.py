"""Anthropic's top-level usage leaves out the server's compactions."""

from msgspec.structs import astuple

from trimproxy.dialects.messages.replies import usage

COMPACTION = {"type": "compaction", "input_tokens": 170_000, "cache_read_input_tokens": 10_000, "output_tokens": 3500}
ANSWER = {"input_tokens": 23_000, "output_tokens": 1000}
BOTH = {**ANSWER, "iterations": [COMPACTION, {"type": "message", **ANSWER}]}


def test_a_compaction_is_added_once_however_often_it_is_reported():
    started = usage({"message": {"usage": {"input_tokens": 23_000}}}, None)
    for earlier in (None, started, usage({"usage": BOTH}, None)):
        assert astuple(usage({"usage": BOTH}, earlier)) == (203_000, 4500, 10_000, 0)


def test_a_request_that_only_compacts():
    counts = {"input_tokens": 0, "output_tokens": 0, "iterations": [COMPACTION]}
    assert astuple(usage({"usage": counts}, None)) == (180_000, 3500, 10_000, 0)
