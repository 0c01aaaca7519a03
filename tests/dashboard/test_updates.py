"""The figures are current, or the page says that they are not."""

import signal

import pytest
from playwright.sync_api import expect

from tests.harness import ADMIN_KEY, user

REFRESH_MS = 10_000


@pytest.fixture
def proxy(serve_ledger):
    started = serve_ledger([])
    started.chat([user("Hi")], user="asha")
    return started


@pytest.fixture
def page(visit):
    page = visit(has_touch=True, viewport={"width": 400, "height": 700})
    expect(page.locator("#users")).to_contain_text("asha")
    return page


def test_a_pointer_resting_on_a_chart_keeps_its_values_and_stops_nothing(page, proxy):
    page.locator("#tokens-chart").hover()
    proxy.chat([user("Hi")], user="ines")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#users")).to_contain_text("ines")
    expect(page.locator("#tokens-chart .tip")).to_contain_text("Requests")


def test_a_touch_scroll_from_a_chart_leaves_no_values_behind(page, proxy):
    chart = page.locator("#tokens-chart")
    chart.scroll_into_view_if_needed()
    top = chart.bounding_box()["y"]
    send = page.context.new_cdp_session(page).send
    send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": 200, "y": top + 150}]})
    expect(chart.locator(".tip")).to_contain_text("Requests")
    for y in (120, 80, 20):
        send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": 200, "y": top + y}]})
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(chart.locator(".tip")).to_be_empty()
    proxy.chat([user("Hi")], user="ines")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#users")).to_contain_text("ines")


def test_selected_text_pauses_the_updates_with_a_notice(page, proxy):
    page.locator("#users bdi").select_text()
    proxy.chat([user("Hi")], user="ines")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#overview .updated")).to_contain_text("while text is selected")
    page.evaluate("getSelection().empty()")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#users")).to_contain_text("ines")


def test_a_frozen_proxy_is_noticed_and_so_is_its_return(page, proxy):
    alert = page.get_by_role("alert")
    proxy.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.fast_forward(REFRESH_MS)
        page.clock.fast_forward(5000)
        expect(alert).to_contain_text("may be frozen or overloaded. These figures are from")
        page.clock.fast_forward(60_000)
        expect(alert).to_contain_text("does not answer")
    finally:
        proxy.process.send_signal(signal.SIGCONT)
    page.clock.fast_forward(REFRESH_MS)
    expect(alert).to_be_hidden()


def test_in_an_outage_no_period_shows_anothers_figures(page, proxy):
    proxy.stop()
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("alert")).to_contain_text("These figures are from")
    expect(page.locator("#figures")).to_be_visible()
    page.get_by_label("7 days").check()
    expect(page.locator("#figures")).to_be_hidden()
    expect(page.get_by_role("alert")).to_have_text("The proxy does not answer. Check that it is still running.")


def test_an_outage_is_in_sight_from_the_foot_of_the_page(page, proxy):
    page.locator("#users").scroll_into_view_if_needed()
    proxy.stop()
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.locator("#figures")).not_to_be_in_viewport()


def test_a_page_that_was_opened_before_any_traffic_fits_its_period_to_the_first(visit, serve):
    fresh = serve({"defaults": {"upstream": "stub"}})
    page = visit(at=fresh)
    expect(page.get_by_label("All", exact=True)).to_be_checked()
    expect(page.locator("#overview .updated")).to_contain_text("Updated")
    fresh.chat([user("Hi")])
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_label("1 hour")).to_be_checked()
    expect(page.locator("#tokens-chart .x").first).to_contain_text(":")


def test_a_link_with_a_wrong_key_signs_no_one_out(page, proxy):
    page.goto(f"{proxy.origin}/trim/#key=wrong")
    expect(page.locator("#wrong-link")).to_be_visible()
    proxy.chat([user("Hi")], user="ines")
    page.reload()
    expect(page.locator("#users")).to_contain_text("ines")
    page.evaluate("sessionStorage.setItem('trimproxy-key', 'the key before it was changed')")
    page.goto(f"{proxy.origin}/trim/#key={ADMIN_KEY}")
    proxy.chat([user("Hi")], user="omar")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#users")).to_contain_text("omar")


def test_a_refused_key_takes_the_figures_with_it(page, proxy):
    page.evaluate("sessionStorage.setItem('trimproxy-key', 'the key before it was changed')")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("alert")).to_contain_text("not this proxy's admin key")
    assert "asha" not in page.content()
    proxy.stop()
    page.get_by_label("Admin key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#figures")).to_be_hidden()
