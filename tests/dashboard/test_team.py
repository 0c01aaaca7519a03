"""Advice on budgets, spending against caps, and captured calls."""

import re

from playwright.sync_api import expect

from tests.dashboard.conftest import POLICY
from tests.dashboard.layout import PHONE, assert_fits_in_any_font
from tests.harness import turns, user
from tests.ledger.records import growing, record, route

MARKUP = "<img src=x onerror=alert(1)>" + "long" * 30
PRICED = {"upstream": "stub", "budget": 20_000, "price": {"input": 10, "output": 40, "cache_read": 1}}


def test_each_model_has_its_advice(visit, serve_ledger):
    records = growing(100) + growing(40, topic="b", route=route(MARKUP, price=None))
    proxy = serve_ledger(records, models={"m": PRICED})
    advice = proxy.http.get("/trim/api/advice", params={"model": "m"}, headers=proxy.admin).json()
    page = visit(at=proxy, viewport=PHONE)
    rows = page.locator("#advice tbody tr")
    expect(rows).to_contain_text(["No trimming", *[f"{bill['budget']:,}" for bill in advice["budgets"]]])
    expect(rows.first).to_contain_text(f"${advice['untrimmed']['cost_usd']:.2f}")
    expect(rows.filter(has_text="Suggested")).to_contain_text(re.compile(rf"^{advice['best']:,}.*% less"))
    expect(rows.filter(has_text="Now")).to_contain_text("20,000")
    expect(page.locator("#advice-verdict")).to_have_text(advice["verdict"].replace("`", ""))

    page.locator("#advice-model").select_option(MARKUP)
    expect(page.locator("#advice-verdict")).to_contain_text("No price is known")
    expect(rows.first).to_contain_text("unknown")
    assert_fits_in_any_font(page)
    expect(page.locator("#spending")).to_be_hidden()


def test_advice_is_asked_for_again_only_when_it_may_have_changed(visit, serve):
    proxy = serve(POLICY)
    proxy.chat([user("Hi")], "small")
    page = visit(at=proxy)
    expect(page.get_by_label("1 hour")).to_be_checked()
    expect(page.locator("#advice-about")).to_contain_text("from 1 request in")
    asked = []
    page.on("request", lambda request: "/advice?" in request.url and asked.append(request))
    updated = page.locator("#overview .updated")
    before = updated.text_content()
    page.clock.fast_forward(11_000)
    expect(updated).not_to_have_text(before)
    proxy.chat([user("Hello")], "small")
    page.clock.fast_forward(11_000)
    expect(page.locator("#advice-about")).to_contain_text("from 2 requests in")
    assert len(asked) == 1


def test_advice_follows_a_policy_edit_and_a_shadow_budget_is_not_in_force(visit, serve):
    proxy = serve({"models": {"m": PRICED | {"budget": 3000}}})
    for count in range(50, 150, 10):
        proxy.chat(turns(count))
    page = visit(at=proxy)
    rows = page.locator("#advice tbody tr")
    expect(rows.filter(has_text="Now")).to_contain_text("3,000")
    for change, now in (({"budget": 2500}, "2,500"), ({"budget": 2500, "shadow": True}, "No trimming")):
        proxy.edit({"models": {"m": PRICED | change}})
        page.clock.fast_forward(11_000)
        expect(rows.filter(has_text="Now")).to_contain_text(now)
    expect(rows.filter(has_text="In shadow mode")).to_contain_text("2,500")


def test_every_model_can_be_chosen_for_advice_and_keys_are_shown_as_code(visit, serve_ledger):
    records = [record(f"hi{n}", route=route(f"model-{n}")) for n in range(11)] + [record(route=route("new", None))]
    page = visit(at=serve_ledger(records))
    expect(page.locator("#advice-model option")).to_have_count(12)
    page.locator("#advice-model").select_option("new")
    expect(page.locator("#advice-verdict code").first).to_have_text("price")
    expect(page.locator("#budgets")).not_to_contain_text("`")


def test_the_page_opens_with_who_is_at_a_cap_and_lists_them_first(visit, serve):
    clients = {name: {"key_env": name} for name in "abcdefghi"}
    clients |= {name: {"key_env": name, "cap": {"tokens": 10}} for name in ("nightly", "evals")}
    clients["nearly"] = {"key_env": "nearly", "cap": {"tokens": 50}}
    caps = {"client": {"usd": 50}, "user": {"usd": 2}}
    proxy = serve({**POLICY, "clients": clients, "caps": caps}, env={name: f"key-{name}" for name in clients})

    def ask(client, messages):
        return proxy.chat(messages, "small", {"authorization": f"Bearer key-{client}"}, user=f"of {client}").status_code

    for client in "abcdefghi":
        ask(client, turns(9))
    page = visit(at=proxy, viewport=PHONE)
    expect(page.locator("#spending")).to_be_visible()
    expect(page.locator("#at-cap")).to_be_hidden()
    statuses = [ask(client, [user("Hi")]) for client in ("nearly", "nightly", "nightly", "nightly", "evals", "evals")]
    assert statuses == [200, 200, 429, 429, 200, 429]
    page.clock.fast_forward(11_000)
    notice = page.locator("#at-cap")
    expect(notice).to_contain_text("2 clients are at a cap: nightly, evals. Caps have refused 3 requests today")
    expect(notice).to_be_in_viewport()
    page.get_by_role("button", name="See the caps").click()
    rows = page.locator("#spending-clients tbody tr")
    expect(rows.first).to_be_in_viewport()
    expect(rows).to_contain_text(["nightlyCap reached2 refused", "evalsCap reached1 refused", "nearly"])
    expect(page.locator("#spending-users tbody tr").first).to_contain_text("Blocked by client's cap")
    expect(page.get_by_text("Blocked by client's cap")).to_have_count(2)
    assert_fits_in_any_font(page)


def test_a_client_has_one_name_everywhere_and_a_call_names_its_model(visit, serve_ledger):
    chat = {"tenant": "client-bot", "user": "asha", "session": "garden"}
    records = [record("hi", **chat), record("hi a", route=route("large"), status=400, **chat)]
    page = visit(at=serve_ledger(records))
    expect(page.locator("#users")).to_contain_text("asha · bot")
    expect(page.locator("#conversations")).to_contain_text("asha · bot · m")
    page.get_by_role("link", name="garden").click()
    expect(page.locator("#conversation-about")).to_contain_text("asha · bot · m")
    refused, served = (page.locator("#calls tbody tr").nth(at).locator("td") for at in range(2))
    expect(refused).to_contain_text(["Error 400", "large", "Not billed"])
    expect(served.nth(1)).to_have_text("m")


def test_advice_needs_the_admin_key_and_a_model_with_requests(proxy):
    assert proxy.http.get("/trim/api/advice?model=m").status_code == 401
    for query, status in (("", 400), ("model=m&budget=1", 400), ("model=never", 404), ("model=%00", 404)):
        assert proxy.http.get(f"/trim/api/advice?{query}", headers=proxy.admin).status_code == status


def test_spending_stands_against_each_cap_even_with_the_ledger_off(visit, serve):
    clients = {"bot": {"key_env": "BOT_KEY", "cap": {"usd": 20}}, "idle": {"key_env": "IDLE_KEY"}}
    caps = {"user": {"tokens": 500}, "client": {"usd": 50}}
    keys = {"BOT_KEY": "bot-key-0123456789", "IDLE_KEY": "idle-key-0123456789"}
    proxy = serve({**POLICY, "clients": clients, "caps": caps, "ledger_days": 0}, env=keys)
    bot = {"authorization": f"Bearer {keys['BOT_KEY']}"}
    statuses = [proxy.chat(turns(10), "small", bot, user="asha").status_code for _ in range(5)]
    for name in (MARKUP, *"abcdefgh"):
        proxy.chat([user("Hi " * len(name))], "small", bot, user=name)
    assert statuses[-1] == 429

    page = visit(at=proxy, viewport=PHONE)
    spent = page.locator("#spending-clients tbody td")
    expect(spent).to_have_text(
        [re.compile(r"^bot\d refused$"), re.compile(r"^\$0\.0\d*[1-9]"), "$20.00", "idle", "$0.00", "$50.00"]
    )
    users = page.locator("#spending-users tbody tr")
    expect(users.first).to_contain_text(re.compile(r"asha · botCap reached\d refused\d+ tokens500 tokens"))
    expect(users.filter(has_text="Cap reached")).to_have_count(1)
    expect(users.nth(1)).to_contain_text(MARKUP)
    page.locator("#more-spending-users").click()
    expect(users).to_have_count(10)
    assert_fits_in_any_font(page)


def test_only_a_captured_call_opens_in_the_playground(visit, serve, tmp_path):
    proxy = serve({**POLICY, "capture": str(tmp_path / "captured")})
    expired, kept = (proxy.chat(turns(count), "small").headers["x-trim-id"] for count in (1, 2))
    proxy.http.get(f"/trim/api/captures/{kept}", headers=proxy.admin).raise_for_status()
    next((tmp_path / "captured").glob(f"{expired}*")).unlink()
    page = visit(at=proxy)
    page.locator("a.row").click()
    expect(page.locator("#calls tbody tr")).to_have_count(2)
    page.locator("#calls a").click()
    expect(page.locator("#captured")).to_contain_text("A real call")
    assert page.url.endswith(f"#playground/{kept}")
