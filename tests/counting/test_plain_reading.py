"""A schema reads a plain item just as a draft does. Stores hold hashes of the result, so the two must never differ."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.counting.test_reading import ITEM
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.decoding import decode_items, read_items
from trimproxy.json_values import encode

TEXT = st.sampled_from(["", "a", "é\n"])
TEXT_OR_NONE = st.none() | TEXT
ANYTHING = st.sampled_from([None, 0, "", "id", {"a": [1.5, "b"]}])


def objects(optional=None, **required):
    return st.fixed_dictionaries(required, optional=optional or {})


def one_of(*names):
    return st.sampled_from(names)


def few(elements):
    return st.lists(elements, max_size=3)


TEXT_PART = objects({"cache_control": ANYTHING}, type=one_of("text"), text=TEXT)
CALL = objects(
    {"id": ANYTHING, "type": one_of("function"), "index": ANYTHING}, function=objects(name=TEXT, arguments=ANYTHING)
)
CHAT = objects(
    {
        "content": TEXT_OR_NONE | few(TEXT_PART),
        "tool_calls": st.none() | few(CALL),
        **dict.fromkeys(["name", "reasoning_content"], TEXT_OR_NONE),
        **dict.fromkeys(["tool_call_id", "annotations"], ANYTHING),
        **dict.fromkeys(["refusal", "audio", "function_call"], st.none()),
    },
    role=one_of("system", "developer", "user", "assistant", "tool"),
)

BLOCK = st.one_of(
    objects({"cache_control": ANYTHING, "citations": ANYTHING}, type=one_of("text"), text=TEXT),
    objects(
        {"id": ANYTHING, "caller": one_of(None, {"type": "direct"})}, type=one_of("tool_use"), name=TEXT, input=ANYTHING
    ),
    objects(
        {"content": TEXT_OR_NONE | few(TEXT_PART), "tool_use_id": ANYTHING, "is_error": ANYTHING},
        type=one_of("tool_result"),
    ),
    objects({"signature": TEXT}, type=one_of("thinking"), thinking=TEXT),
)
MESSAGES = objects(role=one_of("system", "user", "assistant"), content=TEXT | few(BLOCK))

PARTS = few(objects({"annotations": ANYTHING}, type=one_of("input_text", "output_text", "summary_text"), text=TEXT))
IDS = dict.fromkeys(["id", "call_id", "status"], ANYTHING)
RESPONSES = st.one_of(
    objects(
        {**IDS, "type": one_of("message"), "phase": TEXT_OR_NONE, "content": TEXT_OR_NONE | PARTS},
        role=one_of("developer", "user", "assistant"),
    ),
    objects({**IDS, "arguments": TEXT}, type=one_of("function_call"), name=one_of("f")),
    objects({**IDS, "output": TEXT_OR_NONE | PARTS}, type=one_of("function_call_output")),
    objects(
        {**IDS, "content": st.none() | PARTS, "summary": PARTS, "encrypted_content": TEXT_OR_NONE},
        type=one_of("reasoning"),
    ),
)
PLAIN_ITEMS = {"chat": CHAT, "ollama": CHAT, "messages": MESSAGES, "responses": RESPONSES}


@pytest.mark.parametrize("api", DIALECTS)
def test_plain_items_read_as_a_draft_does_in_any_company(api):
    reading, plain_item = DIALECTS[api].reading, PLAIN_ITEMS[api]
    two_in_one = st.builds(dict.__or__, plain_item, plain_item)

    @settings(max_examples=200)
    @given(st.lists(plain_item, min_size=1, max_size=3), st.lists(two_in_one | ITEM, max_size=1))
    def check(plain, others):
        assert reading.plain.messages(encode(plain))
        items = decode_items(array := encode(plain + others))
        assert read_items(reading, array) == (list(map(reading.message, items)), list(map(reading.trait, items)))

    check()
