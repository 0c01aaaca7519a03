import json

import pytest

from tests.conversations import APIS, Round, Said, request
from tests.harness import assistant, turns, user
from trimproxy.cli.replay.losses import Edits, UserPhrases, edits_of
from trimproxy.content import Message, ToolCall

OLD, NEW = "def rise():\n    return  yeast", "def rise():\n    return starter"
HUNK = "@@ -1,2 +1,2 @@\n def rise():\n-    return  yeast\n+    return starter\n"
PATCH = f"*** Begin Patch\n*** Add File: new.py\n+x = 1\n*** Update File: dough.py\n{HUNK}*** End Patch"


def calling(arguments):
    return Message(
        "assistant", calls=[ToolCall("t", arguments if isinstance(arguments, str) else json.dumps(arguments))]
    )


EDITS = {
    "Claude Code": calling({"file_path": "dough.py", "old_string": OLD, "new_string": NEW}),
    "several in a call": calling({"edits": [{"old_string": OLD, "new_string": NEW}]}),
    "opencode": calling({"oldString": OLD, "newString": NEW}),
    "text editor": calling({"command": "str_replace", "old_str": OLD, "new_str": NEW}),
    "pi": calling({"oldText": OLD, "newText": NEW}),
    "patch as an argument": calling({"patchText": PATCH}),
    "patch as plain text": calling(PATCH),
    "patch in a shell": calling({"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]}),
    "unified diff": calling({"command": f"git apply <<EOF\n--- a/dough.py\n+++ b/dough.py\n{HUNK}EOF"}),
    "aider": Message("assistant", [f"dough.py\n<<<<<<< SEARCH\n{OLD}\n=======\n{NEW}\n>>>>>>> REPLACE"]),
    "Cline": calling({"diff": f"------- SEARCH\n{OLD}\n=======\n{NEW}\n+++++++ REPLACE"}),
    "OpenHands": Message("assistant", [f"<function=str_replace_editor>\n<parameter=old_str>{OLD}</parameter>"]),
}


@pytest.mark.parametrize("name", EDITS)
def test_every_form_of_edit_gives_the_lines_that_it_replaces(name):
    assert list(edits_of(EDITS[name])) == [["def rise():", "return yeast"]]


def test_a_patch_is_an_edit_for_each_file():
    diff = "".join(f"--- a/{name}\n+++ b/{name}\n@@\n-{name}\n+new\n" for name in ("rye", "oat"))
    assert list(edits_of(calling({"diff": diff}))) == [["rye"], ["oat"]]


@pytest.mark.parametrize(
    "arguments",
    [{"content": NEW}, {"old_string": "", "new_string": NEW}, {"diff": "--- /dev/null\n+++ b/x\n@@\n+new\n"}, "{half"],
)
def test_a_call_that_replaces_nothing_is_no_edit(arguments):
    assert not list(edits_of(calling(arguments)))


def test_an_edit_is_blind_only_if_the_history_had_a_line_that_the_prompt_lacks():
    read, written = Message("tool", results=["     1→def rise():\n     2→\treturn yeast"]), calling({"content": OLD})
    edits = Edits([Message("user", ["Bake."]), read, EDITS["Claude Code"]])
    made = edits.made_in([2])
    assert edits.count_blind(made, 2, []) == 1
    assert edits.count_blind(made, 2, [Message("tool", results=["def rise():\n[…]"])]) == 1
    assert edits.count_blind(made, 2, [read]) == edits.count_blind(made, 2, [written]) == 0
    assert edits.count_blind(made, 1, []) == 0, "full history would not have helped"


def test_the_users_words_count_as_far_as_they_are_sent_or_quoted():
    said = "one two three four five six seven eight nine ten eleven twelve"
    messages = [
        Message("user", [said, "<system-reminder>Not mine.</system-reminder>"]),
        Message("user", ["Yes, do it"]),
    ]
    words, newest = UserPhrases(messages), messages[1]
    assert words.share_in(2, messages) == 1
    assert words.share_in(2, [newest]) == words.share_in(2, [Message("assistant", [said]), newest]) == 3 / 15
    assert words.share_in(2, [Message("user", ["user: one two three\nfour five six sev…"]), newest]) == 9 / 15
    assert words.share_in(1, [newest]) == 0


def test_a_script_with_no_spaces_is_counted_by_its_characters():
    words = UserPhrases([Message("user", ["我对花生过敏请你一定记住"])])
    assert words.share_in(1, [Message("user", ["user: 我对花生过敏请…"])]) == 0.5


def session(api, far, near):
    """An agent that edits `near` files just after reading each, and then `far` files that it read at the start."""

    def read(number):
        return Round((f"line {number} of the recipe\n" + "flour " * 200,), arguments={"path": f"{number}.md"})

    def edit(number):
        return Round(("Done.",), arguments={"old_string": f"line {number} of the recipe", "new_string": "gone"})

    steps = [*map(read, range(far)), *[step(far + number) for number in range(near) for step in (read, edit)]]
    return request(api, [Said("user", "Tidy the recipes."), *steps, *map(edit, range(far))])


@pytest.mark.parametrize("api", APIS)
def test_each_row_counts_its_blind_edits(replay, api):
    full, window, own = replay(session(api, 3, 20), options=["--budget", "3k"])["strategies"]
    assert [(row["edits"], row["blind_edits"]) for row in (full, window, own)] == [(23, 0), (23, 3), (23, 3)]
    assert full["user_words_kept"] == own["user_words_kept"] == 1


def test_the_users_words_are_a_mean_over_requests(replay):
    messages = [user("Rye, please."), assistant("Sold."), user("And oat too, thanks a lot.")]
    _, window, _ = replay({"model": "m", "messages": messages}, options=["--window", "1"])["strategies"]
    assert window["user_words_kept"] == pytest.approx((1 + 6 / 8) / 2)


@pytest.mark.parametrize(("far", "near", "is_named"), [(2, 18, True), (3, 26, False), (0, 19, False)])
def test_a_budget_is_named_if_at_most_a_tenth_of_twenty_edits_or_more_are_blind(replay, far, near, is_named):
    found = replay(session("chat", far, near), options=["--budget", "3k"], price={"input": 1, "output": 1})
    assert found["strategies"][-1]["blind_edits"] == far
    assert found["best"] == (3000 if is_named else None)


def test_with_no_budget_a_few_are_tried_and_the_cheapest_good_one_is_named(replay):
    saved, rules = session("chat", 0, 60), {"budget": 8000, "price": {"input": 1, "output": 1}}
    found = replay(saved, **rules)
    rows = [(row["strategy"], *row["budgets"]) for row in found["strategies"][2:]]
    assert rows == [("your policy", 8000), *[("other budget", budget) for budget in (16_000, 12_000, 6000, 4000)]]
    assert found["best"] == 4000
    printed = replay(saved, as_json=False, **rules)
    assert "60 edits" in printed and "4,000 is the cheapest at which at most 10% of edits are blind" in printed


def test_the_table_says_what_comes_on_top(replay):
    chat = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *turns(3)]}
    assert "no instructions or tools, they come on top" in replay(session("chat", 1, 1), as_json=False)
    assert "on top" not in replay(chat, as_json=False)


def test_the_budgets_that_are_tried_stop_at_256_000(replay):
    rows = replay({"model": "m", "messages": turns(3, words=150_000)})["strategies"][3:]
    assert [row["budgets"] for row in rows] == [[256_000], [128_000], [64_000], [32_000], [16_000]]
