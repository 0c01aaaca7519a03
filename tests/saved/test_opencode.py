import json

import pytest

from tests.saved.samples import opencode, requests_in, spoken, text
from trimproxy import saved
from trimproxy.refusal import SetupError

STEP = {"type": "step-start"}


def tool(page, **state):
    return {"type": "tool", "tool": "read", "callID": f"c{page}", "state": {"input": {"page": page}, **state}}


def said(messages, **info):
    requests = requests_in(json.dumps(opencode(messages, **info), indent=2))
    return [[(message["role"], message.get("content")) for message in found["messages"]] for found in requests]


def test_each_step_is_an_answer_with_its_calls_and_then_their_results():
    first = [STEP, {"type": "reasoning", "text": "Hm."}, text("Reading."), tool(1, output="Rye"), tool(2, error="Torn")]
    messages = [spoken("user", text("Bake.")), spoken("assistant", *first, STEP, tool(3), modelID="gpt-5.5")]
    (request,) = requests_in(json.dumps(opencode(messages)))
    assert request["model"] == "gpt-5.5"
    assert [call["function"]["arguments"] for call in request["messages"][1]["tool_calls"]] == [
        '{"page":1}',
        '{"page":2}',
    ]
    results = [("tool", "Rye"), ("tool", "Torn"), ("assistant", None), ("tool", "[Tool execution was interrupted]")]
    assert said(messages) == [[("user", "Bake."), ("assistant", "Reading."), *results]]


def test_what_failed_was_undone_or_was_only_shown_is_left_out():
    messages = [
        spoken("user", text("Bake."), text("A plugin's notice.") | {"ignored": True}),
        spoken("assistant", text("Overloaded"), error={"name": "APIError"}),
        spoken("assistant", text("Bak"), error={"name": "MessageAbortedError"}),
        spoken("user", text("Burn it."), id="undone"),
        spoken("assistant", text("Burnt.")),
    ]
    assert said(messages, revert={"messageID": "undone"}) == [[("user", "Bake."), ("assistant", "Bak")]]


def test_a_compaction_starts_a_conversation_with_what_it_kept():
    before = [("user", "Bake."), ("assistant", "Baked."), ("user", "Slice."), ("assistant", "Sliced.")]
    messages = [
        *[spoken(role, text(words), id=words) for role, words in before],
        spoken("user", {"type": "compaction", "tail_start_id": "Slice."}),
        spoken("assistant", text("Bread."), summary=True),
        spoken("user", text("Serve."), summary={"diffs": []}),
    ]
    summary = [("user", "What did we do so far?"), ("assistant", "Bread.")]
    assert said(messages) == [before, [*summary, *before[2:], ("user", "Serve.")]]
    found = saved.read(json.dumps(opencode(messages, title="Rye", time={"updated": 5000})), "saved").conversations
    assert [(one.title, one.updated, one.inherited_steps) for one in found] == [
        ("Rye", 5, 0),
        ("Rye, after compaction 1", 5, 2),
    ]


def test_an_export_among_other_things_is_refused():
    with pytest.raises(SetupError, match="line 2 is not a session of opencode's"):
        requests_in(json.dumps(opencode([spoken("user", text("Bake."))])) + '\n{"messages": []}')
