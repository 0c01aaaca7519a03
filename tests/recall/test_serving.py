import json

import pytest

from tests.harness import Proxy, Upstream, assistant, turns, user

FACT, QUESTION = "The spare key is under the blue flowerpot, is it not?", "Where is the spare key?"
# The fact lies where the history block has no room for it.
HISTORY = [*turns(80)[:40], user(FACT), assistant("Fine."), *turns(80)[40:-1]]
APIS = [("/v1/chat/completions", "messages"), ("/v1/messages", "messages"), ("/v1/responses", "input")]


@pytest.fixture(scope="module")
def send(tmp_path_factory):
    with Upstream() as upstream:
        policy = {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 2400, "recall": True}}
        with Proxy(tmp_path_factory.mktemp("recall"), policy) as proxy:

            def post(messages, path="/v1/chat/completions", field="messages", **fields):
                reply = proxy.http.post(path, json={"model": "gpt-4o", "max_tokens": 9, field: messages, **fields})
                assert reply.status_code == 200, reply.text
                assert "x-trim-missing" not in reply.headers
                assert int(reply.headers["x-trim-tokens-after"]) <= 2400
                return reply.headers, upstream.calls[-1].json[field]

            yield post


@pytest.mark.parametrize(("path", "field"), APIS)
def test_quotes_go_ahead_of_the_question_and_spare_all_before_it(send, path, field):
    headers, sent = send([*HISTORY, user(QUESTION)], path, field)
    last = json.dumps(sent[-1])
    assert last.index("<recalled_history>") < last.index(f"user: {FACT}") < last.index(QUESTION)
    assert sent[-1]["content"].endswith(QUESTION)
    assert int(headers["x-trim-recalled"]) >= 1

    headers, unrelated = send([*HISTORY, user("Where is the old harbour?")], path, field)
    assert unrelated == [*sent[:-1], user("Where is the old harbour?")]
    assert "x-trim-recalled" not in headers


def test_a_chat_that_fits_gets_nothing(send):
    messages = [*HISTORY[:70], user(QUESTION)]
    assert send(messages)[1] == messages


def test_the_block_holds_through_tool_rounds_until_the_cut_moves(send):
    messages, questions_by_cut = [*HISTORY, user(QUESTION)], {}
    for number in range(12):
        headers, sent = send(messages)
        question = [message["content"] for message in sent if message["role"] == "user"][-1]
        assert FACT in question
        assert questions_by_cut.setdefault(headers["x-trim-dropped"], question) == question
        call = {"id": f"c{number}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": f"No spare key in room {number}. " * 30},
        ]
    assert 1 < len(questions_by_cut) < 12


def test_tool_results_stay_ahead_of_the_quotes(send):
    result, words = {"type": "tool_result", "tool_use_id": "c", "content": "Dust."}, {"type": "text", "text": QUESTION}
    step = [assistant([{"type": "tool_use", "id": "c", "name": "look", "input": {}}]), user([result, words])]
    first, quotes, last = send([*HISTORY, user("Look around."), *step], "/v1/messages")[1][-1]["content"]
    assert (first, last) == (result, words)
    assert FACT in quotes["text"]
