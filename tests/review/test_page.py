"""The real command, served on loopback, and driven in a real browser."""

import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import pandas as pd
import pytest
from support.browser import BROWSER
from support.reviews import scored_images

from cbm_audit import Review
from cbm_audit.storage.review_file import AnswerFile

NAMES = ["<b>x</b>", "a loud cry"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def truth(here):
    scores, truth = scored_images(here / "images", NAMES, [0, 6])
    scores.to_csv("scores.csv")
    return truth


@contextmanager
def served():
    arguments = "-m cbm_audit review --images images --scores scores.csv --out review"
    with subprocess.Popen([sys.executable, *arguments.split()], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))), process
        finally:
            process.kill()


def saved(here):
    return [draw.answer for draw in AnswerFile(here / "review").draws()[0]]


def status(address, content=None):
    try:
        return DIRECT.open(urllib.request.Request(address, content, {"Content-Type": "application/json"})).status
    except urllib.error.HTTPError as error:
        return error.code


def test_only_the_token_opens_it_and_only_drawn_images_are_served(truth):
    with served() as (address, _):
        root, token = address.split("?")
        assert root.startswith("http://127.0.0.1:")
        assert status(f"{root}image/1?{token}") == 404  # nothing is drawn yet
        assert status(f"{root}show?{token}", b"{}") == 200
        assert status(f"{root}image/1?{token}") == 200
        for path in ("", "image/1", "image/1?token=wrong", "?token=%C3%A9"):
            assert status(root + path) == 403
        assert status(f"{root}answers", b'{"answers": [{"draw": 1, "answer": "present"}]}') == 403
        for path in ("image/25", "image/secret1.png", "images/secret1.png", "review.sqlite", "image/../scores.csv"):
            assert status(f"{root}{path}?{token}") == 404
        assert status(f"{root}answers?{token}", b'{"answers": [{"draw": 1, "answer": "maybe"}]}') == 400


@pytest.mark.skipif(not BROWSER, reason="needs chromium")
def test_a_review_by_mouse_and_keyboard_across_tabs_and_a_kill(here, truth):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser, errors, requests = playwright.chromium.launch(executable_path=BROWSER), [], []

        def started(address):
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.on("pageerror", errors.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(address)
            expect(page.locator("#cost")).to_contain_text("judgements")
            page.keyboard.press("Enter")
            expect(page.locator(".tile")).to_have_count(24)
            return page

        with served() as (address, _):
            page = started(address)
            assert page.locator("#name").text_content() == "<b>x</b>"
            assert page.locator("main b, nav b").count() == 0
            assert "secret" not in page.content()
            page.locator(".tile img").nth(0).click()
            page.locator(".tile").nth(1).get_by_text("Can't tell").click()
            for key in ("ArrowRight", "a", "p", "p", "u"):
                page.keyboard.press(key)
            expect(page.locator("#undo")).to_be_enabled()
            expect(page.locator(".tile").nth(4)).to_be_focused()
            expect(page.locator("#count")).to_have_text("20 of 24 left")
            expect(page.locator("#next")).to_be_disabled()
            expect(started(address).locator("#count")).to_have_text("20 of 24 left")  # a second tab
        assert saved(here) == ["present", "unsure", "absent", "present", *[None] * 20]
        page.keyboard.press("p")
        expect(page.locator("#problem")).to_contain_text("not saved")
        expect(page.locator("#count")).to_have_text("20 of 24 left")

        with served() as (address, process):
            page = started(address)
            expect(page.locator("#count")).to_have_text("20 of 24 left")
            page.evaluate("Promise.all([...document.images].map(image => image.decode()))")  # fails on a broken one
            while page.locator("#name").text_content() == NAMES[0]:
                first = page.locator(".tile").first.get_attribute("data-draw")
                page.keyboard.press("r")
                page.keyboard.press("Enter")
                expect(page.locator(".tile").first).not_to_have_attribute("data-draw", first)
            expect(page.locator("nav .verdict").first).to_have_text("unfaithful")
            page.locator("#invisible").click()
            expect(page.locator("#tally")).to_have_text("1 unfaithful, 1 not measurable.")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in requests)
    assert "not visible" in pd.read_csv("review/concepts.csv")["reason"][1]
    assert Review("review").questions().empty
