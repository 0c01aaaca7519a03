import asyncio
import copy
import json
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import anthropic
import openai
import pytest
from langchain_core.messages import HumanMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall

import trimproxy
from tests.conversations import APIS, Round, Said, request
from tests.harness import assistant, system, turns, user
from trimproxy import Trimmer, trim

RUN = [Said("user", "Find it."), *[Round((f"result {n} " * 40,), "Looking.") for n in range(30)], Said("user", "So?")]


def test_a_history_is_cut_to_its_budget():
    history = [system("Be brief."), *turns(30)]
    result = trim(history, budget=300, model="gpt-5.5")
    assert result.messages == [history[0], *history[1 + result.dropped :]]
    assert result.request == {"model": "gpt-5.5", "messages": result.messages}
    assert result.dropped and result.tokens_after <= result.budget == 300 < result.tokens_before
    assert trim(result.messages, budget="none", model="gpt-5.5").tokens_before == result.tokens_after


def test_the_server_sends_the_same_request_in_every_api(serve, upstream):
    policy = {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 900, "summary": "extract"}}
    proxy = serve(policy)
    for api, path in zip(APIS, ("chat/completions", "messages", "responses"), strict=True):
        body = request(api, RUN, "Be brief.", model=f"model-of-{api}")
        reply = proxy.http.post(f"/v1/{path}", json=body)
        for source in (policy, proxy.folder / "policies.yaml"):
            result = Trimmer(source).trim(body)
            assert result.request == upstream.calls[-1].json
            assert result.dropped == int(reply.headers["x-trim-dropped"]) > 0


@pytest.mark.parametrize("api", APIS)
def test_the_api_of_a_bare_list_is_recognised(api):
    whole = request(api, RUN)
    items = whole.get("messages") or whole["input"]
    assert trim(items, budget=900, model="m").messages == trim(whole, budget=900, api=api).messages != items


def test_an_input_of_one_text_and_an_empty_history_are_kept():
    result = trim({"input": "Hi"}, budget=100)
    assert (result.request, result.messages) == ({"input": "Hi"}, [user("Hi")])
    assert trim([], budget=100).messages == []


@pytest.mark.parametrize("budget", [900, 100_000])
def test_the_result_shares_nothing_that_can_change(budget):
    given = request("messages", RUN, "Be brief.", metadata={"user_id": "a"})
    before = copy.deepcopy(given)
    result = trim(given, budget=budget, model="claude-sonnet-4-5")
    result.messages[-2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    result.messages.append(user("More"))
    result.request["metadata"].clear()
    assert given == before
    assert result.request["messages"] is result.messages


def test_equal_messages_stay_separate_objects():
    history = [*turns(30), assistant("More?"), user("Go on."), assistant("More?"), user("Go on.")]
    result = trim(history, budget=300)
    assert result.dropped and result.messages[-4:] == history[-4:]
    assert len(set(map(id, result.messages))) == len(result.messages)


def test_a_message_that_is_edited_in_place_is_counted_again():
    history = turns(200)
    before = trim(history, budget="none").tokens_before
    history[7]["content"] += " more" * 100
    assert trim(history, budget="none").tokens_before >= before + 100


def test_other_containers_and_half_a_character_are_read():
    history = [*turns(30), assistant("Cut off \ud83d"), user("Go on.")]
    expected = trim(history, budget=300)
    assert expected.dropped
    for given in (tuple(history), deque(history), iter(history), [MappingProxyType(item) for item in history]):
        assert trim(given, budget=300).messages == expected.messages
    assert trim({"messages": deque(history)}, budget=300).messages == expected.messages


def test_sdk_objects_become_what_their_sdk_would_send(upstream):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    called = ChatCompletionMessage.model_validate({"role": "assistant", "content": None, "tool_calls": [call]})
    chat = [user("Hi"), called, {"role": "tool", "tool_call_id": "c", "content": "Found"}]
    item = ResponseFunctionToolCall(type="function_call", call_id="c", name="look", arguments="{}")
    with openai.OpenAI(base_url=upstream.url, api_key="key") as client:
        chat += [client.chat.completions.create(model="m", messages=chat).choices[0].message, user("And?")]
        client.chat.completions.create(model="m", messages=chat)
        assert trim(chat, budget=1000).messages == upstream.calls[-1].json["messages"]

        items = [user("Hi"), item, {"type": "function_call_output", "call_id": "c", "output": "Found"}]
        items += [*client.responses.create(model="m", input=items).output, user("And?")]
        client.responses.create(model="m", input=items)
        assert trim(items, budget=1000).request == {"input": upstream.calls[-1].json["input"]}

    with anthropic.Anthropic(base_url=upstream.url.removesuffix("/v1"), api_key="key") as client:
        with client.messages.stream(model="m", max_tokens=64, messages=[user("Hi")]) as stream:
            messages = [user("Hi"), assistant(stream.get_final_message().content), user("And?")]
        client.messages.create(model="m", max_tokens=64, messages=messages)
        assert trim(messages, budget=1000).messages == upstream.calls[-1].json["messages"]


def test_a_header_that_the_trimmed_request_needs_is_returned():
    events = [*RUN, Round(("found",), thought="Hm.")]
    body = request("messages", events, model="claude-sonnet-5-5", thinking={"type": "adaptive"})
    result = trim(body, budget=900)
    assert "block_binding" in result.request["thinking"] and "binding" in result.headers["anthropic-beta"]
    assert trim(body, budget="100k").headers == {}


def test_it_works_inside_a_running_loop_on_a_large_history():
    history = turns(400, words=400)

    async def trim_in_loop():
        return trim(history, budget=1500, recall=True)

    assert asyncio.run(trim_in_loop()).tokens_after <= 1500


def test_threads_get_the_results_of_one_thread():
    histories = [[system(f"Thread {number % 5}"), *turns(100 + number)] for number in range(60)]

    def trimmed(history):
        return trim(history, budget=1500, summary="extract", recall=True).messages

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(trimmed, histories)) == list(map(trimmed, histories))


def test_a_policy_needs_no_keys_and_keywords_hold_for_every_model(tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text(
        "upstreams: {paid: {url: 'http://127.0.0.1:1', api_key_env: NO_SUCH_KEY}}\n"
        "clients: {bot: {key_env: NO_SUCH_KEY_EITHER}}\n"
        "models: {small: {upstream: paid, budget: 200}, wordy: {upstream: paid, budget: 300, summary: true}}\n"
    )
    assert Trimmer(str(file)).trim(turns(30), model="small").budget == 200
    assert Trimmer(file, budget=500, model="small").trim(turns(30)).budget == 500
    assert Trimmer({"budget": "1,000"}).trim(turns(30)).budget == 1000
    assert Trimmer(file, summary=False).trim(turns(30), model="wordy").budget == 300
    with pytest.raises(ValueError, match="`summary` asks for a model"):
        Trimmer(file).trim(turns(30), model="wordy")


def test_the_budget_is_the_window_of_a_known_model():
    assert trim(turns(2), model="gpt-5.5").budget > 100_000
    assert len(trim(turns(9), max_turns=2).messages) == 3


def test_what_cannot_fit_is_flagged_or_refused():
    history = [user("word " * 200)]
    result = trim(history, budget=50)
    assert result.messages == history and result.over_budget == result.tokens_after - 50
    with pytest.raises(trimproxy.OverBudgetError, match="the budget is 50"):
        trim(history, budget=50, over_budget="reject")


@pytest.mark.parametrize(
    ("messages", "keywords", "error", "named"),
    [
        ([], {"budget": "lots"}, ValueError, "^budget: `lots`"),
        ([], {"budget": 0}, ValueError, "^budget"),
        ([], {"budget": True}, ValueError, "^budget"),
        ([], {"budget": object()}, TypeError, "`budget`"),
        ([], {"budget": "auto"}, ValueError, "No `model` is named, so give a `budget`"),
        ([], {"budget": "auto", "model": "mine"}, ValueError, "'mine' is not known"),
        ([], {"budgte": 1}, TypeError, "`budgte`. Did you mean `budget`"),
        ([], {"policy": "policies.yaml"}, TypeError, "Trimmer"),
        ([], {"tokenizer": "o200k"}, ValueError, "^tokenizer"),
        ([], {"summary": True}, ValueError, "`summary`"),
        ([], {"facts": True}, ValueError, "`facts`"),
        ([], {"model": 5}, TypeError, "`model`"),
        ([], {"api": "openai"}, ValueError, "`api`"),
        ("Hi", {}, TypeError, "`messages`"),
        (None, {}, TypeError, "`messages`"),
        (user("Hi"), {}, TypeError, "a list under `messages`"),
        ([user("Hi"), "Hello"], {}, TypeError, r"`messages\[1\]` is not a message"),
        ([user("Hi"), {"content": "Hello"}], {}, TypeError, r"`messages\[1\]` is not a message"),
        ([user("Hi"), user(object())], {}, TypeError, r"`messages\[1\]` cannot be sent"),
        ([HumanMessage("Hi")], {}, TypeError, r"`messages\[0\]`.*convert_to_openai_messages"),
        ({"messages": [], "response_format": ChatCompletionMessage}, {}, TypeError, "`response_format`"),
    ],
)
def test_a_wrong_argument_is_named(messages, keywords, error, named):
    with pytest.raises(error, match=named):
        trim(messages, **{"budget": 100} | keywords)


@pytest.mark.parametrize(
    ("policy", "error", "named"),
    [
        ("no-such.yaml", ValueError, "no-such.yaml"),
        (8000, TypeError, "`policy`"),
        ({"models": {"m": {"budgte": 1}}}, ValueError, "models.m.budgte"),
    ],
)
def test_a_wrong_policy_is_named(policy, error, named):
    with pytest.raises(error, match=named):
        Trimmer(policy)


def test_the_import_loads_nothing_and_a_trim_loads_no_server():
    program = (
        "import json, sys, trimproxy; imported = list(sys.modules);"
        "assert trimproxy.trim(json.load(sys.stdin), budget=3000, model='gpt-5.5', recall=False).dropped;"
        "print(json.dumps([imported, list(sys.modules)]))"
    )
    given = json.dumps(turns(200))
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, text=True, check=True)
    imported, used = json.loads(done.stdout)
    assert [name for name in imported if name.startswith("trimproxy")] == ["trimproxy"]
    assert not {"aiohttp", "httpx", "httpx2", "numpy", "sqlalchemy", "starlette", "uvicorn"} & set(used)
