import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import context_time_machine as tm

PATIENCE_MS = 30_000
TRANSCRIPT = "claude_code/fe5e1c67-53e7-4862-81ae-d0e013e3270b.jsonl"

expect.set_options(timeout=PATIENCE_MS)


# Not for the whole session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("TIMEMACHINE_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None:
        pytest.skip("needs Chromium: install it, or set TIMEMACHINE_TEST_BROWSER (see docs/development.md)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A laptop's window. No page may raise, break its own policy, or ask for anything off this machine."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []
    page.requests = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: page.requests.append(request.url))
    yield page
    context.close()
    assert faults == []
    assert [url for url in page.requests if not url.startswith(("http://localhost:", "file:", "data:"))] == []


@pytest.fixture
def visit(page, serve):
    """Opens a view, as the browser that `serve` starts would."""
    server = serve()

    def go(view=""):
        page.goto(f"{server.url if page.url.startswith(server.url) else server.address}#/{view}")

    go.server = server
    return go


@pytest.fixture
def transcript(public_data):
    """A real Claude Code session of 170 steps, with sub-agents and failed tools."""
    return tm.load(tm.SessionLoader().store(public_data / TRANSCRIPT)[0].id)
