"""Any JSON reads as something that can be counted."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.counting.test_huggingface import AGENT
from tests.counting.totals import total
from tests.harness import user
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS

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
