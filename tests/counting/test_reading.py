"""Any JSON reads as something that can be counted, and the usual items read as they always have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.counting.test_huggingface import AGENT
from tests.counting.totals import total
from tests.harness import user
from trimproxy.content import Message, ToolCall
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.decoding import read_items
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


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
def test_a_deep_schema_is_counted(model):
    schema = {"description": "word " * 500}
    for _ in range(150):
        schema = {"properties": {"inner": schema}}
    assert total({"model": model, "messages": [user("Hi")], "functions": [{"name": "f", "parameters": schema}]}) > 800


@pytest.mark.parametrize("api", DIALECTS)
def test_a_role_and_a_string_read_the_same_with_the_shortcut_as_without(api):
    reading = DIALECTS[api].reading
    roles = ["user", "assistant", "system", "developer", "tool", "USER", None, []]
    extras = [{}, {"name": "ada"}, {"type": "reasoning"}]
    items = [{"role": role, "content": text, **more} for role in roles for text in ("", "Hi", 4) for more in extras]
    assert read_items(reading, encode(items))[0] == list(map(reading.message, items))


PARTS = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in ("a", "", "b")]
CALL = {"id": "1", "type": "function", "index": 0, "function": {"name": "f", "arguments": '{"x": 1}'}}
USE = {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}, "caller": {"type": "direct"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}
SUMMARY = [{"type": "summary_text", "text": "Hm."}]
CALLS = (ToolCall("f", '{"x": 1}'),)


@pytest.mark.parametrize(
    ("api", "item", "message"),
    [
        ("chat", {"role": "developer", "content": PARTS, "name": "ada"}, Message("system", ("a", "b"), name="ada")),
        ("chat", {"role": "tool", "content": PARTS, "name": "f"}, Message("tool", results=("a\nb",))),
        ("chat", {"role": "tool", "content": None, "tool_call_id": "1"}, Message("tool", results=("",))),
        (
            "chat",
            {"role": "assistant", "tool_calls": [CALL], "reasoning_content": "Hm.", "refusal": None, "audio": None},
            Message("assistant", calls=CALLS, reasoning=("Hm.",)),
        ),
        (
            "messages",
            {"role": "assistant", "content": [THOUGHT, *PARTS, USE]},
            Message("assistant", ("a", "b"), CALLS, reasoning=("Hm.",), sealed=3),
        ),
        (
            "messages",
            {"role": "user", "content": [{"type": "tool_result", "content": PARTS, "is_error": True}]},
            Message("user", results=("a\nb",)),
        ),
        (
            "responses",
            {"type": "function_call", "id": "fc_1", "call_id": "1", **CALL["function"]},
            Message("assistant", calls=CALLS, continues=True),
        ),
        ("responses", {"type": "function_call_output", "output": "a"}, Message("tool", results=("a",))),
        ("responses", {"type": "reasoning", "summary": SUMMARY}, Message("assistant", reasoning=("Hm.",), sealed=2500)),
    ],
)
def test_usual_items_read_as_they_did_when_stored_keys_were_hashed_from_them(api, item, message):
    assert read_items(DIALECTS[api].reading, encode([item]))[0] == [message]
