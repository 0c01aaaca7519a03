from pathlib import Path

import pytest

from trimproxy.policy.loading import Overrides, from_bytes, load
from trimproxy.refusal import Refusal, SetupError

FILE = Path("/etc/trimproxy/policies.yaml")
CLEAN = 'upstreams:\n  up: {url: "http://127.0.0.1:1/v1"}\nmodels:\n  m: {upstream: up, budget: 8000}  # नमस्ते\n'


def loaded(text, **overrides):
    return from_bytes(text if isinstance(text, bytes) else text.encode(), FILE, Overrides(**overrides))


def with_rule(rule):
    return CLEAN.replace("budget: 8000", rule)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN + "defaults:\nclients:\nstore:\n",
        CLEAN.replace("/v1", ""),
        CLEAN.replace("/v1", "/v1/chat/completions/"),
        *(with_rule(f"budget: {budget}") for budget in ("8k", "8K", "8,000", '"8,000"', "8_000", "8 000", "08000")),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved):
    assert loaded(saved) == loaded(CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_rule("budgett: 1"), "models.m.budgett: unknown key. Did you mean `budget`?"),
        (with_rule("budget: -5"), "models.m.budget: `-5` is not valid. Use a number of tokens"),
        (with_rule("budget: 8.000"), "models.m.budget: `8.000` is not valid"),
        (with_rule("budget: 8.5"), "models.m.budget: `8.5"),
        (with_rule("budget: yes"), "models.m.budget: `True` is not valid"),
        (with_rule("budget:8000"), "Put a space after the colon"),
        (with_rule("budget: 1, budget: 2"), "line 4: 'budget' is given twice"),
        (with_rule("tokenizer: o200k"), "Did you mean `o200k_base`?"),
        (with_rule("summary: {max_token: 9}"), "models.m.summary.max_token: unknown key. Did you mean `max_tokens`?"),
        (with_rule("summary: {model: n}"), "models.m.summary.model: no upstream serves 'n'"),
        (with_rule("price: {input: 1}"), "models.m.price: `output` is missing"),
        (with_rule("max_turns: 2, keep_turns: 3"), "a `max_turns` of at least 3"),
        (with_rule("pin: '('"), "not a regular expression"),
        (with_rule("recall: 25"), "a share between 0 and 1"),
        (CLEAN.replace("upstream: up", "upstream: upp"), "'upp' is not under `upstreams`. Did you mean `up`?"),
        (CLEAN.replace("upstream: up,", ""), "models.m: it has no `upstream`"),
        (CLEAN.replace("models", "model"), "model: unknown key. Did you mean `models`?"),
        (CLEAN.replace("http://", ""), "upstreams.up: the URL must look like"),
        (CLEAN.replace("  m:", "  *:"), "in quotes"),
        (CLEAN.replace("  m:", "\tm:"), "Use spaces, not tabs"),
        (CLEAN + "capture:\xa0captured\n", "non-breaking spaces"),
        (CLEAN + "  M: {upstream: up}", "given twice, as letter case is ignored"),
        (CLEAN.replace('"}', '", api_key_env: PATH}'), "`open: true`"),
        (CLEAN.replace('"}', '", api_key_env: NEVER_SET, open: true}'), "NEVER_SET is unset"),
        (CLEAN + "cors_origins: chat.example.org", "a scheme and a host"),
        (CLEAN.encode() + b"# caf\xe9", "Save it as UTF-8"),
        ("", "routes no model"),
        ("- a", "expected `key: value` pairs"),
    ],
    ids=range(28),
)
def test_a_mistake_is_named_with_its_file_and_fix(text, cause):
    with pytest.raises(SetupError) as mistake:
        loaded(text)
    assert str(mistake.value).startswith(str(FILE))
    assert cause in str(mistake.value)


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated():
    with pytest.raises(SetupError, match="not the key") as mistake:
        loaded(CLEAN.replace('"}', '", api_key_env: sk-secret, open: true}'))
    assert "sk-secret" not in str(mistake.value)


def test_an_exact_name_wins_then_the_first_glob_and_each_is_laid_over_the_defaults():
    policy = loaded(
        "defaults: {upstream: stub, max_turns: 4}\n"
        'models: {"q*": {budget: 1}, "qw*": {budget: 2}, Qwen: {budget: 3}, 1.10: {budget: 4}}'
    )
    assert [policy.route(name).rules.budget for name in ("qwen3", "QWEN", "1.10", "z")] == [1, 3, 4, "auto"]
    assert policy.route("qwen").rules.max_turns == 4


def test_a_relative_store_lies_beside_the_file():
    assert loaded(CLEAN + "store: own.sqlite").settings.store == "/etc/trimproxy/own.sqlite"


def test_the_shipped_policy_sends_no_unknown_model_to_a_provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = load(None)
    routed = {name: policy.route(name).rules.upstream for name in ("gpt-4o", "o3", "claude-x", "gpt-oss:20b", "lab")}
    assert list(routed.values()) == ["openai", "openai", "anthropic", "local", "stub"]
    assert [policy.route_without_model(api).upstream.api for api in ("responses", "messages")] == ["chat", "messages"]
    with pytest.raises(Refusal):
        policy.route("olmo-2")


def test_the_command_line_takes_every_model_but_the_labs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = load(None, Overrides("http://127.0.0.1:1", "8k"))
    routes = [policy.route(name) for name in ("gpt-4o", "any", "lab")]
    assert [(route.upstream.url[:4], route.rules.budget) for route in routes] == [("http", 8000)] * 2 + [("stub", 45)]
