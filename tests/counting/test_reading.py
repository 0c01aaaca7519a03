"""Any JSON reads as something that can be counted, and the readers' short cuts change nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.counting.test_huggingface import AGENT
from tests.counting.totals import total
from tests.harness import assistant, user
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.chat.plain import plain_message
from trimproxy.json_values import encode

KEYS = """role content type text name tool_calls function function_call arguments input output source data image_url url
file input_audio summary encrypted_content signature thinking reasoning_details tools tool_choice functions parameters
input_schema properties required items enum anyOf $ref format schema json_schema response_format output_config id"""
WORDS = """user assistant tool function system text image document tool_use tool_result thinking reasoning message file
function_call function_call_output image_url input_audio json_schema object array namespace compaction # data:,AAAA"""
KEY = st.sampled_from(KEYS.split())
SCALAR = st.sampled_from([None, True, 0, 1.5, "", "\ud83d", *WORDS.split()])
VALUE = st.recursive(
    SCALAR, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner, max_size=4), max_leaves=8
)
PART = st.builds(lambda kind, rest: {**rest, "type": kind}, SCALAR, st.dictionaries(KEY, VALUE, max_size=2))
ITEM = st.builds(
    lambda part, role, parts: {"role": role, "content": parts, **part}, PART, SCALAR, st.lists(PART, max_size=2)
)


@pytest.mark.parametrize("api", DIALECTS)
def test_any_json_can_be_counted(api, model_folder):
    reading = DIALECTS[api].reading
    tokenizers = {"gpt-4o": None, "claude-opus-5": None, "lab": "chars4", "local": f"hf:{model_folder(AGENT)}"}
    counters = [counter_for(model, tokenizer, api) for model, tokenizer in tokenizers.items()]

    @settings(max_examples=40)
    @given(ITEM, st.dictionaries(st.sampled_from(reading.PREAMBLE_FIELDS), VALUE | PART | st.lists(PART, max_size=2)))
    def check(item, fields):
        for counter in counters:
            [cost] = counter.messages([reading.message(item)])
            assert 0 <= cost.fleeting <= cost.tokens > 0
            assert counter.overhead(reading.preamble(fields), instructed=False).tokens >= 0

    check()


COMMON = {
    "messages": [
        user("a"),
        assistant([{"type": "text", "text": "b"}, {"type": "tool_use", "id": "1", "name": "c", "input": {"d": 1}}]),
        user([{"type": "tool_result", "tool_use_id": "1", "content": "e", "is_error": True}]),
    ],
    "responses": [
        user("a"),
        {"type": "message", **assistant("b")},
        {"type": "function_call", "id": "fc_1", "call_id": "1", "name": "c", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "d"},
    ],
}


@pytest.mark.parametrize("api", COMMON)
def test_short_cuts_read_as_the_long_way_does(api):
    read = DIALECTS[api].reading.message
    for item in COMMON[api]:
        assert read(item) == read({**item, "cache_control": {"type": "ephemeral"}})


WORDS_OR_NONE = st.sampled_from([None, "", "a", "é\n"])
TEXT_PART = st.fixed_dictionaries(
    {"type": st.just("text"), "text": st.sampled_from(["", "b"])}, optional={"cache_control": VALUE}
)
PLAIN_CALL = st.fixed_dictionaries(
    {"function": st.fixed_dictionaries({"name": st.sampled_from(["", "f"]), "arguments": VALUE})},
    optional={"id": VALUE, "type": st.just("function"), "index": VALUE},
)
PLAIN_ITEM = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "developer", "user", "assistant", "tool"])},
    optional={
        "content": WORDS_OR_NONE | st.lists(TEXT_PART, max_size=3),
        "tool_calls": st.none() | st.lists(PLAIN_CALL, max_size=2),
        **dict.fromkeys(["name", "reasoning_content"], WORDS_OR_NONE),
        **dict.fromkeys(["tool_call_id", "annotations"], VALUE),
        **dict.fromkeys(["refusal", "audio", "function_call"], st.none()),
    },
)


@pytest.mark.parametrize("api", ["chat", "ollama"])
@settings(max_examples=200)
@given(plain=st.lists(PLAIN_ITEM, max_size=3), others=st.lists(ITEM, max_size=1))
def test_plain_messages_read_as_the_long_way_does_in_any_company(api, plain, others):
    read = DIALECTS[api].reading.messages
    marked = [{**item, "status": "completed"} for item in plain + others]  # No schema has this unbilled field.
    assert all(map(plain_message, plain))
    assert not any(map(plain_message, marked))
    assert read(encode(plain + others)) == read(encode(marked))


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
def test_a_deep_schema_is_counted(model):
    schema = {"description": "word " * 500}
    for _ in range(150):
        schema = {"properties": {"inner": schema}}
    assert total({"model": model, "messages": [user("Hi")], "functions": [{"name": "f", "parameters": schema}]}) > 800
