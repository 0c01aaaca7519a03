import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import assistant, system, user
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.quoting import tagged
from trimproxy.stub import Stub

CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": ""}}],
}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "4"}
USE = assistant([{"type": "tool_use", "id": "a", "name": "f", "input": {}}])
USED = {"type": "tool_result", "tool_use_id": "a", "content": "4"}
FUNCTION = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "4"}
HI = user("Hi")


def ask(stub, items, api="chat", **fields):
    dialect = DIALECTS[api]
    body = {"model": "m", dialect.names.items: items, "max_tokens": 200, **fields}
    answer = stub.answer("POST", f"/v1{dialect.path}", json.dumps(body).encode())
    return answer.status, json.loads(answer.chunks[0])


def said(items, **fields):
    return ask(Stub(), items, **fields)[1]["choices"][0]["message"]["content"]


def test_it_says_what_it_received():
    text = said([system("Be brief."), user("नमस्ते"), assistant("Hi"), user("Is there any rye bread left today?")])
    assert text == 'Stub reply. Got 4 messages, 31 tokens, from "नमस्ते" to "Is there any rye bread l…".'


def test_the_same_requests_get_the_same_bytes():
    body = json.dumps({"messages": [HI], "stream": True}).encode()
    assert Stub().answer("POST", "/v1/chat/completions", body) == Stub().answer("POST", "/v1/chat/completions", body)


def test_it_finds_a_word_only_in_what_it_was_told():
    question = user("Which [[key]]?")
    assert said([user("Hi. The KEY is brass."), assistant("Good."), question]).endswith("Found: The KEY is brass.")
    earlier = assistant("Stub reply. Got 3 messages, 9 tokens. Found: The key is brass.")
    assert said([question, earlier, question]).endswith('Found nothing about "key".')


def test_a_summary_keeps_the_earlier_one_and_the_users_facts():
    transcript = tagged("transcript", "user: What now? I live in Oulu. Nice day.\nassistant: My name is Stub.")
    request = "\n".join([tagged("earlier", "I am Aino."), transcript, "Write the summary now."])
    assert said([user(request)]) == "I am Aino. I live in Oulu."
    assert said([user(request)], max_tokens=4) == "I am Aino."


def test_the_cache_holds_whole_leading_messages_for_one_model():
    stub, rules = Stub(), system("Be brief.")

    def cached(items, **fields):
        return ask(stub, items, **fields)[1]["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached([rules, HI]) == 0
    assert cached([rules, HI, assistant("Yes?"), user("Rye?")]) == 7 + 5
    assert cached([rules, user("Rye?")]) == 7
    assert cached([rules, HI], model="other") == 0


def test_a_reply_stops_at_the_cap():
    choice = ask(Stub(), [HI], max_tokens=2)[1]["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Stub rep", "length")
    assert ask(Stub(), [HI], "messages", max_tokens=2)[1]["stop_reason"] == "max_tokens"
    assert ask(Stub(), [HI], "responses", max_output_tokens=2)[1]["status"] == "incomplete"


def test_a_forced_call_has_the_required_arguments():
    schema = {"properties": {"bread": {"enum": ["rye"]}, "n": {"type": "integer"}, "x": {}}, "required": ["bread", "n"]}
    tools = [{"type": "function", "function": {"name": "order", "parameters": schema}}]
    (call,) = ask(Stub(), [HI], tools=tools, tool_choice="required")[1]["choices"][0]["message"]["tool_calls"]
    assert call["function"] == {"name": "order", "arguments": '{"bread":"rye","n":1}'}


@pytest.mark.parametrize(
    ("api", "items", "cause"),
    [
        ("chat", [HI, RESULT], "must be a response to a preceding message"),
        ("chat", [HI, CALL, HI], "did not have response messages: a"),
        ("chat", [HI, CALL, RESULT, RESULT], "must be a response to a preceding message"),
        ("chat", [{"role": "human", "content": "Hi"}], "messages[0].role"),
        ("chat", [], "at least one object"),
        ("messages", [assistant("Hi"), HI], "first message must use"),
        ("messages", [user([USED])], "unexpected `tool_use_id`"),
        ("messages", [HI, USE, user([{"type": "text", "text": "So"}, USED])], "without `tool_result` blocks"),
        ("messages", [user("")], "non-empty content"),
        ("responses", [HI, OUTPUT], "No tool call found"),
        ("responses", [HI, FUNCTION, HI], "No tool output found"),
        ("responses", [HI, {"type": "reasoning", "id": "rs_1"}, HI], "without its required following item"),
    ],
)
def test_a_broken_history_is_refused(api, items, cause):
    status, reply = ask(Stub(), items, api)
    assert status == 400 and cause in reply["error"]["message"]


@pytest.mark.parametrize(
    ("api", "step"), [("chat", [CALL, RESULT]), ("messages", [USE, user([USED])]), ("responses", [FUNCTION, OUTPUT])]
)
def test_call_ids_may_repeat(api, step):
    assert ask(Stub(), [HI, *step, *step], api)[0] == 200


NAMES = """role content type text user assistant tool tool_calls tool_use tool_result function function_call id call_id
name reasoning required any parameters input_schema properties enum anyOf object"""
WORDS = st.sampled_from(NAMES.split())
VALUES = st.recursive(
    WORDS | st.sampled_from([None, True, 0, 3, -1.5, "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
FIELDS = st.sampled_from(["model", "tools", "tool_choice", "system", "max_tokens", "stream_options", "instructions"])
ITEMS = st.builds(
    dict.__or__, st.sampled_from([HI, CALL, RESULT, USE, FUNCTION]), st.dictionaries(WORDS, VALUES, max_size=2)
)


@settings(max_examples=150)
@given(st.sampled_from(list(DIALECTS)), st.lists(ITEMS, max_size=3), st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_json_gets_an_answer_or_a_400(api, items, fields):
    assert ask(Stub(script=["One."]), [HI, *items], api, **fields)[0] in (200, 400)


def cache_use(stub, items, api, **fields):
    usage = DIALECTS[api].replies.usage(ask(stub, items, api, max_tokens=9, **fields)[1], None)
    return usage.cache_read, usage.cache_write


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_claude_caches_only_at_a_mark_and_looks_back_twenty_blocks(api):
    def used(items, **fields):
        return cache_use(stub, items, api, model="claude-opus-5", **fields)

    stub, marked = Stub(), {"cache_control": {"type": "ephemeral"}}
    assert [used([HI]), used([HI])] == [(0, 0), (0, 0)]
    assert used([user([{"type": "text", "text": "Hi", **marked}]), assistant("Yes?"), HI]) == (0, 5)
    assert used([HI, assistant("Yes?"), HI]) == (0, 0)
    for blocks, read in ((18, 5), (19, 0)):
        answer = assistant([{"type": "text", "text": f"{blocks}"}] * blocks)
        assert used([HI, answer, HI], **marked)[0] == read


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_newer_gpt_caches_only_at_the_newest_input_and_at_marks(api):
    def used(items, **fields):
        return cache_use(stub, items, api, model="gpt-5.6-sol", **fields)

    stub, start = Stub(), [HI, assistant("Yes?")]
    assert used([*start, user("Rye?")]) == (0, 15)
    assert used([*start, user("Oat?")]) == (0, 15)
    assert used([*start, user("Oat?"), assistant("No."), HI]) == (15, 10)
    assert used([*start, user("Oat?")], prompt_cache_options={"mode": "explicit"}) == (0, 0)
    part = {"type": DIALECTS[api].names.text_type, "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
    used([user([part]), assistant("Yes?"), user("Bun?")])
    assert used([*start, user("Pie?")]) == (5, 10)
