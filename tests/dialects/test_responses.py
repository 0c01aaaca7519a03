"""What is particular to Responses."""

import json

import pytest

from tests.fitting import fit
from tests.harness import turns, user


def pair(kind, number, **call):
    return [
        {"type": f"{kind}_call", "call_id": f"c{number}", **call},
        {"type": f"{kind}_call_output", "call_id": f"c{number}", "output": "x" * 200},
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"previous_response_id": "resp_1", "input": turns(30)},
        {"conversation": {"id": "conv_1"}, "input": turns(30)},
        {"input": [*turns(30), {"type": "compaction_trigger"}]},
        {"input": "x" * 4000},
        {"prompt": {"id": "pmpt_1"}},
    ],
)
def test_some_requests_pass_whole(fields):
    assert fit({"model": "m", **fields}, "responses", budget=100).result.body is None


def test_a_clients_own_compaction_is_never_trimmed_or_refused(serve, upstream):
    rules = {"upstream": "up", "budget": 100, "over_budget": "reject"}
    proxy = serve({"upstreams": {"up": upstream.url}, "defaults": rules})
    body = json.dumps({"model": "m", "input": turns(30)}).encode()
    proxy.http.post("/v1/responses", content=body, headers={"x-codex-turn-metadata": '{"request_kind":"compaction"}'})
    assert [call.body for call in upstream.calls] == [body]


def test_what_sets_up_the_conversation_is_carried():
    set_up = [
        {"type": "compaction", "encrypted_content": "abcd"},
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "look"}]},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ]
    items = fit({"model": "m", "input": [*turns(2)[:2], *set_up, *turns(30)]}, "responses", budget=300).items
    assert items[:3] == set_up


@pytest.mark.parametrize("kind", ["function", "custom_tool", "shell", "local_shell", "computer", "apply_patch"])
def test_every_kind_of_call_stays_with_its_output(kind):
    rounds = [item for number in range(8) for item in pair(kind, number, name="look", arguments="{}")]
    for budget in range(80, 400, 23):
        items = fit({"model": "m", "input": [user("Go"), *rounds]}, "responses", budget=budget).items
        assert items[1:] == rounds[-2 * (len(items) // 2) :]


def test_calls_listed_between_outputs_stay_with_their_reasoning():
    def step(number):
        calls = [item for part in "ab" for item in pair("function", part, id=f"fc_{number}", name="f", arguments="")]
        return [{"type": "reasoning", "id": f"rs_{number}", "summary": []}, *calls, {"type": "novel", "n": number}]

    for budget in range(150, 500, 23):
        body = {
            "model": "m",
            "input": [user("Go"), *(item for n in range(6) for item in step(n)), *pair("function", 9)],
        }
        sent = fit(body, "responses", budget=budget).body.decode()
        assert all((f"fc_{number}" in sent) == (f"rs_{number}" in sent) for number in range(6))
        assert '{"type": "novel", "n": 5}' in sent


def test_a_summary_goes_into_the_instructions():
    sent = fit({"model": "m", "instructions": "Be brief.", "input": turns(40)}, "responses", budget=400, summary=True)
    assert sent.json["instructions"].startswith("Be brief.\n\n<history_summary>")


def test_a_shells_long_output_is_shortened():
    call, output = pair("shell", 1)
    output["output"] = [{"stdout": "y" * 50_000, "stderr": "", "result": {"type": "exit", "exit_code": 0}}]
    fitted = fit({"model": "m", "input": [user("Go"), call, output]}, "responses", budget=500)
    assert not fitted.result.over_budget
    assert fitted.items[2]["output"][0]["result"] == {"type": "exit", "exit_code": 0}
