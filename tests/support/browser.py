"""A page in a real browser."""

import shutil
from contextlib import contextmanager, nullcontext

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def launched():
    """For the tests of one module to share. While it is open, nothing else in this thread can start an event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@contextmanager
def opened(path, browser=None, width=1280):
    """Fails if the page logs an error, opens a dialog, requests anything or has a broken image."""
    with (
        nullcontext(browser) if browser else launched() as running,
        running.new_page(viewport={"width": width, "height": 800}) as page,
    ):
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: (
                request.url.startswith("data:") or request.url == path.as_uri() or problems.append(request.url)
            ),
        )
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth)")
        assert problems == []
