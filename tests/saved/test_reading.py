import json
import random
from contextlib import suppress

import pytest

from tests.harness import user
from tests.saved.samples import TALK, chatgpt, in_every_format, node, requests_in
from trimproxy import saved
from trimproxy.refusal import SetupError

FILES = in_every_format()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("api", [None, "chat", "messages"])
def test_every_format_reads_as_its_talk_whatever_api_is_named(name, api):
    (conversation,) = saved.read("\ufeff" + FILES[name].replace("\n", "\r\n\r\n"), name).conversations
    dialect, body = conversation.as_request(api, "m")
    request = dialect.read(body)
    assert request.model == "m"
    assert [(message.role, *message.texts) for message in map(request.message, range(len(request)))] == TALK


def test_a_request_keeps_its_bytes():
    request = '{ "seed": 1e400, "messages": [{"role": "user", "content": "caf\\u00e9"}] }'
    assert saved.read(f"\n{request}\n", "saved").conversations[0].as_request()[1] == request.encode()


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ('{\n  "messages": [\n    {"role" "user"}]}', "at line 3, column 13"),
        ('[{"mapping": {}}\n {"mapping": {}}]', "at line 2, column 2"),
        ('[{"mapping": {}},', "ends too soon"),
        ('[{"role": "user", "content": "Hi"},\n]', "comma before the bracket"),
        ("[{'role': 'user', 'content': 'Hi'}]", "looks like Python"),
        ('{"stream": True, "messages": []}', "looks like Python"),
        ('messages = [{"role": "user"}]', "looks like Python"),
        ('client.chat.completions.create(model="m")', "looks like Python"),
        ("$ curl localhost:4000/v1/messages -d '{}'", "curl command"),
        ("```json\n[]\n```", "Markdown fence"),
        ("{“messages”: []}", "straight quotes"),
        ('[{"speaker": "user", "line": "Hi"}]', "item 1 has no messages: it has 'speaker', 'line', and no \"role\""),
        ('[{"type": "human", "content": "Hi"}]', 'no "role"'),
        ('{"input": [{"type": "human", "content": "Hi"}]}', "message 1 has no role"),
        ('{"role": "user", "content": "Hi"}\n{"type": "message", "message": {}}', "message 2 has no role"),
        ('[{"role": "user", "content": "Hi"}, {"role": "ai"}]', "message 2 has the unknown role 'ai'"),
        ('{"conversations": [{"from": "Ife", "value": "Hi"}]}', "message 1 has no role"),
        ('{"mapping": {"n": {"message": {"content": {"parts": ["Hi"]}}}}}', "message 1 has no role"),
        (FILES["claude_code"].replace('"type": "user"', '"type": "human"'), "line 2 has a message with no role"),
        ('{"chat_messages": [{"text": "Hi"}]}', "message 1 has no role"),
        ('{"chat": {"messages": [{"content": "Hi"}]}}', "message 1 has no role"),
        ('{"instruction": "Add.", "input": "1, 2", "output": "3"}', "has no messages"),
        ('[{"chat_messages": []}]', "no messages from a user"),
        ("42", "not a JSON object"),
    ],
)
def test_what_is_not_understood_is_refused_with_its_cause(pasted, cause):
    with pytest.raises(SetupError) as refused:
        requests_in(pasted)
    assert cause in str(refused.value)


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize("name", FILES)
def test_a_field_of_the_wrong_type_is_read_or_refused_and_never_crashes(name):
    chance, readable = random.Random(name), 0
    for _ in range(300):
        values = [json.loads(line) for line in FILES[name].splitlines()]
        holder, key = chance.choice(list(places_in(values)))
        holder[key] = chance.choice([None, 7, "", "\ud83d", [], [[]], {}, {"role": []}, True])
        with suppress(SetupError):
            readable += bool(requests_in("\n".join(map(json.dumps, values))))
    assert readable


TITLED = {"Rye bread": 30, "Rye": 10, "Spelt\x1b[2J": 50, "2024 plans": 20}
EXPORT = json.dumps([chatgpt([node("user", "Hi")], title=title, update_time=time) for title, time in TITLED.items()])


@pytest.mark.parametrize(("wanted", "place"), [(None, 2), ("2", 1), ("rye", 1), ("BREAD", 0), ("2024", 3)])
def test_a_conversation_is_chosen_by_number_title_or_age(wanted, place):
    assert saved.choose(saved.read(EXPORT, "saved").conversations, wanted) == place


def test_the_last_is_chosen_where_no_times_are_saved():
    assert saved.choose(saved.read(json.dumps([[user("A")], [user("B")]]), "saved").conversations) == 1


@pytest.mark.parametrize(("wanted", "cause"), [("ry", "2 titles have 'ry'"), ("9", "No conversation has")])
def test_a_choice_that_is_not_one_conversation_lists_some(wanted, cause):
    with pytest.raises(SetupError, match=cause) as refused:
        saved.choose(saved.read(EXPORT, "saved").conversations, wanted)
    assert "1, 'Rye bread'" in str(refused.value) and "\x1b" not in str(refused.value)


@pytest.mark.parametrize("name", ["claude_code", "codex"])
def test_a_last_line_that_stops_anywhere_is_left_out_and_named(name):
    last, number = r'{"a": [true, null, -1.5e+10, "caf\u00e9\n"], "b": {}}', FILES[name].count("\n") + 1
    whole = saved.read(FILES[name], "live").conversations
    for end in range(1, len(last)):
        for ending in ("", "\n"):
            found = saved.read(FILES[name] + last[:end] + ending, "live")
            assert found == (whole, [f"live, line {number} is only half written."])


@pytest.mark.parametrize("text", ['[\n{"role": "user", "content": "Hi"},\n{"role": "us', FILES["codex"] + "{'a': 1}"])
def test_a_value_of_many_lines_that_stops_short_or_a_wrong_last_line_is_refused(text):
    with pytest.raises(SetupError, match="not a valid JSON text"):
        saved.read(text, "saved")
