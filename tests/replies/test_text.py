"""A plain streamed chat, as a client makes and reads it."""

import json
from dataclasses import replace

import pytest

from trimproxy.content import Usage
from trimproxy.dialects import CHAT, DIALECTS
from trimproxy.dialects.answers import error_message
from trimproxy.dialects.streams import StreamFormat
from trimproxy.stub import Stub


def text_in(dialect, stream, size):
    read = dialect.text_reader()
    return "".join(read(stream[at : at + size]) for at in range(0, len(stream), size)) + read(b"")


@pytest.mark.parametrize("size", [1, 7, 100_000])
@pytest.mark.parametrize("api", DIALECTS)
def test_the_answer_is_read_however_it_is_split(api, size):
    dialect = DIALECTS[api]
    request = dialect.chat_request("m", "Be brief.", [{"role": "user", "content": "Well?"}])
    answer = Stub(script=["Héllo 😀\n\nthere"]).answer("POST", dialect.path, request)
    assert dialect.read(request).message(0).texts == ("Be brief.",)
    assert text_in(dialect, b"".join(answer.chunks), size) == "Héllo 😀\n\nthere"


def test_a_dialect_may_stream_json_lines():
    dialect = replace(CHAT, stream=StreamFormat("application/x-ndjson", b"\n", bytes.strip))
    events = [{"usage": {"prompt_tokens": 9}}, *({"choices": [{"delta": {"content": text}}]} for text in "ab")]
    stream = "\n".join(map(json.dumps, events)).encode()
    reader = dialect.reply_reader("application/x-ndjson")
    reader.feed(stream)
    assert reader.finish().usage == Usage(9)
    assert text_in(dialect, stream, 1) == "ab"


@pytest.mark.parametrize("api", DIALECTS)
def test_an_errors_message_is_found(api):
    assert error_message(DIALECTS[api].replies.error(500, "It is\ndown.", None)) == "It is down."
    assert error_message(b"Bad gateway") == "Bad gateway"
