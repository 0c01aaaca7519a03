from tests.saved.samples import TALK, event, item, lines, requests_in
from trimproxy import saved

ITEMS = [item(*said) for said in TALK]


def sent(*items):
    return [event("response_item", one) for one in items]


def inputs(events):
    return [request["input"] for request in requests_in(lines(events))]


def test_a_rollout_is_its_items_with_its_model_and_instructions():
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "ls"}
    events = [
        event("session_meta", {"base_instructions": {"text": "You bake."}}),
        event("turn_context", {"model": "gpt-5.5"}),
        event("event_msg", {"type": "user_message", "message": TALK[0][1]}),
        *sent(ITEMS[0], {"type": "ghost_snapshot"}, call),
    ]
    assert requests_in(lines(events)) == [{"model": "gpt-5.5", "instructions": "You bake.", "input": [ITEMS[0], call]}]


def test_the_earliest_rollouts_have_bare_items():
    assert inputs([{"id": "s", "instructions": None}, {"record_type": "state"}, *ITEMS]) == [ITEMS]


def test_a_rollback_counts_only_what_the_user_typed():
    context = item("user", "<turn_aborted>Stopped.</turn_aborted>")
    undo = event("event_msg", {"type": "thread_rolled_back", "num_turns": 1})
    assert inputs([*sent(*ITEMS, context), undo]) == [ITEMS[:2]]


def test_a_compaction_starts_a_conversation():
    compaction = event("compacted", {"message": "", "replacement_history": [item("user", "So far: bread.")]})
    found = inputs([*sent(*ITEMS[:2]), compaction, *sent(*ITEMS[2:])])
    assert found == [ITEMS[:2], [item("user", "So far: bread."), *ITEMS[2:]]]


def test_an_older_compaction_keeps_the_users_words_and_only_the_newest_summary():
    first, second = (event("compacted", {"message": summary}) for summary in ("First.", "Second."))
    found = inputs([*sent(*ITEMS[:2]), first, *sent(*ITEMS[2:]), second])
    assert found[-1] == [ITEMS[0], ITEMS[2], item("user", "Second.")]


def test_a_fork_says_that_its_beginning_is_elsewhere():
    events = [*sent(*ITEMS[:2]), event("session_meta", {"history_base": {"thread_id": "t"}}), *sent(*ITEMS[2:])]
    whole, fork = saved.read(lines(events), "saved").conversations
    assert not whole.warning and "forked" in fork.warning
