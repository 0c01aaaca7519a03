import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.layout import PHONE, assert_fits_in_any_font
from tests.harness import turns, user


@pytest.fixture
def page(visit):
    page = visit()
    page.get_by_role("link", name="Playground", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("dropped")
    return page


def test_the_samples_show_every_fate_and_nothing_is_recorded(page, proxy):
    page.get_by_label("Coding agent").check()
    for fate in ("shortened", "carried", "dropped", "kept"):
        expect(page.locator(f"#messages .{fate}").first).to_be_visible()
    page.get_by_label("Support").check()
    expect(page.locator("#messages .dropped").first).to_contain_text("order 4417")
    assert proxy.http.get("/trim/api/conversations", headers=proxy.admin).json()["data"] == []


def test_the_slider_moves_the_cut(page):
    page.get_by_role("slider").press("End")
    expect(page.locator("#verdict")).to_contain_text("It fits")
    page.keyboard.press("Home")
    expect(page.locator("#verdict")).to_contain_text("over the budget")
    expect(page.locator("#budget")).to_have_value("1")


@pytest.mark.parametrize(("setting", "value"), [("recall", "true"), ("keep_first", "true"), ("summary", "extract")])
def test_a_setting_brings_the_forgotten_fact_back(page, setting, value):
    page.get_by_text("What would be sent").click()
    expect(page.locator("#sent pre")).to_contain_text("Ines")
    expect(page.locator("#sent pre")).not_to_contain_text("shellfish")
    page.locator(f"[name={setting}]").select_option(value)
    expect(page.locator("#sent pre")).to_contain_text("shellfish")
    expect(page.locator("#snippet")).to_contain_text(f"{setting}: {value}")


def test_a_pasted_request_gets_what_the_proxy_gives_it(page, proxy):
    messages = [user("<b>bold</b>"), *turns(400, words=2)]
    page.get_by_role("textbox", name="Request").fill(json.dumps({"model": "small", "messages": messages}))
    headers = proxy.chat(messages, "small").headers
    expect(page.locator("#verdict")).to_contain_text(f"→ {headers['x-trim-tokens-after']} tokens")
    expect(page.locator("#verdict")).to_contain_text(f"{headers['x-trim-dropped']} messages dropped")
    expect(page.locator("#messages")).to_contain_text("<b>bold</b>")
    expect(page.locator("#messages")).to_contain_text("messages not shown")
    page.set_viewport_size(PHONE)
    assert_fits_in_any_font(page)


def test_mistakes_are_explained(page):
    page.locator("#budget").fill("lots")
    expect(page.get_by_role("alert")).to_contain_text("a number of tokens")
    page.locator("#budget").fill("8k")
    expect(page.locator("#verdict")).to_contain_text("It fits")
    page.get_by_role("textbox", name="Request").fill('{"messages": [')
    expect(page.get_by_role("alert")).to_contain_text("JSON")
    expect(page.locator("#verdict")).to_be_hidden()


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b'{"request": "\xff"}',
        b'{"request": 1}',
        b'{"request": "3"}',
        b'{"request": "[]", "api": "other"}',
        b'{"request": "[]", "overrides": {"colour": 1}}',
        b'{"request": "[]", "overrides": {"pin": ["("]}}',
        b'{"request": "[]", "overrides": {"a": %b}}' % (b"[" * 9999 + b"]" * 9999),
    ],
    ids=lambda body: repr(body[:50]),
)
def test_a_bad_question_gets_400(proxy, body):
    reply = proxy.http.post("/trim/api/explain", content=body, headers=proxy.admin)
    assert reply.status_code == 400, reply.text
