"""Through real proxies, on the stub."""

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.counting import totals
from tests.harness import Proxy, turns, user, wait_for

PRICE = {"input": 10, "output": 40, "cache_read": 1}
POLICY = {
    "defaults": {"upstream": "stub", "tokenizer": "chars4", "price": PRICE},
    "models": {
        "small*": {"budget": 400, "step": 0.5},
        "shadow*": {"budget": 400, "step": 0.5, "shadow": True},
        "summing": {"budget": 400, "step": 0.5, "summary": True},
    },
}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("ledger"), POLICY) as started:
        yield started


def get(proxy, path, **query):
    return proxy.http.get(f"/trim/api/{path}", params=query, headers=proxy.admin)


def conversation_of(proxy, name):
    (row,) = (row for row in get(proxy, "conversations").json()["data"] if row["user"] == name)
    return row


def chat_step(n):
    return totals.step(totals.call("ls", id=f"c{n}"))


def messages_step(n):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": f"c{n}", "name": "ls", "input": {}}]},
        user([{"type": "tool_result", "tool_use_id": f"c{n}", "content": "ok"}]),
    ]


def responses_step(n):
    ids = [f"c{n}-{call}" for call in range(5)]
    return [
        {"role": "assistant", "content": "Looking."},
        *({"type": "function_call", "call_id": id, "name": "ls", "arguments": "{}"} for id in ids),
        *({"type": "function_call_output", "call_id": id, "output": "ok"} for id in ids),
    ]


@pytest.mark.parametrize(
    ("path", "field", "step", "extra"),
    [
        ("chat/completions", "messages", chat_step, {"stream_options": {"include_usage": True}}),
        ("messages", "messages", messages_step, {"max_tokens": 99, "cache_control": {"type": "ephemeral"}}),
        ("responses", "input", responses_step, {}),
    ],
)
def test_an_agents_run_is_one_conversation_with_the_usage_that_was_reported(proxy, path, field, step, extra):
    history, sizes = [user("Tidy up.")], []
    for n in range(4):
        body = {"model": "m", field: history, "stream": bool(n % 2), **extra}
        reply = proxy.http.post(f"/v1/{path}", json=body, headers={"x-trim-user": path}).raise_for_status()
        sizes.append(int(reply.headers["x-trim-tokens-after"]))
        history += step(n)
    row = conversation_of(proxy, path)
    assert (row["requests"], row["estimated"], row["input_tokens"]) == (4, 0, sum(sizes))
    uncached = row["input_tokens"] - row["cache_read_tokens"]
    assert row["cache_read_tokens"] >= sum(sizes[:-1])
    assert row["cost_usd"] == pytest.approx(
        (10 * uncached + row["cache_read_tokens"] + 40 * row["output_tokens"]) / 1e6
    )


def test_the_saving_is_what_the_same_chat_costs_untrimmed_less_its_cost(proxy):
    for model in ("small", "whole"):
        for count in range(1, 31):
            proxy.chat(turns(count), model, user=model, max_tokens=2)
    small, whole = conversation_of(proxy, "small"), conversation_of(proxy, "whole")
    assert small["cuts"] > 3 and whole["saved_usd"] == 0
    assert small["saved_usd"] == pytest.approx(whole["cost_usd"] - small["cost_usd"])


def test_streams_without_usage_and_shadow_mode_come_to_the_saving_that_is_measured(proxy):
    savings = {}
    for model in ("small-whole", "small-streamed", "shadow-whole", "shadow-streamed"):
        for count in range(1, 61):
            proxy.chat(turns(count), model, user=model, stream=model.endswith("streamed"))
        savings[model] = conversation_of(proxy, model)["shadow_saved_usd" if "shadow" in model else "saved_usd"]
    assert savings["small-whole"] > 0
    assert savings == pytest.approx(dict.fromkeys(savings, savings["small-whole"]), rel=0.1)


def test_summariser_calls_are_billed_to_their_conversation(proxy):
    for count in range(1, 13):
        proxy.chat(turns(count), "summing", user="summing")
    row = conversation_of(proxy, "summing")
    assert row["requests"] == 12 and row["summariser_calls"] > 0 and 0 < row["summariser_usd"] < row["cost_usd"]


def test_a_stream_without_usage_is_marked_as_estimated(proxy):
    proxy.chat([user("Hello")], user="quiet", stream=True)
    row = conversation_of(proxy, "quiet")
    assert row["estimated"] == 1 and row["input_tokens"] > 0 and row["output_tokens"] > 0


def test_pages_cover_every_conversation_once(proxy):
    for n in range(5):
        proxy.chat([user("Same")], headers={"x-trim-conversation": f"page-{n}"})
    everything = [row["id"] for row in get(proxy, "conversations").json()["data"]]
    pages = [get(proxy, "conversations", limit=2, offset=at).json() for at in range(0, len(everything), 2)]
    assert [row["id"] for page in pages for row in page["data"]] == everything
    assert [page["has_more"] for page in pages] == [True] * (len(pages) - 1) + [False]
    (newest,) = get(proxy, "conversations", order="recent", limit=1, points=9).json()["data"]
    assert (newest["session"], newest["sawtooth"]) == ("page-4", [[5, 5, 0]])
    assert [call["status"] for call in get(proxy, f"conversations/{newest['id']}").json()["data"]] == [200]


@pytest.mark.parametrize(
    "query", [{"limit": 0}, {"limit": "²"}, {"offset": "9" * 5000}, {"last": "soon"}, {"order": "id"}, {"page": 2}]
)
def test_a_bad_parameter_is_named(proxy, query):
    reply = get(proxy, "conversations", **query)
    assert reply.status_code == 400 and next(iter(query)) in reply.json()["error"]["message"]


def test_extreme_but_valid_parameters_are_answered(proxy):
    assert get(proxy, "users", last="999999999w", offset="9" * 18).json()["data"] == []
    assert get(proxy, "conversations/" + "9" * 18).status_code == 404


@pytest.mark.parametrize("path", ["overview", "conversations", "conversations/1", "users", "explain"])
def test_all_data_needs_the_admin_key(proxy, path):
    assert proxy.http.get(f"/trim/api/{path}", headers={"authorization": "Bearer a-callers-key"}).status_code == 401


def test_replicas_share_a_conversation_and_a_clean_stop_loses_nothing(serve, store_location):
    first, second = (serve({**POLICY, "store": store_location}) for _ in range(2))
    for count in range(1, 21):
        (first, second)[count % 7 % 2].chat(turns(count), "small").raise_for_status()
    second.stop()
    assert [row["requests"] for row in get(first, "conversations").json()["data"]] == [20]


def test_metrics_add_up_across_workers(serve):
    proxy = serve(POLICY, "--workers", 2)
    once = {"connection": "close"}
    for _ in range(20):
        proxy.chat([user("Hi")], headers=once)

    def scrape():
        families = text_string_to_metric_families(httpx.get(f"{proxy.origin}/metrics", trust_env=False).text)
        return sum(s.value for family in families for s in family.samples if s.name == "trimproxy_requests_total")

    wait_for(lambda: scrape() == 20)
    assert [scrape() for _ in range(6)] == [20] * 6
