import pytest

from tests.saved.samples import lines, record, requests_in, text
from trimproxy import saved

OPENING = [record("q", None, "user", "Bake."), record("a", "q", "assistant", [text("Baked.")])]


def said(records):
    """The texts of each conversation, in order."""
    requests = requests_in(lines(records))
    return [[block["text"] for message in found["messages"] for block in message["content"]] for found in requests]


def call(number):
    return {"type": "tool_use", "id": f"c{number}", "name": "Read", "input": {"page": number}}


def result(number):
    return {"type": "tool_result", "tool_use_id": f"c{number}", "content": f"Page {number}"}


def test_a_split_answer_is_one_message_and_has_the_results_beside_the_branch():
    answer = {"id": "msg_1", "model": "claude-sonnet-5-5"}
    records = [
        OPENING[0],
        record("a0", "q", "assistant", [text("Reading.")], answer),
        record("a1", "a0", "assistant", [call(1)], answer),
        record("r1", "a1", "user", [result(1)]),
        record("a2", "r1", "assistant", [call(2)], answer),
        record("a3", "a2", "assistant", [call(3)], answer),
        record("r3", "a3", "user", [result(3)]),
        record("r2", "a2", "user", [result(2)]),
        record("end", "r2", "assistant", [text("Read.")], {"id": "msg_2"}),
    ]
    (request,) = requests_in(lines(records))
    assert request["model"] == "claude-sonnet-5-5"
    assert request["messages"][1:] == [
        {"role": "assistant", "content": [text("Reading."), call(1), call(2), call(3)]},
        {"role": "user", "content": [result(1), result(3), result(2)]},
        {"role": "assistant", "content": [text("Read.")]},
    ]


def test_what_was_rewound_or_never_sent_is_left_out():
    records = [
        *OPENING,
        record("old", "a", "user", "Burn it."),
        record("burnt", "old", "assistant", [text("Burnt.")]),
        record("new", "a", "user", "Slice it."),
        record("error", "new", "assistant", [text("API Error: 529")], {"model": "<synthetic>"}),
        {"type": "system", "subtype": "turn_duration", "uuid": "timing", "parentUuid": "error"},
        record("again", "timing", "user", "Try again."),
    ]
    assert said(records) == [["Bake.", "Baked.", "Slice it.", "Try again."]]


def test_a_subagent_is_read_only_from_a_file_of_its_own():
    subagent = [record("s", None, "user", "Find flour.", isSidechain=True)]
    assert said([*OPENING, *subagent]) == [["Bake.", "Baked."]]
    assert said(subagent) == [["Find flour."]]


def test_a_compaction_starts_a_conversation_with_what_it_kept():
    kept = {"preservedSegment": {"headUuid": "a", "tailUuid": "a", "anchorUuid": "summary"}}
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "compactMetadata": kept}
    records = [
        *OPENING,
        boundary | {"parentUuid": None, "logicalParentUuid": "a"},
        record("summary", "b", "user", "So far: bread.", isCompactSummary=True),
        record("next", "summary", "user", "Slice it."),
    ]
    assert said(records) == [["Bake.", "Baked."], ["So far: bread.", "Baked.", "Slice it."]]
    assert [found.inherited_steps for found in saved.read(lines(records), "saved").conversations] == [0, 1]


def test_instructions_tools_and_reminders_are_read_where_they_were_saved():
    def reminder(uuid, parent, role, words):
        fields = {"rendered": [{"content": words}], "renderedRole": role}
        return {"type": "attachment", "uuid": uuid, "parentUuid": parent, "sessionId": "s", **fields}

    shape = {"system": [text("You bake.")], "tools": [{"name": "Read", "input_schema": {"type": "object"}}]}
    records = [
        OPENING[0],
        reminder("date", "q", "system", "<system-reminder>\nIt is Monday.\n</system-reminder>"),
        reminder("rules", "date", "user", "No salt."),
        {"type": "api-request-shape", "shapeHash": "h", "shape": shape},
        {"type": "api-request", "id": "r", "shapeHash": "h", "params": {"max_tokens": 99, "betas": ["b"]}},
        record("a", "rules", "assistant", [text("Baked.")], requestRef="r"),
    ]
    messages = [
        {"role": "user", "content": [text("No salt."), text("Bake.")]},
        {"role": "system", "content": [text("It is Monday.")]},
        {"role": "assistant", "content": [text("Baked.")]},
    ]
    assert requests_in(lines(records)) == [shape | {"max_tokens": 99, "messages": messages}]


def test_a_lost_parent_or_a_repeated_record_loses_and_repeats_nothing():
    assert said([*OPENING, *OPENING, record("next", "lost", "user", "More.")]) == [["Bake.", "Baked.", "More."]]


def test_joined_sessions_are_apart_and_a_resumed_one_is_whole():
    other, resumed = record("o", None, "user", "Sweep.", sessionId="t"), record("r", "a", "user", "On.", sessionId="u")
    assert said([*OPENING, other, resumed]) == [["Sweep."], ["Bake.", "Baked.", "On."]]


def queue(operation, content=None, **fields):
    return {"type": "queue-operation", "operation": operation, "sessionId": "s", "content": content, **fields}


ATTACHED = {"type": "queued_command", "prompt": "Less salt."}
SALT, SEEDS = queue("enqueue", "Less salt."), queue("enqueue", [text("Add seeds.")])


@pytest.mark.parametrize(
    ("operations", "typed"),
    [
        ([SALT, SEEDS, queue("remove"), queue("remove")], ["Less salt.", "Add seeds."]),
        ([SEEDS, SALT, queue("remove", "Less salt.")], ["Less salt."]),
        ([SALT, queue("popAll"), SEEDS, queue("remove")], ["Add seeds."]),
        ([SALT, queue("remove", "Less salt.", reason="pulled_back")], []),
        ([SALT, queue("remove", sessionId="another")], []),
        ([SALT, queue("dequeue"), record("t", "r", "user", "Less salt.")], ["Less salt."]),
        ([SALT, queue("remove"), record("t", "r", "user", "Less salt.")], ["Less salt."]),
        (
            [SALT, queue("remove"), {"type": "attachment", "uuid": "t", "sessionId": "s", "attachment": ATTACHED}],
            ["Less salt."],
        ),
    ],
)
def test_what_was_typed_in_mid_turn_follows_the_results_once_if_the_model_got_it(operations, typed):
    step = [record("c", "q", "assistant", [call(1)]), record("r", "c", "user", [result(1)])]
    answer = record("end", operations[-1].get("uuid", "r"), "assistant", [text("Noted.")])
    (request,) = requests_in(lines([OPENING[0], *step, *operations, answer]))
    assert request["messages"][2]["content"] == [result(1), *map(text, typed)]


def test_what_was_typed_into_a_turn_that_was_rewound_is_left_out():
    old = [record("old", "a", "user", "Burn it."), SALT, queue("remove")]
    assert said([*OPENING, *old, record("new", "a", "user", "Slice it.")]) == [["Bake.", "Baked.", "Slice it."]]
