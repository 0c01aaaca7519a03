import re

import pytest
from playwright.sync_api import expect

from tests.harness import ADMIN_KEY, turns
from tests.ledger.records import record


@pytest.fixture(scope="module", autouse=True)
def traffic(proxy):
    for count in range(1, 4):
        proxy.chat(turns(count), "small", {"x-trim-conversation": "garden"})


def long_conversation(length):
    """It is cut at every tenth turn."""
    return [
        record("hi" + " a" * turn, 1000 + 100 * turn, 500 + 100 * (turn % 10), dropped=turn // 10, id=f"id-{turn}")
        for turn in range(length)
    ]


def test_it_has_an_address_that_back_and_reload_respect(visit):
    page = visit(viewport={"width": 1000, "height": 400})
    link = page.get_by_role("link", name="garden")
    link.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    link.click()
    expect(page.locator("#calls tbody tr")).to_have_count(3)
    page.go_back()
    expect(link).to_be_visible()
    assert page.evaluate("scrollY") == scrolled > 0
    page.go_forward()
    page.reload()
    expect(page.get_by_role("heading", name="garden")).to_be_visible()


def test_its_link_works_in_a_new_tab_and_signing_out_ends_both(visit):
    page = visit()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="garden").click(button="middle")
    expect(opened.value.get_by_role("heading", name="garden")).to_be_visible()
    opened.value.get_by_label("Sign out").click()
    for tab in (page, opened.value):
        expect(tab.get_by_label("Admin key")).to_be_visible()


def test_its_link_leads_there_after_signing_in(visit):
    page = visit("#conversation/1")
    page.get_by_label("Admin key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="garden")).to_be_visible()
    for address, message in (("999", "may have expired"), ("../users", "names no conversation")):
        page.evaluate("address => location.hash = `conversation/${address}`", address)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator("#conversation-figures")).to_be_hidden()


def test_a_long_one_shows_every_cut_and_reaches_every_call(visit, serve_ledger):
    page = visit(at=serve_ledger(long_conversation(1120)))
    page.get_by_role("link", name="#1").click()
    expect(page.locator("#pager")).to_contain_text("Calls 121 to 1,120 of 1,120")
    expect(page.locator("#conversation-chart .cut")).to_have_count(100)
    page.locator("#pager").get_by_text("Earlier").click()
    expect(page.locator("#pager")).to_contain_text("Calls 1 to 120 of 1,120")
    expect(page.locator("#conversation-chart .cut")).to_have_count(11)
    expect(page.locator("#calls tbody tr").last).to_contain_text(re.compile("id-0$"))


def test_a_shadow_one_counts_the_cuts_that_it_draws(visit, serve_ledger):
    records = long_conversation(55)
    for each in records:
        each.shadow = True
    page = visit(at=serve_ledger(records))
    expect(page.locator("#conversations circle")).to_have_count(5)
    expect(page.locator("#conversations")).to_contain_text("would cut 5")
    page.get_by_role("link", name="#1").click()
    expect(page.locator("#conversation-figures")).to_contain_text("Would cut5")
    expect(page.locator("#conversation-figures")).not_to_contain_text("Cuts")


def test_its_totals_keep_up_with_its_calls(visit, serve_ledger):
    proxy = serve_ledger([])
    proxy.chat(turns(1), "small")
    page = visit(at=proxy)
    link = page.get_by_role("link", name="#1")
    expect(link).to_be_visible()
    proxy.chat(turns(2), "small")
    link.click()
    expect(page.locator("#calls tbody tr")).to_have_count(2)
    expect(page.locator("#conversation-figures")).to_contain_text("Requests2")
    proxy.chat(turns(3), "small")
    page.clock.fast_forward(10_000)
    expect(page.locator("#calls tbody tr")).to_have_count(3)
    expect(page.locator("#conversation-figures")).to_contain_text("Requests3")
