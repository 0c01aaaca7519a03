import pytest
from playwright.sync_api import expect

from tests.dashboard.layout import PHONE, assert_fits_in_any_font, each_font
from tests.harness import ADMIN_KEY, turns, user
from tests.ledger.records import record
from trimproxy.content import Usage

MARKUP = "<img src=x onerror=alert(1)>" + "long" * 30
# For each element, the box of each line of its text.
LINES = """elements => elements.map((element) => {
  const range = document.createRange();
  range.selectNodeContents(element);
  return [...range.getClientRects()].map(({ top, right }) => ({ top, right }));
})"""


@pytest.fixture(scope="module", autouse=True)
def traffic(proxy):
    for count in range(1, 31):
        proxy.chat(turns(count), "small", user="asha")
    for n in range(10):
        proxy.chat([user(f"Question {n}")], "small")
    proxy.chat([user("Hi")], MARKUP, {"x-trim-conversation": MARKUP}, user=MARKUP)
    return proxy.http.get("/trim/api/overview", headers=proxy.admin).json()["total"]


def test_the_files_need_no_key_and_are_revalidated(proxy):
    page = proxy.http.get("/trim", follow_redirects=True)
    assert page.url.path == "/trim/" and "default-src 'none'" in page.headers["content-security-policy"]
    assert proxy.http.get("/trim/", headers={"if-none-match": page.headers["etag"]}).status_code == 304


def test_the_link_signs_in_and_the_figures_are_the_ledgers(visit, traffic):
    page = visit()
    expect(page.locator("#figures")).to_contain_text(f"+${traffic['saved_usd']:.2f}")
    expect(page.locator("#figures")).to_contain_text(f"{traffic['trimmed']} trimmed · {traffic['cuts']} cuts")
    expect(page.locator("#notes")).to_contain_text("No price is known for 1 call")
    expect(page.get_by_label("1 hour")).to_be_checked()
    costliest = page.locator("#conversations tbody tr").first
    expect(costliest).to_contain_text("Runaway")
    expect(page.get_by_text("at least 20 times the median")).to_be_visible()
    expect(costliest.locator("circle")).to_have_count(traffic["cuts"])
    assert ADMIN_KEY not in page.url
    for period in ("24 hours", "7 days", "30 days", "All"):
        with page.expect_response("**/overview?*"):
            page.get_by_label(period, exact=True).check()
        expect(page.locator("#tokens-chart rect.after").first).to_be_visible()


def test_the_form_signs_in_and_out(visit):
    page = visit("")
    page.get_by_label("Admin key").fill("wröng ✗")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this proxy's admin key")
    page.keyboard.type(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#users")).to_contain_text("asha")
    page.get_by_label("Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_focused()
    assert "asha" not in page.content()


def test_the_keyboard_reads_a_chart_and_opens_a_conversation(visit):
    page = visit()
    expect(page.get_by_label("1 hour")).to_be_checked()
    opener = page.locator("a.row").first
    expect(opener).to_be_visible()
    page.get_by_label("1 hour").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#tokens-chart .tip")).to_contain_text("Requests")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#calls tbody tr")).to_have_count(30)
    page.locator("#conversation-chart").press("Home")
    expect(page.locator("#conversation-chart .tip")).to_contain_text("Before27After27")
    page.go_back()
    expect(opener).to_be_focused()


def test_names_stay_text_and_fit_a_phone(visit):
    page = visit(viewport=PHONE)
    page.locator("#more-conversations").click()
    expect(page.locator("#conversations tbody tr")).to_have_count(12)
    for table in ("conversations", "models", "users"):
        expect(page.locator(f"#{table}")).to_contain_text(MARKUP)
    assert_fits_in_any_font(page)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#calls")).to_contain_text("unknown")
    assert_fits_in_any_font(page)
    assert page.locator("main img").count() == 0


def test_a_phone_breaks_no_amount_and_shows_each_name_to_its_end(visit, serve_ledger):
    names = [f"nightly-batch-of-the-research-department-in-europe-{n}" for n in (1, 2)]
    large = {"before": 10**9, "after": 5 * 10**8, "dropped": 2, "estimated": True, "usage": Usage(5 * 10**8)}
    page = visit(at=serve_ledger([record(user=name, session=name, **large) for name in names]), viewport=PHONE)
    expect(page.locator("#users bdi")).to_have_text(names)
    assert_fits_in_any_font(page)
    amounts, shown_names = page.locator("dd:not(.note), td.number.strong"), page.locator("bdi")
    for font in each_font(page):
        assert {len({line["top"] for line in lines}) for lines in amounts.evaluate_all(LINES)} <= {0, 1}, font
        assert max(line["right"] for lines in shown_names.evaluate_all(LINES) for line in lines) < 320, font


def test_names_in_any_script_are_shown_as_written(visit, serve):
    fresh = serve({"defaults": {"upstream": "stub"}})
    names = {"गर्\u200dयो", "علی\u200cرضا", "山田\u3000花子"}
    for name in names:
        fresh.chat([user("Hi")], user=name)
    shown = visit(at=fresh).locator("#users bdi")
    expect(shown).to_have_count(3)
    assert set(shown.all_text_contents()) == names


def test_a_ledger_that_is_off_promises_no_requests(visit, serve):
    page = visit(at=serve({"defaults": {"upstream": "stub"}, "ledger_days": 0}))
    expect(page.get_by_text("The ledger is off")).to_be_visible()
    expect(page.locator("#empty")).to_be_hidden()


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(13, 17, 19)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(246, 247, 246)")


def test_an_empty_ledger_and_a_stopped_proxy_say_so(visit, serve):
    fresh = serve({"defaults": {"upstream": "stub"}})
    page = visit(at=fresh)
    expect(page.locator("#empty")).to_contain_text(fresh.url)
    expect(page.locator("#empty")).to_be_visible()
    fresh.stop()
    page.get_by_label("7 days").check()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
