"""Requests whose instructions, tools and newest user message alone exceed the budget."""

import pytest

from tests.conversations import Round, Said, request
from tests.harness import user, wait_for
from trimproxy.stub import Stub

BUDGET, QUESTION = 4000, 4400
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "word " * words, "parameters": {}}}
    for name, words in (("small_tool", 1), ("huge_tool", 3000), ("big_tool", 900), ("fair_tool", 200))
]


def long_run():
    steps = [Round((f"result {number} " + "abc " * 50,)) for number in range(60)]
    events = [Said("user", "Move the invoices."), Said("assistant", "Ok."), Said("user", "abc " * QUESTION), *steps]
    return request("chat", events)["messages"]


@pytest.fixture
def proxy(serve, upstream):
    upstream.answers_look_ups = True
    defaults = {"upstream": "up", "tokenizer": "chars4", "budget": BUDGET}
    models = {"lab-summary": {"budget": "auto"}, "gpt-4o": {"tokenizer": "o200k_base"}}
    return serve({"upstreams": {"up": upstream.url}, "defaults": defaults, "models": models})


def test_the_log_names_the_largest_tools_and_the_ways_out(proxy):
    assert "x-trim-over-budget" in proxy.chat([user("Hi.")], model="gpt-4o", tools=TOOLS).headers
    wait_for(lambda: "The largest tools are huge_tool, big_tool, fair_tool." in proxy.log)
    assert "raise `budget`" in proxy.log and "`over_budget: shorten`" in proxy.log


def test_where_the_window_is_the_limit_the_log_does_not_advise_a_larger_budget(proxy, upstream):
    upstream.stub = Stub(3000)
    proxy.chat([user("abc " * QUESTION)], model="lab-summary")
    wait_for(lambda: "The model takes no more" in proxy.log)
    assert "raise `budget`" not in proxy.log


@pytest.mark.parametrize(("window", "least", "most"), [(100_000, 4800, QUESTION + BUDGET / 4), (5800, QUESTION, 4800)])
def test_the_extra_quarter_stays_within_a_known_window(proxy, upstream, window, least, most):
    upstream.stub = Stub(window)
    reply = proxy.chat(long_run(), model="lab", max_tokens=1000)
    sent = int(reply.headers["x-trim-tokens-after"])
    assert (reply.status_code, len([call for call in upstream.calls if call.path.endswith("completions")])) == (200, 1)
    assert least < sent <= most
