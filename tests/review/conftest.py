import os

import pytest
from support.browser import BROWSER
from support.review_page import NAMES, app_for
from support.reviews import scored_images, serving


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox := os.environ.get("FIREFOX"):  # the path of its program, to run these tests in it instead
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox).new_context()
        else:
            yield playwright.chromium.launch(executable_path=BROWSER).new_context()


@pytest.fixture
def tab(browser):
    """Opens an address. The test fails if a script does, or if anything is requested from elsewhere."""
    problems = []

    def opened(address, width=1366, height=768):
        page = browser.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(sent))
        page.goto(address)
        return page

    yield opened
    for page in browser.pages:
        page.close()
    assert problems == []


@pytest.fixture
def interrupted(monkeypatch):
    """As if Ctrl+C were pressed as soon as a page is served."""

    def interrupt(server):
        server.server_close()
        raise KeyboardInterrupt

    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", interrupt)


@pytest.fixture
def truth(here):
    scores, truth = scored_images(here / "images", NAMES, [8, 0], rows=120)
    scores.to_csv("scores.csv")
    return truth


@pytest.fixture
def address(truth):
    with serving(app_for()) as address:
        yield address
