import time
from datetime import UTC, datetime

import genai_prices
import pytest

from tests.ledger.records import route
from trimproxy.content import Usage
from trimproxy.ledger import prices
from trimproxy.policy.schema import Price

HOSTS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta/openai",
    "deepseek": "https://api.deepseek.com/v1",
    "x-ai": "https://api.x.ai/v1",
}


def test_a_policys_price_wins_and_its_cache_prices_default_to_input():
    priced = route("gpt-4o", Price(input=2, output=5), HOSTS["openai"])
    assert prices.cost(priced, Usage(1_000_000, 1_000_000, 300_000, 200_000)) == 7


@pytest.mark.parametrize("provider", HOSTS)
def test_listed_prices_agree_with_the_librarys_own_calculator(provider):
    compared = 0
    for model in next(listed for listed in prices.load() if listed.id == provider).models:
        for prompt, hour in ((5000, 2), (200_000, 12), (900_000, 20)):
            at = datetime(2026, 10, 1, hour, tzinfo=UTC)
            ours = prices.cost(route(model.id, None, HOSTS[provider]), Usage(prompt, 700, 3000, 1000), at.timestamp())
            if ours is not None:
                usage = genai_prices.Usage(
                    input_tokens=prompt, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=1000
                )
                theirs = genai_prices.calc_price(usage, model.id, provider_id=provider, genai_request_timestamp=at)
                assert ours == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared >= 9


def test_an_unknown_host_is_priced_only_for_models_that_nobody_runs_at_home():
    now = time.time()
    assert prices.rates(route("GPT-4o", None), 1, now) == prices.rates(route("gpt-4o", None, HOSTS["openai"]), 1, now)
    assert prices.cost(route("claude-haiku-4-5", None), Usage(1000)) > 0
    for model in ("gpt-oss-20b", "deepseek-r1:8b", "mistral", "gemma-3", "gpt-unheard-of", ""):
        assert prices.cost(route(model, None), Usage(1000)) is None


@pytest.mark.parametrize(
    ("name", "url", "listed_name", "listed_url"),
    [
        ("anthropic/claude-sonnet-4.6", "http://gateway/v1", "claude-sonnet-4-6", HOSTS["anthropic"]),
        ("models/gemini-2.5-pro", HOSTS["google"], "gemini-2.5-pro", HOSTS["google"]),
        ("zai-org/GLM-5.2", "https://api.together.ai/v1", "zai-org/GLM-5.2", "https://api.together.xyz/v1"),
    ],
)
def test_a_gateways_prefix_or_a_newer_host_has_the_listed_price(name, url, listed_name, listed_url):
    usage = Usage(1000, 10)
    assert prices.cost(route(name, None, url), usage) == prices.cost(route(listed_name, None, listed_url), usage) > 0


def test_a_model_that_is_only_named_after_a_hosted_one_has_no_price():
    for model in ("someone/claude-sonnet-4-6", "openai/gpt-oss-20b", "google/gemma-3"):
        assert prices.cost(route(model, None), Usage(1000)) is None


def test_a_cache_write_for_an_hour_costs_what_the_library_says():
    usage = genai_prices.Usage(input_tokens=9000, cache_write_tokens=8000, cache_write_1h_tokens=5000)
    theirs = genai_prices.calc_price(usage, "claude-sonnet-4-6", provider_id="anthropic")
    ours = prices.cost(route("claude-sonnet-4-6", None, HOSTS["anthropic"]), Usage(9000, 0, 0, 8000, 5000))
    assert ours == pytest.approx(float(theirs.total_price))
