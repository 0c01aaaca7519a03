"""JSON that takes many times its size to decode is fitted in proportion to the body, or refused before that."""

import gzip
import json
import sys
import tracemalloc

import psutil
import pytest

from tests.counting import totals
from tests.fitting import fit
from tests.harness import assistant, turns, user
from trimproxy.dialects.raw import MOST_ELEMENTS, MOST_VALUES
from trimproxy.refusal import Refusal

ROWS = "[" + '["a",2],' * (MOST_VALUES // 2) + "[]]"


def body_with(fields):
    return f'{{"model":"m",{fields}}}'.encode()


def call_with(arguments, result="Done."):
    step = totals.step(totals.call("f", arguments), result=result)
    return json.dumps({"model": "m", "messages": [user("Go."), *step]}).encode()


def table_in_a_call():
    call = f'{{"role":"assistant","content":[{{"type":"tool_use","id":"a","name":"f","input":{{"rows":{ROWS}}}}}]}}'
    return body_with(f'"messages":[{{"role":"user","content":"Go."}},{call}]')


def outcome_and_peak(body):
    """The peak is in multiples of the body."""
    tracemalloc.start()
    try:
        try:
            outcome = fit(body, budget=2000)
        except Refusal as refusal:
            outcome = refusal
        return outcome, tracemalloc.get_traced_memory()[1] / len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        table_in_a_call,
        lambda: body_with(f'"messages":[{"{}," * MOST_VALUES}{{}}]'),
        lambda: body_with(f'"messages":[],"tools":{ROWS}'),
        lambda: body_with('"k":1,' * MOST_VALUES + '"messages":[]'),
    ],
    ids=["input", "messages", "tools", "fields"],
)
def test_too_many_values_are_refused_before_any_is_decoded(make):
    refusal, peak = outcome_and_peak(make())
    assert refusal.status == 413 and "1,000,000 JSON values" in refusal.message
    assert peak < 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: call_with(f'{{"rows":{ROWS}}}'),
        lambda: call_with(json.dumps(dict.fromkeys(range(MOST_ELEMENTS + 1), 1))),
        lambda: call_with("{}", ROWS),
    ],
    ids=["arguments", "names of arguments", "result"],
)
def test_a_table_within_a_string_is_text_and_is_shortened(make):
    fitted, peak = outcome_and_peak(make())
    assert fitted.result.tokens_after <= 2000
    assert isinstance(json.loads(fitted.items[1]["tool_calls"][0]["function"]["arguments"]), dict)
    assert peak < 9


def test_arguments_with_very_many_short_members_are_shortened_to_an_object():
    fitted = fit(call_with(json.dumps({f"phrase_{n}": "Hej" for n in range(5000)})), budget=500)
    arguments = fitted.items[1]["tool_calls"][0]["function"]["arguments"]
    assert fitted.result.tokens_after <= 500 and "phrase_0" in json.loads(arguments)["arguments"]


def test_a_message_of_very_many_parts_is_fitted():
    parts = [{"type": "text", "text": f"Line {n}."} for n in range(30_000)]
    fitted = fit([{"role": "user", "content": parts}, assistant("Noted."), user("And now?")], budget=500)
    assert fitted.result.tokens_after <= 500 and "Line 0." in fitted.text


def test_too_many_messages_are_refused():
    with pytest.raises(Refusal, match="over 250,000 messages"):
        fit(body_with(f'"messages":[{"{}," * MOST_ELEMENTS}{{}}]'))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits another process.")
def test_a_server_with_little_memory_and_time_refuses_a_packed_table_and_goes_on(serve):
    proxy = serve({"defaults": {"upstream": "stub", "tokenizer": "chars4", "budget": 500}})
    chat = {"model": "m", "messages": turns(3)}
    proxy.http.post("/v1/chat/completions", json=chat).raise_for_status()
    process = psutil.Process(proxy.process.pid)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + (480 << 20),) * 2)
    process.rlimit(psutil.RLIMIT_CPU, (int(sum(process.cpu_times())) + 30,) * 2)
    table = table_in_a_call().replace(b'["a",2],', b'["a",2],' * 15)
    reply = proxy.http.post("/v1/messages", content=gzip.compress(table, 1), headers={"content-encoding": "gzip"})
    assert reply.status_code == 413 and "JSON values" in reply.text
    assert proxy.http.post("/v1/chat/completions", json=chat).status_code == 200
