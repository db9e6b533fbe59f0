"""A page in a real browser."""

import shutil
from contextlib import contextmanager

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def opened(path):
    """Fails if the page logs an error, opens a dialog, requests anything or has a broken image."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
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
