import json
import re
from itertools import product

import pytest
import yaml
from playwright.sync_api import expect

from tests.dashboard.conftest import POLICY
from tests.dashboard.layout import PHONE, assert_fits_in_any_font
from tests.harness import ADMIN_KEY, turns, user
from trimproxy.dialects import DIALECTS

HI = [user("Hi")]
STRICT = {
    "models": {
        "strict": {"upstream": "stub", "budget": 5, "over_budget": "reject"},
        "watched": {"upstream": "stub", "budget": 100, "shadow": True, "summary": True},
    }
}


def open_playground(visit, **options):
    page = visit(**options)
    page.get_by_role("link", name="Playground", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("tokens")
    return page


@pytest.fixture
def page(visit):
    return open_playground(visit)


def settled(page):
    expect(page.locator("#outcome")).not_to_have_attribute("aria-busy", "true")


def paste(page, request):
    page.get_by_role("textbox", name="Request").fill(request if isinstance(request, str) else json.dumps(request))
    settled(page)


def choose(page, **settings):
    for name, value in settings.items():
        page.locator(f"[name={name}]").select_option(value)
    settled(page)


def pick(page, sample):
    page.get_by_label(sample, exact=True).check()
    settled(page)


def assert_rows_add_up(page):
    totals = re.match(r"([\d,]+) → ([\d,]+)", page.locator("#verdict").inner_text()).groups()
    for column, total in zip(("received", "sent"), totals, strict=True):
        cells = page.locator(f"#messages > details > summary .{column}, #messages > .cells.kept .{column}")
        amounts = [int(text.replace(",", "").replace("–", "0")) for text in cells.all_inner_texts()]
        assert f"{sum(amounts):,}" == total == page.locator(f"#messages .total .{column}").inner_text()


def test_each_sample_shows_the_default_cut_and_nothing_is_recorded(page, proxy):
    for sample, api in (("Coding agent", "messages"), ("Support", "responses"), ("Chat", "chat")):
        pick(page, sample)
        expect(page.locator("#reading")).to_contain_text(f"API {api}")
        expect(page.locator("#messages .added").first).to_contain_text("extract")
        assert_rows_add_up(page)
    assert proxy.http.get("/trim/api/conversations", headers=proxy.admin).json()["data"] == []


def test_the_slider_moves_the_cut(page):
    page.get_by_role("slider").press("End")
    expect(page.locator("#verdict")).to_contain_text("It fits")
    page.keyboard.press("Home")
    expect(page.locator("#verdict")).to_contain_text("over the budget")
    expect(page.locator("#budget")).to_have_value("1")


@pytest.mark.parametrize(
    ("setting", "value"), [("recall", "true"), ("keep_first", "null"), ("summary", "extract"), ("summary", "true")]
)
def test_plain_dropping_forgets_a_fact_and_a_setting_brings_it_back(page, setting, value):
    page.get_by_text("What would be sent").click()
    expect(page.locator("#sent pre")).to_contain_text("shellfish")
    choose(page, summary="false", keep_first="false")
    expect(page.locator("#sent pre")).not_to_contain_text("shellfish")
    choose(page, **{setting: value})
    expect(page.locator("#snippet")).to_contain_text(f"{setting}: {value}")
    assert_rows_add_up(page)
    block = page.locator("#messages details:has(> .added)").first
    block.click()
    expect(block.locator("pre")).to_contain_text("shellfish")


def test_a_shortened_row_has_both_sizes_and_both_texts(page):
    pick(page, "Coding agent")
    row = page.locator("#messages details:has(> .shortened)").last
    received, sent = (int(text.replace(",", "")) for text in row.locator(".amount").all_inner_texts())
    assert 0 < sent < received
    row.click()
    expect(row.locator("pre").first).to_contain_text("A narrower call")
    expect(row.locator("pre").last).to_contain_text("[order-120] PASSED")


def test_a_message_that_is_quoted_in_part_has_its_own_fate_ahead_of_the_cut(page):
    pick(page, "Coding agent")
    row = page.locator("#messages > details:has(> .excerpted):has(~ .aside)").first
    expect(row.locator(".fate").first).to_have_text("excerpted")
    expect(row.locator(".sent").first).to_have_text("–")
    expect(page.locator("#fates .excerpted")).to_have_text("Quoted in part in an added block")


def test_a_long_request_is_folded_and_gets_what_the_proxy_gives_it(page, proxy):
    messages = [user("<b>bold</b>"), *turns(300, words=2)]
    paste(page, {"model": "small", "messages": messages})
    headers = proxy.chat(messages, "small").headers
    expect(page.locator("#verdict")).to_contain_text(f"→ {headers['x-trim-tokens-after']} tokens")
    expect(page.locator("#verdict")).to_contain_text(f"{headers['x-trim-dropped']} messages dropped")
    expect(page.get_by_text("The cut", exact=True)).to_be_in_viewport()
    assert page.locator("#messages .cells").count() < 20
    assert_rows_add_up(page)
    page.locator("#messages .fold.dropped").click()
    page.locator("#messages .inside .fold").first.click()
    expect(page.locator("#messages")).to_contain_text("<b>bold</b>")
    page.set_viewport_size(PHONE)
    assert_fits_in_any_font(page)


def test_the_api_and_the_model_are_named_and_can_be_chosen(page):
    expect(page.locator("#api option")).to_have_text(["Recognise it", *DIALECTS])
    paste(page, {"model": "claude-sonnet-5-5", "max_tokens": 100, "messages": HI})
    expect(page.locator("#reading")).to_contain_text(re.compile("API messages.*Model claude-sonnet-5-5"))
    page.locator("#api").select_option("ollama")
    page.locator("#model").fill("small")
    expect(page.locator("#reading")).to_contain_text(re.compile("API ollama.*Model small.*Budget in force 400"))


def test_what_the_proxy_refuses_gets_no_all_clear_and_shadow_mode_is_named(visit, serve):
    proxy = serve(STRICT)
    page = open_playground(visit, at=proxy)
    for model in ({"model": "unknown"}, {}, {"model": "strict"}):
        request = model | {"messages": turns(3)}
        paste(page, request)
        reply = proxy.http.post("/v1/chat/completions", json=request)
        said = reply.json()["error"]["message"].replace("`", "")
        expect(page.locator("#refusal")).to_contain_text(f"{reply.status_code}. {said}")
        expect(page.locator("#verdict")).not_to_contain_text("It fits")
        expect(page.locator("#sent")).to_be_hidden()
    paste(page, {"model": "watched", "messages": turns(30)})
    expect(page.locator("#refusal")).to_be_hidden()
    expect(page.locator("#verdict")).to_contain_text("Shadow mode")
    expect(page.locator("#playground-notes")).to_contain_text("shadow mode calls no model")


def test_the_notes_give_the_budget_in_force_and_why_nothing_was_added(page):
    notes = page.locator("#playground-notes")
    page.locator("#budget").fill("500")
    expect(notes).to_contain_text("With a budget under 2,048")
    page.locator("#budget").fill("9000k")
    choose(page, summary="true", recall="true")
    expect(notes).to_contain_text("not 9,000,000: the model's window")
    expect(notes).to_contain_text("No summary was added: nothing was dropped")
    pick(page, "Coding agent")
    expect(notes).to_contain_text("Recall added nothing: the user wrote only the task")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\n  'model': 'small'}", "line 2, column 3. This looks like Python"),
        ("curl http://localhost/v1 -d '{}'", "line 1, column 1. This looks like a curl command"),
        ("""'{"model": "small"}' """, "Take away the shell's single quotes"),
        ("""-d '{"model": "small"}' """, "Take away the shell's single quotes"),
        ('{"model": "small"}', "has no messages"),
        ('{"model": "small", "messages": []}', "has no messages"),
    ],
)
def test_what_is_no_request_is_named(page, text, cause):
    paste(page, text)
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator("#verdict")).to_be_hidden()


def test_a_bad_budget_is_explained(page):
    page.locator("#budget").fill("lots")
    expect(page.get_by_role("alert")).to_contain_text("a number of tokens")
    page.locator("#budget").fill("8k")
    expect(page.locator("#verdict")).to_contain_text("It fits")


def test_a_sample_can_be_undone(page):
    paste(page, HI)
    page.locator("#budget").fill("77")
    pick(page, "Support")
    pick(page, "Chat")
    page.get_by_role("button", name="Bring back your request").click()
    expect(page.locator("#request")).to_have_value(json.dumps(HI))
    expect(page.locator("#reading")).to_contain_text("Budget in force 77")
    expect(page.locator("#undo")).to_be_hidden()


def test_typing_in_a_sample_keeps_its_budget_and_pasting_over_it_does_not(page):
    budget = page.locator("#budget").input_value()
    page.locator("#request").press("Space")
    settled(page)
    expect(page.locator("#budget")).to_have_value(budget)
    paste(page, HI)
    expect(page.locator("#budget")).to_have_value("")


def test_an_old_result_is_dimmed_until_the_new_one_comes(page):
    held = []
    page.route("**/api/explain", lambda route: held.append(route))
    with page.expect_request("**/api/explain"):
        page.locator("#budget").fill("8k")
    expect(page.locator("#outcome")).to_have_css("opacity", "0.3")
    held[0].continue_()
    expect(page.locator("#verdict")).to_contain_text("It fits")
    expect(page.locator("#outcome")).to_have_css("opacity", "1")


def test_a_captured_call_opens_as_it_was_really_sent(visit, serve, tmp_path):
    proxy = serve(POLICY | {"capture": str(tmp_path / "captured")})
    request = {"model": "small", "messages": turns(40)}
    headers = proxy.http.post("/v1/chat/completions", json=request, headers={"x-trim-budget": "150"}).headers
    page = visit("#playground/" + headers["x-trim-id"], at=proxy)
    page.get_by_label("Admin key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#captured")).to_contain_text("A real call")
    expect(page.locator("#verdict")).to_contain_text(f"→ {headers['x-trim-tokens-after']} tokens")
    expect(page.locator("#reading")).to_contain_text("Budget in force 150")
    assert json.loads(page.locator("#request").input_value()) == request
    page.get_by_text("What was sent").click()
    expect(page.locator("#sent pre")).to_contain_text("messages")
    assert json.loads(page.locator("#sent pre").inner_text())["messages"] == turns(40)[int(headers["x-trim-dropped"]) :]

    choose(page, step="0")
    expect(page.locator("#captured")).to_contain_text("a trial")
    expect(page.locator("#reading")).to_contain_text("Budget in force 150")
    page.locator("#budget").fill("300")
    settled(page)
    real, trial = page.locator("#compared dd").all()
    expect(real).to_contain_text(
        f"→ {headers['x-trim-tokens-after']} tokens, {headers['x-trim-dropped']} dropped, budget 150"
    )
    expect(trial).to_contain_text("budget 300")
    page.set_viewport_size({"width": 1200, "height": 400})
    page.locator("#sent").scroll_into_view_if_needed()
    expect(page.locator("#verdict")).not_to_be_in_viewport()
    expect(page.locator("#captured")).to_be_in_viewport(ratio=1)
    page.set_viewport_size(PHONE)
    assert_fits_in_any_font(page)

    page.goto(f"{proxy.origin}/trim/#playground/nothing")
    expect(page.get_by_role("alert")).to_contain_text("is not a request's id")
    expect(page.locator("#verdict")).to_be_hidden()


def test_the_budget_and_settings_outlast_a_capture_the_real_call_and_back(visit, serve, tmp_path):
    proxy = serve(POLICY | {"capture": str(tmp_path / "captured")})
    id = proxy.chat(turns(40), "small").headers["x-trim-id"]
    page = open_playground(visit, at=proxy)
    paste(page, HI)
    page.locator("#budget").fill("300")
    choose(page, step="0.25")

    def assert_shows(budget, request):
        expect(page.locator("#reading")).to_contain_text(f"Budget in force {budget}")
        expect(page.locator("#request")).to_have_value(re.compile(request))
        expect(page.locator("#budget")).to_have_value("300")
        expect(page.locator("[name=step]")).to_have_value("0.25")

    page.goto(f"{proxy.origin}/trim/#playground/{id}")
    assert_shows(400, "Question 39")
    expect(page.locator("#captured")).to_contain_text("Your changes are not applied")
    for button, budget in (("Show the trial", 300), ("Show the real call", 400), ("Show the trial", 300)):
        page.get_by_role("button", name=button).click()
        assert_shows(budget, "Question 39")
    page.get_by_role("link", name="Overview").click()
    page.go_back()
    assert_shows(300, "Question 39")
    page.go_back()
    assert_shows(300, "Hi")
    expect(page.locator("#captured")).to_be_hidden()


def test_a_reload_keeps_what_was_pasted_and_signing_out_does_not(page):
    paste(page, {"model": "small", "messages": [user("Of my own")]})
    page.locator("#api").select_option("ollama")
    page.locator("#budget").fill("77")
    choose(page, step="0.25")
    page.reload()
    expect(page.locator("#reading")).to_contain_text(re.compile("API ollama.*Budget in force 77"))
    expect(page.locator("[name=step]")).to_have_value("0.25")
    pick(page, "Support")
    page.reload()
    expect(page.get_by_label("Support", exact=True)).to_be_checked()
    page.get_by_role("button", name="Bring back your request").click()
    expect(page.locator("#messages")).to_contain_text("Of my own")
    page.get_by_label("Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_an_api_that_was_picked_by_hand_goes_with_its_request(page):
    page.locator("#api").select_option("ollama")
    paste(page, {"model": "small", "input": "Hi"})
    expect(page.locator("#reading")).to_contain_text("API responses")
    paste(page, "")
    page.locator("#api").select_option("ollama")
    paste(page, HI)
    expect(page.locator("#reading")).to_contain_text("API ollama")


@pytest.mark.parametrize("model", ["small", "other"])
def test_the_snippet_is_a_policy_that_does_the_same(page, model):
    paste(page, {"model": model, "messages": HI})
    page.locator("#budget").fill("3k")
    choose(page, summary="false")
    keys = {"budget": "3k", "summary": False}
    expected = {"models": {"small": keys}} if model == "small" else {"defaults": keys}
    assert yaml.safe_load(page.locator("#snippet code").inner_text()) == expected


def test_no_note_denies_an_extract_that_has_a_row(page):
    has_row = set()
    for sample, budget, keep_first in product(("Chat", "Coding agent"), ("900", "1500"), ("true", "false")):
        pick(page, sample)
        page.locator("#budget").fill(budget)
        choose(page, keep_first=keep_first)
        rows = page.locator("#messages .added .role").all_inner_texts()
        has_row.add("extract" in rows)
        assert not ("extract" in rows and "no extract" in page.locator("#playground-notes").inner_text().lower())
    assert has_row == {True, False}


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
