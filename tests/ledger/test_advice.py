"""The test price is $10 a million tokens in, $40 out, $1 from the cache and $12.50 into it."""

import json
import random
import time

import pytest
import yaml
from typer.testing import CliRunner

from tests.harness import assistant, user
from tests.ledger.records import growing, record, route
from trimproxy.cli import app
from trimproxy.content import Usage
from trimproxy.ledger.advice import threads
from trimproxy.refusal import SetupError

PRICE = {"input": 10, "output": 40, "cache_read": 1, "cache_write": 12.5}


def run(policy, *arguments):
    result = CliRunner().invoke(app, ["advise", *arguments, "--config", str(policy)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture
def advise(tmp_path):
    def advise_(books, *arguments, **rules):
        policy = {"store": books.location, "models": {"m*": {"upstream": "stub", "price": PRICE, **rules}}}
        (tmp_path / "policies.yaml").write_text(yaml.safe_dump(policy))
        return run(tmp_path / "policies.yaml", *arguments)

    return advise_


def chat(dice):
    messages = [{"role": "system", "content": "Be kind. " * 100}]
    for turn in range(60):
        messages.append(user(f"Question {turn}: " + "why so " * dice.randrange(5, 60)))
        yield messages
        messages.append(assistant(f"Answer {turn}: " + "thus it is " * dice.randrange(20, 200)))


def agent(dice):
    messages = [{"role": "system", "content": "Use the tools. " * 200}, user("Fix the build. " * 20)]
    for step in range(60):
        yield messages
        call = {"id": f"c{step}", "type": "function", "function": {"name": "read", "arguments": f'{{"n": {step}}}'}}
        messages.append({"role": "assistant", "content": f"I will read file {step} next.", "tool_calls": [call]})
        output = f"line of {step} " * int(dice.lognormvariate(4.5, 1))
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": output})


@pytest.mark.parametrize(("traffic", "rules"), [(chat, {}), (agent, {}), (chat, {"step": 0})])
def test_advice_is_near_what_the_budget_then_costs_however_the_traffic_went(serve, tmp_path, traffic, rules):
    models = {"whole": {"budget": "none"}, "streamed": {"budget": "none"}, "shadow": {"budget": 4000, "shadow": True}}
    models |= {"6000": {"budget": 6000}, "12000": {"budget": 12_000}}
    defaults = {"upstream": "stub", "tokenizer": "chars4", "price": PRICE | {"cache_write": 10}, **rules}
    proxy = serve({"store": str(tmp_path / "store.sqlite"), "defaults": defaults, "models": models})
    for model in models:
        for messages in traffic(random.Random(1)):
            proxy.chat(messages, model, {"authorization": f"Bearer {model}"}, stream=model == "streamed")
    booked = proxy.http.get("/trim/api/overview", headers=proxy.admin).json()["models"]
    real = {row["model"]: row["cost_usd"] for row in booked}
    for model in ("whole", "streamed", "shadow", "6000"):
        advice = run(proxy.folder / "policies.yaml", "--model", model, "--budget", "6k", "--budget", "12,000", "--json")
        assert advice["untrimmed"]["cost_usd"] == pytest.approx(real["whole"], rel=0.03)
        for bill in advice["budgets"]:
            assert bill["cost_usd"] == pytest.approx(real[str(bill["budget"])], rel=0.15), (model, bill)


def curious(dice):
    """A chat in which each question goes back to earlier answers."""
    messages = [{"role": "system", "content": "Be kind. " * 100}]
    for turn in range(60):
        messages.append(user(f"What of loaf{turn // 3}?"))
        yield messages
        sentences = [f"Our loaf{turn} took {dice.random()} hours to rise." for _ in range(40)]
        messages.append(assistant(" ".join(sentences)))


def sent_through(serve, tmp_path, models, key=None, traffic=chat, **settings):
    """Sends one chat to each model, and returns what each cost and a function that gives advice."""
    defaults = {"upstream": "stub", "tokenizer": "chars4", "price": PRICE | {"cache_write": 10}}
    proxy = serve({"store": str(tmp_path / "store.sqlite"), "defaults": defaults, "models": models, **settings})
    for model in models:
        for messages in traffic(random.Random(1)):
            messages = [{"role": "system", "content": f"{model}. {messages[0]['content']}"}, *messages[1:]]
            assert proxy.chat(messages, model, {"authorization": f"Bearer {key or model}"}).status_code == 200
    booked = proxy.http.get("/trim/api/overview", headers=proxy.admin).json()["models"]

    def advice(model, *budgets):
        options = [f"--budget={budget}" for budget in budgets]
        return run(proxy.folder / "policies.yaml", "--model", model, *options, "--json")

    return {row["model"]: row["cost_usd"] for row in booked}, advice


@pytest.mark.parametrize("traffic", [chat, agent])
def test_summaries_are_priced_at_the_size_that_they_really_had(serve, tmp_path, traffic):
    models = {f"m{n}": {"budget": n, "summary": True} for n in (4000, 8000)}
    real, advice = sent_through(serve, tmp_path, models, traffic=traffic)
    larger, in_force = advice("m4000", 4000, 8000)["budgets"]
    assert in_force["cost_usd"] == pytest.approx(real["m4000"]) and in_force["summariser_calls"] > 0
    assert larger["cost_usd"] == pytest.approx(real["m8000"], rel=0.1)
    assert (in_force["is_estimate"], larger["is_estimate"]) == (False, True)


def test_recalls_quotes_are_paid_for_and_are_not_taken_for_a_poor_cache(serve, tmp_path):
    models = {f"m{n}": {"budget": n, "recall": 0.125} for n in ("none", 6000)}
    real, advice = sent_through(serve, tmp_path, models, traffic=curious)
    assert advice("mnone", 6000)["budgets"][0]["cost_usd"] == pytest.approx(real["m6000"], rel=0.15)
    assert advice("m6000")["untrimmed"]["cost_usd"] == pytest.approx(real["mnone"], rel=0.03)


@pytest.mark.parametrize(
    ("pause", "quotes", "is_chat"), [(4, 0, False), (6, 0, True), (1, 400, True), (1, 2500, False)]
)
def test_a_chat_is_told_by_its_pauses_or_its_quotes(books, pause, quotes, is_chat):
    records = growing(21, first=20_000, added=100, budget=8000, dropped=5, seconds=30)
    for turn, each in enumerate(records):
        each.at = time.time() - 3000 + turn * (30 + pause)
        each.tokens_after = each.usage.input = 4000 + 100 * turn + (quotes if turn % 4 == 1 else 0)
    books.write(*records)
    [thread] = books.read(threads.latest_threads, "m", 0)
    assert (thread.is_chat, thread.recalled_tokens) == (is_chat, 100 if quotes == 400 else 0)


def test_a_clients_budget_holds_in_every_row(serve, tmp_path):
    (tmp_path / "key").write_text("a-key-for-the-bot")
    clients = {"bot": {"key_file": str(tmp_path / "key"), "budget": 6000}}
    real, advice = sent_through(serve, tmp_path, {"m": {"budget": 16_000}}, "a-key-for-the-bot", clients=clients)
    found = advice("m")
    assert [bill["budget"] for bill in found["budgets"]] == [16_000, 4000, 3000]
    assert found["budgets"][0]["cost_usd"] == found["untrimmed"]["cost_usd"] == pytest.approx(real["m"])
    assert found["best"] != 16_000 and "client has a `budget`" in found["notes"][0]


def test_what_max_turns_saves_is_not_promised_again(serve, tmp_path):
    models = {f"m{n}": {"budget": n, "max_turns": 16} for n in (3000, 5000, 16_000)}
    real, advice = sent_through(serve, tmp_path, models)
    found = advice("m16000", 5000, 12_000, 16_000)
    assert found["untrimmed"]["cost_usd"] == pytest.approx(real["m16000"])
    assert [bill["saved_usd"] for bill in found["budgets"][:2]] == [0, 0]
    assert found["budgets"][2]["cost_usd"] == pytest.approx(real["m5000"], rel=0.2)
    hidden = advice("m3000")
    assert hidden["best"] is None and "`max_turns` alone" in hidden["verdict"]


def test_the_table_has_budgets_that_suit_the_traffic_and_names_the_best(each_books, advise):
    each_books.write(*growing(100), record("failed", status=500))
    advice = advise(each_books, "--json", budget=20_000)
    assert [bill["budget"] for bill in advice["budgets"]] == [32_000, 20_000, 16_000, 8000, 4000]
    assert advice["untrimmed"]["cost_usd"] == pytest.approx(each_books.total()["cost_usd"])
    assert advice["requests"] == 100 and advice["budgets"][0]["trimmed"] == 36
    shares = [bill["saved_usd"] / advice["budgets"][-1]["saved_usd"] for bill in advice["budgets"]]
    assert 0.25 < shares[1] < 0.5 <= shares[2] < 1 and advice["best"] == 16_000
    sent = [bill["history_sent"] for bill in (advice["untrimmed"], *advice["budgets"])]
    assert sent == sorted(sent, reverse=True) and sent[0] == 1 and sent[-1] < 4000 / 25_000
    lines = advise(each_books, budget=20_000).splitlines()
    assert next(line for line in lines if line.startswith("20,000")).endswith("now")
    assert lines[-1].startswith("A budget of 16,000 would save about") and "estimate of cost alone" in lines[-1]
    assert "trimproxy replay" in lines[-1] and "history sent" in lines[2]


def test_a_cut_near_the_end_costs_more_than_it_saves(books, advise):
    books.write(*growing(66, written=True))
    advice = advise(books, "--budget", "32k", "--json")
    assert advice["untrimmed"]["cost_usd"] == pytest.approx(books.total()["cost_usd"])
    assert advice["budgets"][0]["saved_usd"] < 0 and advice["best"] is None
    assert advice["verdict"].startswith("None of these budgets saves")


def test_a_client_with_no_cache_gets_none_under_a_budget(books, advise):
    books.write(*growing(66, hit_rate=0))
    [bill] = advise(books, "--budget", "32k", "--json")["budgets"]
    assert bill["cache_read_tokens"] == 0 and bill["saved_usd"] > 0


def test_each_cut_pays_for_its_summary(books, advise):
    books.write(*growing(60))
    short, long = (advise(books, "--budget", "16k", "--json", summary={"max_tokens": size}) for size in (100, 1000))
    assert long["budgets"][0]["cost_usd"] - short["budgets"][0]["cost_usd"] > 900 * 40e-6 * short["budgets"][0]["cuts"]
    assert "summary" in long["notes"][0]


def test_small_requests_need_no_budget(books, advise):
    books.write(*growing(3))
    assert "No budget saves anything" in advise(books)
    assert "no request would be trimmed" in advise(books, "--budget", "8k")


def test_with_no_price_only_tokens_are_compared(books, advise):
    books.write(*growing(40, route=route("no-longer-served", price=None)))
    advice = advise(books, "--json")
    assert advice["best"] is None and {bill["cost_usd"] for bill in advice["budgets"]} == {None}
    assert advice["budgets"][0]["input_tokens"] < advice["untrimmed"]["input_tokens"]
    assert "No price is known" in advise(books)


def test_a_budget_below_the_instructions_is_never_the_best(books, advise):
    books.write(*growing(60, first=20_000))
    advice = advise(books, "--budget", "8k", "--json")
    assert advice["best"] is None and advice["notes"][0].startswith("8,000 is too small")


def test_a_long_first_request_is_history_unless_the_ledger_says_it_is_instructions(books, advise):
    books.write(*growing(60, first=20_000, fixed_tokens=200))
    assert advise(books, "--budget", "8k", "--json")["best"] == 8000


def test_a_subagent_in_the_same_session_is_cut_apart(books, advise):
    main, helper = growing(30, first=30_000, session="s"), growing(30, topic="b", session="s")
    mixed = [each for pair in zip(main, helper, strict=True) for each in pair]
    for turn, each in enumerate(mixed):
        each.at = time.time() - 100 + turn
    books.write(*mixed)
    advice = advise(books, "--budget", "40k", "--json")
    assert advice["untrimmed"]["cost_usd"] == pytest.approx(books.total()["cost_usd"])
    assert advice["conversations"] == 1 and advice["budgets"][0]["cuts"] == 1


def test_a_history_that_the_upstream_holds_is_not_trimmed(books, advise):
    books.write(*[record(f"q{n}", 50, session="s", usage=Usage(1000 * n, 10)) for n in range(1, 30)])
    advice = advise(books, "--budget", "8k", "--json")
    assert advice["budgets"][0]["saved_usd"] == 0 and "the upstream holds" in advice["notes"][0]


def test_only_the_latest_requests_count_but_earlier_ones_place_the_cuts(books, advise, monkeypatch):
    books.write(*growing(60))
    monkeypatch.setattr(threads, "MOST_REQUESTS", 30)
    advice = advise(books, "--budget", "8k", "--json")
    assert advice["requests"] == advice["budgets"][0]["trimmed"] == 30
    assert advice["untrimmed"]["cache_read_tokens"] == sum(range(15_000, 30_000, 500))


def test_mistakes_name_their_fix(books, advise):
    with pytest.raises(SetupError, match=r"no answered requests\. Send some"):
        advise(books)
    books.write(record(at=time.time() - 7200))
    for arguments, message in [
        (["--model", "other"], "for 'other'. It has some for m."),
        (["--last", "1h"], "from the last 1h"),
        (["--last", "soon"], "not a length of time"),
        (["--budget", "auto"], "such as 8000 or 8k"),
        (["--budget", "lots"], "budget"),
    ]:
        with pytest.raises(SetupError, match=message):
            advise(books, *arguments)
