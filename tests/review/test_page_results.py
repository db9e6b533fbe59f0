"""What the review page says of the cost and the verdicts, and the report that it writes."""

import re
import threading
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect
from support.review_page import COMMAND, app_for, click, press, saved, session
from support.reviews import answered, finish, scored_images, serving
from typer.testing import CliRunner

from cbm_audit import Review
from cbm_audit.cli import app as commands
from cbm_audit.review.results import Results
from cbm_audit.storage.review_file import AnswerFile


def verdicts():
    return pd.read_csv("review/concepts.csv")["verdict"].tolist()


def test_it_ends_at_the_report_which_follows_a_correction(tab, truth, monkeypatch):
    finish(session(), truth)
    may_write, save = threading.Event(), Results.save
    monkeypatch.setattr(Results, "save", lambda results: may_write.wait(60) and save(results))
    with serving(app_for("unnamed")) as address:
        other, page = press(tab(address), "Enter"), press(tab(address), "Enter")
        expect(page.locator("#writing")).to_be_visible()
        may_write.set()
        expect(page.locator("#report")).to_be_focused()
        assert page.locator("#summary .verdict").all_text_contents() == verdicts() == ["faithful", "unfaithful"]
        assert page.locator("#summary p").all_text_contents() == pd.read_csv("review/concepts.csv")["reason"].tolist()
        before = saved("unnamed"), saved("unnamed", 1)
        press(page, "p", "r", "u")
        assert (saved("unnamed"), saved("unnamed", 1)) == before
        report = page.locator("#report").evaluate("link => fetch(link.href).then(reply => reply.text())")
        assert report == Path("review/report.html").read_text()

        click(page, "#summary button")
        expect(page.locator("#outcome")).to_contain_text("follows the true label")
        page.locator("#view").select_option("present")
        page.evaluate("queue")
        first, draws = int(page.locator(".tile").first.get_attribute("data-draw")), session()._file.draws()[0]
        AnswerFile(Path("review")).save_answers({(d.number, "unnamed"): "absent" for d in draws if d.number != first})
        with page.expect_response(re.compile(r"/report\?"), timeout=60_000):
            press(page, "a")
        expect(page.locator("nav .verdict").first).not_to_have_text("faithful")
        assert verdicts()[0] != "faithful"
        other.bring_to_front()
        expect(other.locator("#summary .verdict").first).not_to_have_text("faithful")


def test_the_estimate_follows_the_answers_and_the_list_claims_no_order_without_a_head(tab, truth):
    with serving(app_for()) as address:
        page = tab(address)
        expect(page.locator("#cost")).to_contain_text("about 180 more judgements")
        expect(page.locator("summary")).to_have_text("Concepts")
        review = session()
        review.answer(answered(review.questions(), truth))
        page.reload()
        expect(page.locator("#cost")).to_contain_text("from the answers so far")
        expect(page.locator("#cost")).not_to_contain_text("about 180")


def test_a_report_written_at_ctrl_c_says_how_far_each_concept_got(tab, here, interrupted):
    scores, truth = scored_images(here / "images", ["open", "unclear", "dropped", "later"], [2, 2, 2, 2], rows=120)
    scores.to_csv("scores.csv")
    review = Review("review", scores="scores.csv", top=3)
    review.answer(answered(review.questions(), truth.assign(unclear=None)))
    review._file.set_visible(2, False)

    assert "give --truth the folder review" in CliRunner().invoke(commands, COMMAND, catch_exceptions=False).output
    assert pd.read_csv("review/concepts.csv")["review_state"].tolist() == ["open", "open", "dropped", "not asked"]
    text = tab("about:blank")
    text.set_content(Path("review/report.html").read_text())
    for words in (
        "Its review isn't finished, so this verdict may change",
        'All 24 answers of its review were "can\'t tell"',
        "2 still open, 1 dropped as not visible, 1 not asked about",
    ):
        expect(text.locator("body")).to_contain_text(words)
