import json

import pytest

from tests.harness import Proxy, assistant, system, turns, user
from tests.replay.samples import histories, request
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.prompt import Sizers, prompt_of
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Upstream

CHAT = {"model": "m", "messages": [system("Be brief."), *turns(20)]}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    rules = {"upstream": "stub", "tokenizer": "chars4", "budget": 200, "step": 0.5}
    models = {"plain-*": {}, "extract-*": {"summary": "extract", "budget": 400}}
    with Proxy(tmp_path_factory.mktemp("proxy"), {"defaults": rules, "models": models}) as started:
        yield started


@pytest.mark.parametrize("api", DIALECTS)
@pytest.mark.parametrize(("kind", "rules"), [("plain", {}), ("extract", {"summary": "extract", "budget": 400})])
def test_it_foretells_what_a_provider_bills_behind_the_server(replay, proxy, api, kind, rules):
    dialect, used = DIALECTS[api], []
    for history in histories(api):
        body = request(api, history) | {"model": f"{kind}-{api}"}
        if api == "messages":  # Anthropic caches only up to a mark.
            mark = {"cache_control": {"type": "ephemeral"}}
            body |= mark | {"system": [{"type": "text", "text": body["system"]} | mark]}
        reply = proxy.http.post(f"/v1{dialect.path}", json=body)
        used.append(dialect.replies.usage(reply.raise_for_status().json(), None))
    own = replay(request(api, histories(api)[-1]), step=0.5, **rules)["strategies"][-1]
    assert own["cuts"] > 0 and own["requests"] == len(used)
    assert own["input_tokens"] == sum(usage.input for usage in used)
    # Across a cut, Anthropic gives back a shared message only if an earlier mark fell on it.
    unmarked = own["cache_read_tokens"] - sum(usage.cache_read for usage in used)
    assert 0 <= unmarked <= (20 if api == "messages" else 0)
    assert own["peak_tokens"] == max(usage.input for usage in used)


def test_a_bill_worked_by_hand(replay):
    messages = [system("s" * 24), user("a" * 24), assistant("b" * 64), user("c" * 24), assistant("d" * 4)]
    price = {"input": 10, "output": 30, "cache_read": 1, "cache_write": 12}
    full, _, own = replay({"model": "m", "messages": messages}, budget=30, price=price)["strategies"]
    assert (full["input_tokens"], full["cache_read_tokens"], full["output_tokens"]) == (20 + 50, 20, 25)
    assert full["cost_usd"] == pytest.approx((50 * 12 + 20 * 1 + 25 * 30) / 1e6)
    assert (own["input_tokens"], own["cache_read_tokens"], own["cuts"]) == (20 + 20, 10, 1)


def test_steps_cut_less_often_than_the_window_and_cost_less(replay):
    full, window, own = replay(CHAT, budget=400, step=0.5, shadow=True)["strategies"]
    assert full["cuts"] == 0 < 2 * own["cuts"] < window["cuts"]
    assert own["cost_usd"] < window["cost_usd"]
    assert max(own["peak_tokens"], window["peak_tokens"]) <= 400 < full["peak_tokens"]


def test_budgets_are_compared_side_by_side(replay):
    options = ["--budget", "300", "--budget", "1k", "--budget", "1,000", "--window", "3"]
    bills = replay(CHAT, options=options)["strategies"]
    assert [(bill["strategy"], bill["budgets"]) for bill in bills] == [
        ("full history", [None]),
        ("3-turn window", [None]),
        ("your policy", [300]),
        ("your policy", [1000]),
    ]
    assert bills[1]["cuts"] == 17


def test_summaries_are_charged_to_the_policy_alone(replay):
    _, window, own = replay(CHAT, budget=600, step=0.5, summary=True, price={"input": 1, "output": 0})["strategies"]
    assert (window["summariser_calls"], window["cost_usd"]) == (0, pytest.approx(window["input_tokens"] / 1e6))
    assert own["summariser_calls"] >= own["cuts"] > 0
    assert own["cost_usd"] > 1.01 * own["input_tokens"] / 1e6


@pytest.mark.parametrize("rules", [{}, {"recall": True}, {"summary": "extract", "keep_first": True}])
def test_the_named_strategies_add_nothing_whatever_the_policy_does(replay, rules):
    messages = [message for n in range(40) for message in (user(f"Is loaf{n % 9} in?"), assistant("crumb " * 100))]
    chat, options = {"model": "m", "messages": messages}, ["--budget", "3k"]
    plain = replay(chat, options=options, summary=False, keep_first=False, recall=False)["strategies"]
    found = replay(chat, options=options, **rules)["strategies"]
    assert found[:2] == plain[:2] and found[2]["input_tokens"] != plain[2]["input_tokens"]


def test_requests_before_a_compaction_are_billed_in_full(replay):
    compacted = assistant([{"type": "compaction", "content": "So far."}])
    history = [*turns(3), compacted, user("Next.")]
    full = replay(request("messages", history))["strategies"][0]
    before = replay(request("messages", history[:-2]))["strategies"][0]
    assert full["peak_tokens"] == before["peak_tokens"] > full["input_tokens"] - before["input_tokens"] > 0


def test_listed_prices_are_used_and_an_unknown_one_is_not_zero(replay):
    assert replay(CHAT, options=["--model", "gpt-4o"])["strategies"][0]["cost_usd"] > 0
    assert replay(CHAT, price=None)["strategies"][0]["cost_usd"] is None


@pytest.mark.parametrize(
    ("saved", "rules", "note"),
    [
        (CHAT, {"budget": 10, "over_budget": "reject"}, "At 10, what cannot be dropped is too large in 20 requests."),
        (CHAT, {"budget": "none"}, "Your policy trims nothing here."),
        (CHAT, {"price": None}, "A price is unknown"),
        (CHAT["messages"], {}, "Name one with --model."),
        (json.dumps(CHAT | {"model": "x\x1b[2J"}).encode(), {}, r"no entry for 'x\x1b[2J'"),
    ],
    ids=["over", "fits", "price", "no model", "no entry"],
)
def test_the_table_says_what_limits_it(replay, saved, rules, note):
    assert note in replay(saved, as_json=False, **rules)


@pytest.mark.parametrize("api", DIALECTS)
def test_an_earlier_prompt_shares_its_sizes_and_is_the_one_that_was_sent_then(api):
    dialect, route = DIALECTS[api], Route("m", "m", ModelPolicy(tokenizer="chars4"), Upstream("http://127.0.0.1:1"))
    sizer = Sizers().load(dialect, route)
    prompts = [prompt_of(dialect.read(json.dumps(request(api, one)).encode()), sizer) for one in histories(api)]

    def facts(prompt):
        history = prompt.history
        sizes = [list(numbers) for numbers in (history.sizes, history.billed, history.totals)]
        return prompt.tokens, prompt.conversation, history.head_tokens, history.turn_starts(), history.answers(), sizes

    for then in prompts:
        earlier = prompts[-1].until(len(then.history))
        assert facts(earlier) == facts(then)
        assert earlier.history.totals.obj is prompts[-1].until(2).history.totals.obj
