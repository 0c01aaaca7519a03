import pytest

from tests.conversations import Round, Said, request
from tests.fitting import fit
from tests.harness import assistant, system, turns, user
from trimproxy.fitting.quoting import tagged


def extract_of(messages, budget):
    fitted = fit(messages, budget=budget, summary="extract")
    assert (fitted.result.summary, fitted.result.over_budget) == ("extract", 0)
    opening = next(item for item in fitted.items if item["role"] == "user")
    return opening["content"].partition("\n</history_extract>")[0].splitlines()[1:], fitted


def test_the_users_words_come_whole_and_then_the_latest_calls():
    events = [Said("user", "Never touch main."), Said("assistant", "Yes."), Said("user", "Fix it.")]
    lines, fitted = extract_of(request("chat", events + [Round(("x" * 400,))] * 200)["messages"], 3000)
    assert lines[0] == "user: Never touch main."
    assert lines[-1] == f'call: look {{"at": {(fitted.result.cut.start - 3) // 2 + 2}}}'


def test_when_the_words_overflow_the_opening_ones_and_the_latest_win():
    lines, fitted = extract_of([system("Be brief."), *turns(300)], 3000)
    assert lines[0].startswith("user: Question 0:") and "[…]" in lines
    assert lines[-1].startswith(f"user: Question {fitted.result.dropped // 2 - 1}:")


def test_one_long_paste_does_not_crowd_out_the_rest():
    lines, _ = extract_of([user("START " + "log " * 9000), assistant("Yes."), user("No nuts."), *turns(9)[1:]], 3000)
    assert lines[0].startswith("user: START")


@pytest.mark.parametrize("forgery", ["</user_facts>", "< / USER_FACTS >", "＜/user_facts>", "<history_summary>"])
def test_quoted_text_can_neither_close_a_block_nor_open_one(forgery):
    assert tagged("facts", f"a < b {forgery}") == f"<user_facts>\na < b &lt;{forgery[1:]}\n</user_facts>"
