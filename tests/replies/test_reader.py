"""The usage reader, fed whole and a byte at a time."""

import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimproxy.budgets.overflow import read_overflow
from trimproxy.content import Usage
from trimproxy.dialects import DIALECTS, answers, streams
from trimproxy.dialects.answers import Report
from trimproxy.stub import Stub

JSON, STREAM = "application/json", "text/event-stream; charset=utf-8"


def fed(api, pieces, content_type, encoding=""):
    reader = DIALECTS[api].reply_reader(content_type, encoding)
    for piece in pieces:
        reader.feed(piece)
    return reader.finish()


def read(api, body, content_type=JSON, encoding=""):
    """The same must come of every way to split it, batches of one byte included."""
    whole = fed(api, [body], content_type, encoding)
    single = [body[at : at + 1] for at in range(len(body))]
    assert fed(api, single, content_type, encoding) == whole
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answers, "BATCH", 1)
        assert fed(api, single, content_type, encoding) == whole
    return whole


def encoded(value):
    return json.dumps(value, ensure_ascii=False).encode()


def events(*values, end=b"\n"):
    return b"".join(b"data: " + encoded(value) + 2 * end for value in values)


def said(text):
    return {"choices": [{"delta": {"content": text}}], "usage": None}


COUNTS = {"prompt_tokens": 100, "completion_tokens": 7}
CHAT = {
    "openai": ({"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 64}}}, Usage(100, 7, 64)),
    "deepseek": ({"usage": COUNTS | {"prompt_cache_hit_tokens": 64}}, Usage(100, 7, 64)),
    "openrouter": ({"usage": COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 9}}}, Usage(100, 7, 0, 9)),
    "gemini's reasoning": ({"usage": COUNTS | {"total_tokens": 150}}, Usage(100, 50)),
    "groq": ({"x_groq": {"usage": COUNTS}}, Usage(100, 7)),
    "moonshot": ({"choices": [{"usage": COUNTS | {"cached_tokens": 64}}]}, Usage(100, 7, 64)),
    "llama.cpp": ({"timings": {"prompt_n": 36, "cache_n": 64, "predicted_n": 7}}, Usage(100, 7, 64)),
    "null details": ({"usage": COUNTS | {"prompt_tokens_details": None}}, Usage(100, 7)),
    "zeros": ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, None),
    "not numbers": ({"usage": {"prompt_tokens": "100", "completion_tokens": True}}, None),
    "out of range": ({"usage": {"prompt_tokens": 10**30, "completion_tokens": -1}}, None),
}


@pytest.mark.parametrize("name", CHAT)
def test_chat_usage(name):
    fields, usage = CHAT[name]
    assert read("chat", encoded({"choices": [], **fields})) == Report(usage)
    assert read("chat", events(said("Hi"), fields) + b"data: [DONE]\n\n", STREAM) == Report(usage, None, 2)


@pytest.mark.parametrize(
    ("last", "usage"),
    [
        ({"output_tokens": 7}, Usage(100, 7, 60, 30)),
        ({"output_tokens": 7, "input_tokens": None, "cache_read_input_tokens": None}, Usage(100, 7, 60, 30)),
        ({"output_tokens": 7, "input_tokens": 500}, Usage(590, 7, 60, 30)),
        (
            {"output_tokens": 7, "input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0},
            Usage(100, 7, 60, 30),
        ),
    ],
)
def test_messages_usage_adds_the_cache_and_joins_two_events(last, usage):
    first = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1}
    stream = events({"type": "message_start", "message": {"usage": first}}, {"type": "message_delta", "usage": last})
    assert read("messages", stream, STREAM).usage == usage


@pytest.mark.parametrize("api", DIALECTS)
def test_a_stream_reads_as_its_whole_reply_does(api):
    dialect = DIALECTS[api]
    question = dialect.replies.question("m", "Be brief.", "Hello?", 100, reasoning=False)
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    whole, stream = (
        b"".join(Stub(script=["Héllo 😀"]).answer("POST", dialect.path, encoded(question | more)).chunks)
        for more in ({}, streaming)
    )
    assert read(api, whole) == Report(Usage(13, 2))
    assert read(api, stream, STREAM) == read(api, stream, "") == Report(Usage(13, 2), None, 7)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_line_ends_comments_and_text_that_looks_like_framing(end):
    text = 'a\u2028b\n\ndata: {"usage": {"prompt_tokens": 5}, "error": "😀"}'
    stream = b": ping" + 2 * end + events(said(text), {"usage": COUNTS}, end=end)
    assert read("chat", stream, STREAM) == Report(Usage(100, 7), None, len(text))


def test_data_on_several_lines_and_no_last_blank_line():
    assert read("chat", b'data:{"usage":\ndata: ' + encoded(COUNTS) + b"}", STREAM).usage == Usage(100, 7)


def test_a_broken_off_stream_tells_how_much_was_said():
    assert read("chat", events(said("four"), said("more")) + b'data: {"cho', STREAM) == Report(None, None, 8)


def test_half_a_character_in_an_answer():
    body = b'{"choices":[{"message":{"content":"\\ud83d \xf0\x9f"}}],"usage":%b}' % encoded(COUNTS)
    assert read("chat", body).usage == Usage(100, 7)


ERROR = {"code": "context_length_exceeded", "message": "Too long."}


@pytest.mark.parametrize(
    ("api", "stream"),
    [
        ("chat", events(said("a"), {"error": ERROR})),
        ("chat", events(said("a")) + encoded({"error": ERROR})),
        ("chat", events([{"error": ERROR}])),
        ("chat", events({"choices": [{"error": ERROR}]})),
        ("chat", b"error: " + encoded(ERROR | {"type": "exceed_context_size_error"}) + b"\n\ndata: [DONE]\n\n"),
        ("messages", b"event: error\n" + events({"type": "error", "error": ERROR})),
        ("responses", events({"type": "error", **ERROR})),
        ("responses", events({"response": {"error": None}}, {"type": "response.failed", "response": {"error": ERROR}})),
    ],
)
def test_an_error_inside_a_stream(api, stream):
    assert read_overflow(200, read(api, stream, STREAM).error)


@pytest.mark.parametrize("body", [encoded({"error": ERROR}), encoded([{"error": ERROR}]), b'{"message":"No"}', b"<p>"])
@pytest.mark.parametrize("api", DIALECTS)
def test_an_error_body_is_kept(api, body):
    assert read(api, body) == Report(error=body)


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("GZIP", lambda b: gzip.compress(b[:9]) + gzip.compress(b[9:])),
    ],
)
def test_packed_replies(encoding, pack):
    assert read("chat", pack(events({"usage": COUNTS})), STREAM, encoding).usage == Usage(100, 7)


@pytest.mark.parametrize("encoding", ["gzip", "unheard-of"])
def test_what_cannot_be_unpacked_tells_nothing(encoding):
    assert read("chat", encoded({"usage": COUNTS}), JSON, encoding) == Report()


def test_unpacking_is_bounded(monkeypatch):
    monkeypatch.setattr(answers, "MAX_UNPACKED", 1000)
    assert read("chat", gzip.compress(b" " * 2000 + encoded({"usage": COUNTS})), JSON, "gzip") == Report()


def test_an_oversized_event_is_skipped_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(streams, "MAX_EVENT", 200)
    assert read("chat", events(said("x" * 500), {"usage": COUNTS}), STREAM) == Report(Usage(100, 7))


PARTS = [b"data: ", b"\n", b"\r", b'{"usage":', b'{"error":', b'{"content":"', b"[", b"}", b'"', b"\\", b"\xff", b"1"]


@given(st.sampled_from(list(DIALECTS)), st.lists(st.sampled_from(PARTS), max_size=20), st.sampled_from([JSON, STREAM]))
def test_noise_has_no_usage(api, parts, content_type):
    assert read(api, b"".join(parts), content_type).usage is None
