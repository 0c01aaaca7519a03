import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import ADMIN_KEY, PATIENCE, Proxy
from tests.needs import lacking
from trimproxy.ledger.booking import book
from trimproxy.ledger.priced_call import priced
from trimproxy.store.database import Store

POLICY = {
    "defaults": {"upstream": "stub"},
    "models": {"small": {"tokenizer": "chars4", "budget": 400, "step": 0.5, "price": {"input": 10, "output": 40}}},
}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("dashboard"), POLICY) as started:
        yield started


@pytest.fixture(scope="module")  # no wider: while Playwright runs, other tests cannot start an event loop
def browser():
    if (program := shutil.which("chromium")) is None:
        lacking("Chromium is not installed (apt-get install chromium)")
    expect.set_options(timeout=1000 * PATIENCE / 4)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as started:
        yield started


@pytest.fixture
def serve_ledger(serve, tmp_path):
    """Starts a proxy whose ledger already holds these records."""

    def start(records, **settings):
        store = Store(str(tmp_path / "filled.sqlite"))
        store.run_sync(lambda connection: book(connection, list(map(priced, records))), write=True)
        store.close()
        return serve({**POLICY, "store": store.name, **settings})

    return start


@pytest.fixture
def visit(browser, proxy):
    """Opens the dashboard. The test fails on a script's error, a breach of the CSP or a request to anywhere else."""
    faults = []

    def open_(fragment=f"#key={ADMIN_KEY}", at=proxy, **options):
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.clock.install()  # it runs as usual, until a test winds it on
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said)
        )
        page.on("request", lambda request: request.url.startswith(f"{at.origin}/trim") or faults.append(request))
        page.goto(f"{at.origin}/trim/{fragment}")
        return page

    with ExitStack() as stack:
        yield open_
    assert faults == []
