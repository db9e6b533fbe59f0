"""Driving the review page. The fixtures `truth` and `address` write the files that these read."""

import time
from pathlib import Path

from flask import request
from playwright.sync_api import expect

from cbm_audit import Review
from cbm_audit.review.page import create_app
from cbm_audit.review.results import Results
from cbm_audit.storage.review_file import AnswerFile

NAMES = ["<b>x</b>", "a loud cry"]
COMMAND = ["review", "--images", "images", "--scores", "scores.csv", "--out", "review"]
expect.set_options(timeout=60_000)


def session():
    return Review("review", scores="scores.csv", images="images")


def app_for(rater="Ann"):
    review = session()
    return create_app(review._asking, review._files_of_frame(Path("images")), Results(review, Path("review")), rater)


def slowed(app, seconds):
    app.before_request(lambda: time.sleep(seconds()) if request.path == "/answers" else None)
    return app


def press(page, *keys):
    """Each once the page has dealt with the one before."""
    for key in keys:
        page.keyboard.press(key)
        page.evaluate("queue")
    return page


def click(page, selector):
    page.locator(selector).first.click()
    page.evaluate("queue")


def saved(rater="Ann", concept=0):
    return [draw.answers.get(rater) for draw in AnswerFile(Path("review")).draws()[concept]]


def shown(page):
    return page.evaluate("[...document.querySelectorAll('.tile')].map(tile => tile.dataset.answer ?? null)")
