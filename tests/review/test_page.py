"""The review page, served on loopback, and driven in a real browser."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect
from support.reviews import answered, finish, scored_images, serving
from typer.testing import CliRunner

from cbm_audit import Review
from cbm_audit.cli import app as commands
from cbm_audit.review.page import create_app
from cbm_audit.review.results import Results
from cbm_audit.storage.review_file import AnswerFile

NAMES = ["<b>x</b>", "a loud cry"]
COMMAND = ["review", "--images", "images", "--scores", "scores.csv", "--out", "review"]
expect.set_options(timeout=60_000)


@pytest.fixture
def truth(here):
    scores, truth = scored_images(here / "images", NAMES, [8, 0], rows=120)
    scores.to_csv("scores.csv")
    return truth


def session():
    return Review("review", scores="scores.csv", images="images")


def app_for(rater="Ann"):
    review = session()
    return create_app(review._asking, review._files_of_frame(Path("images")), Results(review, Path("review")), rater)


@pytest.fixture
def address(truth):
    with serving(app_for()) as address:
        yield address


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


def verdicts():
    return pd.read_csv("review/concepts.csv")["verdict"].tolist()


def test_only_the_token_opens_it_and_only_drawn_images_are_served(truth):
    app = app_for()
    client, token = app.test_client(), f"?token={app.config['TOKEN']}"
    assert client.get(f"/image/1{token}").status_code == 404  # nothing is drawn yet
    assert "secret" not in client.post(f"/show{token}", json={}).text
    assert client.get(f"/image/1{token}").status_code == 200
    for path in ("/", "/image/1", "/report.html", "/review-answers.csv", "/image/1?token=wrong", "/?token=%C3%A9"):
        assert client.get(path).status_code == 403
    for path in ("/image/25", "/large/25", "/image/secret1.png", "/review.sqlite"):
        assert client.get(path + token).status_code == 404
    answer = {"draw": 1, "answer": "present", "seen": None}
    assert client.post("/answers", json={"answers": [answer]}).status_code == 403
    assert client.post(f"/answers{token}", json={"answers": [answer | {"answer": "maybe"}]}).status_code == 400


def test_a_stale_tab_overwrites_nothing_and_another_rater_has_a_vote_of_their_own(tab, address):
    stale, second = press(tab(address), "Enter"), press(tab(address), "Enter")
    assert stale.locator("#name").text_content() == "<b>x</b>"
    press(second, *"ppppppa")
    press(stale, "r", "u")
    assert saved() == shown(stale) == ["present"] * 6 + ["absent"] + [None] * 17
    expect(stale.locator("#problem")).to_contain_text("another tab")

    with serving(app_for("Bob")) as other:
        page = press(tab(other), "Enter")
        assert shown(page) == [None] * 24
        expect(page.locator(".tile").first).to_contain_text("Answered by Ann")
        press(page, "r")
    assert (saved()[:7], saved("Bob")) == (["present"] * 6 + ["absent"], ["absent"] * 24)


def test_an_image_is_enlarged_without_an_answer_and_an_earlier_grid_is_corrected(tab, address):
    page = press(tab(address), "Enter")
    click(page, ".tile img")
    expect(page.locator("#lens img")).to_have_js_property("naturalWidth", 8)
    assert page.locator("#lens img").bounding_box()["height"] > 500
    assert saved() == [None] * 24
    press(page, "c", "Escape", "r", "Enter")
    expect(page.locator("#view")).to_have_value("1")

    press(page, "u")  # it must not reach the grid before
    assert saved()[:24] == ["unsure"] + ["absent"] * 23
    page.locator("#view").select_option("unsure")
    expect(page.locator(".tile")).to_have_count(1)
    page.evaluate("queue")
    click(page, ".tile button[value=present]")
    click(page, ".tile img")
    expect(page.locator("#history")).to_have_text(re.compile(r"can't tell \(.*\); present \("))
    assert shown(press(page, "Escape", "[", "[")) == ["present"] + ["absent"] * 23


def test_a_slow_next_grid_is_announced_until_it_comes(tab, address):
    page, held = press(tab(address), "r"), []
    page.route("**/*", lambda request: held.append(request), times=1)
    page.keyboard.press("Enter")
    expect(page.locator("#working")).to_contain_text("Working out the verdicts")
    expect(page.locator("#working")).to_be_visible()
    page.wait_for_timeout(500)
    held[0].continue_()
    expect(page.locator("#working")).to_be_hidden()


def test_keys_act_only_on_what_is_shown(tab, address):
    page = tab(address)
    press(page, "p", "r", "Enter", "r")
    page.keyboard.press("Enter")
    page.keyboard.press("p")
    page.evaluate("queue")
    assert saved()[:24] == ["absent"] * 24
    assert set(saved()[24:]) == {None}

    page.locator("#invisible").dblclick(delay=300)
    page.evaluate("queue")
    assert AnswerFile(Path("review")).invisible() == {0}
    expect(page.locator("#outcome")).to_contain_text("not visible")


@pytest.mark.parametrize(("width", "height"), [(390, 740), (683, 384)], ids=["a phone", "200% zoom"])
def test_on_a_small_screen_the_focused_image_is_whole_and_uncovered(tab, address, width, height):
    page = press(tab(address, width, height), "Enter")
    uncovered = """() => {
        const tile = document.activeElement, {left, right, top, bottom} = tile.getBoundingClientRect();
        const corners = [[left + 5, top + 5], [right - 5, bottom - 5]];
        return tile.matches('.tile') && corners.every(at => tile.contains(document.elementFromPoint(...at)));
    }"""
    for key in ("p", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowUp"):
        assert page.evaluate(uncovered)
        press(page, key)
    assert page.evaluate(uncovered)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_ends_at_the_report_which_follows_a_correction(tab, truth, monkeypatch):
    finish(session(), truth)
    may_write, save = threading.Event(), Results.save
    monkeypatch.setattr(Results, "save", lambda results: may_write.wait(60) and save(results))
    with serving(app_for("unnamed")) as address:
        page = press(tab(address), "Enter")
        expect(page.locator("#writing")).to_be_visible()
        may_write.set()
        expect(page.locator("#report")).to_be_focused()
        assert page.locator("#summary .verdict").all_text_contents() == verdicts() == ["faithful", "unfaithful"]
        assert page.locator("#summary p").all_text_contents() == pd.read_csv("review/concepts.csv")["reason"].tolist()
        before = saved("unnamed"), saved("unnamed", 1)
        press(page, "p", "r", "u")
        assert (saved("unnamed"), saved("unnamed", 1)) == before
        report = page.request.get(page.locator("#report").evaluate("link => link.href"))
        assert report.text() == Path("review/report.html").read_text()

        click(page, "#summary button")
        expect(page.locator("#outcome")).to_contain_text("follows the true label")
        page.locator("#view").select_option("present")
        page.evaluate("queue")
        page.locator(".tile").first.focus()
        rest = page.locator(".tile").evaluate_all("tiles => tiles.slice(1).map(tile => Number(tile.dataset.draw))")
        AnswerFile(Path("review")).save_answers({(draw, "unnamed"): "absent" for draw in rest})
        with page.expect_response(re.compile(r"/report\?"), timeout=60_000):
            press(page, "a")
        assert page.locator("nav .verdict").first.text_content() != "faithful"
        assert verdicts()[0] != "faithful"


def test_a_damaged_or_removed_image_is_skipped_and_stops_nothing(tab, truth):
    damaged, removed = (Path("images") / name for name in session().questions()["id"][:2])
    damaged.write_bytes(damaged.read_bytes()[:45])
    removed.unlink()
    with serving(app_for()) as address:
        page = press(tab(address), "Enter", "r")
        expect(page.locator(".tile").first).to_contain_text("can't be read")
        assert saved() == [None] * 2 + ["absent"] * 22
        expect(page.locator("#next")).to_be_enabled()
    for image in Path("images").iterdir():  # whichever the report shows
        image.write_bytes(b"")
    session().report().save("review")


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


def test_a_kill_loses_nothing_and_the_warning_stays_while_the_server_is_down(tab, truth):
    arguments = [sys.executable, "-m", "cbm_audit", *COMMAND, "--rater", "Ann"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            page = press(tab(address), "Enter", "p", "c", "a", "p", "u")
        finally:
            process.kill()
    press(page, "p", "Enter", "ArrowRight")
    expect(page.locator("#problem")).to_contain_text("not saved")
    assert saved() == shown(page) == ["present", "unsure", "absent"] + [None] * 21
    with serving(app_for()) as address:
        assert shown(press(tab(address), "Enter")) == saved()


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
