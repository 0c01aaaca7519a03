"""The test price is $10 a million tokens in, $40 out and $1 from the cache."""

import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.dashboard.layout import assert_fits_in_any_font
from tests.harness import turns
from tests.ledger.records import PRICE, record, route
from trimproxy.content import Usage
from trimproxy.policy.schema import ModelPolicy, Summary


def row(page, table, name):
    return page.locator(f"#{table} tbody tr", has_text=name)


def figure(page, label):
    return page.locator("#figures > div", has=page.get_by_text(label, exact=True)).locator("dd").first


def amount(cell):
    return float(re.search(r"\$([\d.]+)", cell.text_content())[1])


def test_a_stream_without_usage_saves_the_same_and_is_marked_as_an_estimate(visit, serve):
    rules = {"tokenizer": "chars4", "budget": 400, "step": 0.5, "price": {"input": 10, "output": 40, "cache_read": 1}}
    proxy = serve({"defaults": {"upstream": "stub", **rules}})
    for model in ("whole", "streamed"):
        for count in range(1, 61):
            proxy.chat(turns(count), model, user=model, stream=model == "streamed")
    page = visit(at=proxy)
    whole, streamed = (row(page, "models", name).locator("td") for name in ("whole", "streamed"))
    expect(whole).to_have_text(["whole", "60", re.compile(r"^\d\d%"), re.compile(r"^\$"), re.compile(r"^\+\$")])
    expect(streamed).to_contain_text(["streamed", "60", re.compile(r"≈\s\d\d%"), "≈ $", "≈ +$"])
    assert amount(streamed.last) == pytest.approx(amount(whole.last), rel=0.1)
    for label in ("Net saving", "Cost", "Cache hits"):
        expect(figure(page, label)).to_contain_text("≈")
    expect(page.locator("#notes")).to_contain_text("no usage for 60 calls")


def test_each_shadow_model_shows_what_it_would_save_and_none_counts_as_trimmed(visit, serve_ledger):
    summing = replace(route("loses"), rules=ModelPolicy(price=PRICE, summary=Summary(max_tokens=1000)))
    shadow = {"before": 50_000, "after": 27_000, "dropped": 2, "shadow": True, "usage": Usage(50_000)}
    page = visit(at=serve_ledger([record("a", route=route("gains"), **shadow), record("b", route=summing, **shadow)]))
    expect(row(page, "shadow-models", "gains")).to_contain_text("$0.00≈ +$0.23")
    expect(row(page, "shadow-models", "loses")).to_contain_text("≈ $0.28≈ −$0.0515")
    for table in ("models", "conversations"):
        expect(row(page, table, "gains")).to_contain_text("would save ≈ +$0.23")
    expect(page.locator("#figures")).to_contain_text("0 trimmed · 0 cuts · 2 in shadow mode")
    expect(figure(page, "Prompt tokens")).to_have_text("100K")
    expect(figure(page, "Net saving")).to_have_text("$0.00")
    for width in (320, 641, 1001):  # the narrowest of each layout
        page.set_viewport_size({"width": width, "height": 640})
        assert_fits_in_any_font(page)


def test_no_conversation_exceeds_the_periods_total(visit, serve_ledger):
    earlier = record("a", session="long", at=time.time() - 7200, usage=Usage(500_000))
    page = visit(at=serve_ledger([earlier, record("b", session="long", usage=Usage(100_000))]))
    expect(row(page, "conversations", "long")).to_contain_text("$6.00")
    page.get_by_label("1 hour").check()
    expect(figure(page, "Cost")).to_have_text("$1.00")
    expect(row(page, "conversations", "long")).to_contain_text(re.compile(r"Began earlier.*\$1\.00"))
    page.get_by_role("link", name="long").click()
    expect(page.locator("#conversation-figures")).to_contain_text("$6.00")
    expect(page.locator("#conversation-about")).to_contain_text("all calls since")


def test_a_runaway_with_no_price_comes_first(visit, serve_ledger):
    usual = [record(f"q{n}") for n in range(20)]
    page = visit(at=serve_ledger([*usual, record("loop", 50_000, route=route("local", None))]))
    expect(page.locator("#conversations tbody tr").first).to_contain_text(re.compile("Runaway.*local.*unknown"))
