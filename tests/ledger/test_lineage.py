"""The hashes that tie a request to the one whose history it extends."""

import pytest

from tests.fitting import fit, fit_each
from tests.harness import assistant, user
from trimproxy.ledger.recording import lineage_of

SYSTEM = {"role": "system", "content": "Be brief."}
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
LOOK_UP = [
    SYSTEM,
    user("Where is Ilam?"),
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "Nepal"},
]


def chat(questions):
    steps = [message for at in range(1, questions) for message in (assistant(f"Answer {at}"), user(f"Question {at}"))]
    return [SYSTEM, user("Question 0"), *steps]


def lineage(messages, tenant="offline", **rules):
    return lineage_of(tenant, fit(messages, **rules).prompt)


def test_a_request_names_the_four_before_it_newest_first():
    found = [lineage_of("offline", fitted.prompt) for fitted in fit_each([chat(size) for size in range(1, 8)])]
    owns = [each.own for each in found]
    assert len(set(owns)) == 7
    assert [list(each.earlier) for each in found] == [owns[:at][::-1][:4] for at in range(7)]
    assert found[-1] == lineage(chat(7)), "a worker that saw no earlier request must agree"


def test_an_edit_keeps_only_the_hashes_of_what_came_before_it():
    edited = chat(5)
    edited[5] = user("Another question")
    before, after = lineage(chat(5)), lineage(edited)
    assert after.earlier[2:] == before.earlier[2:] == (lineage(chat(2)).own, lineage(chat(1)).own)
    assert not {after.own, *after.earlier[:2]} & {before.own, *before.earlier}


def test_a_clock_in_the_instructions_changes_nothing():
    assert lineage([{"role": "system", "content": "It is noon."}, *chat(3)[1:]]) == lineage(chat(3))


def test_tenants_share_no_hash():
    first, second = lineage(chat(3), "one"), lineage(chat(3), "another")
    assert not {first.own, *first.earlier} & {second.own, *second.earlier}


@pytest.mark.parametrize("rules", [{}, {"summary": True}, {"tokenizer": "o200k_base"}])
def test_the_hashes_that_version_0_2_stored_never_change(rules):
    found = lineage(LOOK_UP, **rules)
    assert found.own.hex() == "f7b938a4cfe4e52d7261a845dc1d10da"
    assert [digest.hex() for digest in found.earlier] == ["99b0b970a867f13eef0c6bc08172df2d"]


def test_a_summarised_route_keeps_the_digests_under_which_summaries_are_stored():
    assert [digest.hex() for digest in fit(LOOK_UP, summary=True).prompt.table.digests(1, 4)] == [
        "f2e3189417086f5e29531748ec265108",
        "037418d5208bb580fc4700d274fc2dc8",
        "b6b13b79a2a7aac0fd68c885fa82bb74",
    ]
