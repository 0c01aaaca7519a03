"""What is known of each message, and kept from one request to the next."""

from tests.fitting import fit, fit_each
from tests.harness import turns, user
from trimproxy.fitting.table import Mark


def test_the_rows_of_a_growing_and_edited_chat_are_those_of_a_new_one():
    chat = turns(60)
    edited = [*chat[:5], user("Edited"), *chat[6:]]
    histories = [chat[:71], chat[:73], [*chat[:71], user("Other"), *chat[72:75]], edited[:75], chat[:69], chat]
    for grown, messages in zip(fit_each(histories, budget=900), histories, strict=True):
        assert grown.prompt.table == fit(messages, budget=900).prompt.table


def test_columns_agree_with_rows():
    thinking = {"role": "assistant", "content": "", "reasoning_content": "Let me see."}
    picture = user([{"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}])
    table = fit([user("RULE one"), thinking, picture], tokenizer="o200k_base", pin=["RULE"]).prompt.table
    entries = [table[at] for at in range(len(table))]
    assert table.kinds() == "UtU"
    assert table.tokens() == [entry.tokens for entry in entries]
    assert table.digests(1, 3) == [entry.digest for entry in entries[1:]]
    assert table.fingerprints(1, 3) == b"".join(entry.fingerprint for entry in entries[1:])
    assert (table.marked(Mark.PIN), table.with_text(), list(table.words())) == ([0], [0], [1, 0, 0])
    assert table.has_allowance() and not table.part(0, 2).has_allowance()


def test_a_loaded_tool_is_charged_however_its_message_is_remembered():
    def body(system, count):
        loading = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "t"}]}
        tool = {"name": "t", "description": "word " * 500, "input_schema": {}, "defer_loading": True}
        messages = [user([loading]), *turns(count)[2:]]
        return {"model": "claude-haiku-4-5", "system": system, "tools": [tool], "messages": messages}

    bodies = [body("At one", 40), body("At one", 41), body("At two", 41)]
    sizes = [fitted.prompt.history.sizes[1] for fitted in fit_each(bodies, "messages", tokenizer="o200k_base")]
    assert sizes[0] == sizes[1] == sizes[2] > 500


CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
LOOK_UP = [
    {"role": "system", "content": "Be brief."},
    user("Where is Ilam?"),
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "Nepal"},
]


def test_the_digests_that_summaries_are_stored_under_never_change():
    assert [digest.hex() for digest in fit(LOOK_UP, summary=True).prompt.table.digests(1, 4)] == [
        "f2e3189417086f5e29531748ec265108",
        "037418d5208bb580fc4700d274fc2dc8",
        "b6b13b79a2a7aac0fd68c885fa82bb74",
    ]
