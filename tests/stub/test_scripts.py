import json

import pytest

from tests.harness import assistant, user
from trimproxy.refusal import SetupError
from trimproxy.stub import Stub, load_script


def reply(stub, *messages):
    answer = stub.answer("POST", "/v1/chat/completions", json.dumps({"messages": messages}).encode())
    return json.loads(answer.chunks[0])["choices"][0]["message"]["content"]


def test_the_script_goes_on_from_the_last_reply_received():
    stub = Stub(script=["One.", "Two.", "Three."])
    assert [reply(stub, user("a")), reply(stub, user("a")), reply(stub, user("other"))] == ["One."] * 3
    assert reply(stub, user("b"), assistant("Two."), user("c")) == "Three."
    after = reply(stub, user("c"), assistant("Three."), user("d"))
    assert after.startswith("Stub reply.")
    assert reply(stub, user("d"), assistant(after), user("e")).startswith("Stub reply.")


def test_repeated_replies_keep_their_places_in_a_trimmed_history():
    script = ["Yes.", "Yes.", "No.", "Yes.", "Bye."]
    stub, history, played = Stub(script=script), [], []
    for turn in range(len(script)):
        history = [*history[-2:], user(f"Question {turn}")]
        played.append(reply(stub, *history))
        history.append(assistant(played[-1]))
    assert played == script


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.yaml", "- ¿Sí?\r\n- calls:\r\n  - {name: f, arguments: {day: 2026-03-01}}\r\n"),
        ("s.JSON", '["¿Sí?",\r\n\t{"calls": [{"name": "f", "arguments": {"day": "2026-03-01"}}]}]'),
    ],
)
def test_a_script_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    first, second = load_script(tmp_path / name)
    assert (first.text, second.calls[0].arguments) == ("¿Sí?", '{"day":"2026-03-01"}')


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "must be a list"),
        (b"Hello\nBye", "must be a list"),
        (b"- Hello\n- Note: this", "reply 2: .* quote it"),
        (b"- Yes", "reply 1: .* quote it"),
        (b"- ''", "reply 1: it is empty"),
        (b"- [", "not valid YAML"),
        (b"- caf\xe9", "UTF-8"),
    ],
)
def test_a_bad_script_names_the_cause(tmp_path, data, cause):
    (tmp_path / "s.yaml").write_bytes(data)
    with pytest.raises(SetupError, match=cause):
        load_script(tmp_path / "s.yaml")
