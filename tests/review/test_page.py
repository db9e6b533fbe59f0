"""Judging on the review page, served on loopback and driven in a real browser."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from flask import request
from playwright.sync_api import expect
from support.review_page import COMMAND, app_for, click, press, saved, session, shown, slowed
from support.reviews import serving

from cbm_audit.storage.review_file import AnswerFile


def test_with_slow_saves_each_key_lands_on_the_image_that_was_shown(tab, truth):
    with serving(slowed(app_for(), lambda: 1)) as address:
        page = press(tab(address), "Enter")
        for key in "pauc":
            page.keyboard.press(key)
        expected = ["present", "unsure"] + [None] * 22
        assert (shown(page), saved()) == (expected, [None] * 24)
        expect(page.locator(".tile.saving")).to_have_count(2)
        page.evaluate("queue")
    assert saved() == shown(page) == expected


def test_a_stale_tab_overwrites_nothing_and_its_next_key_stays_on_its_image(tab, address):
    stale, second = press(tab(address), "Enter"), press(tab(address), "Enter")
    assert stale.locator("#name").text_content() == "<b>x</b>"
    press(second, "p", "ArrowRight", "p")
    stale.bring_to_front()
    press(stale, "a", "c")
    assert saved() == shown(stale) == ["present", "unsure", "present"] + [None] * 21
    expect(stale.locator("#problem")).to_contain_text("another tab")
    expect(stale.locator(".tile").first).to_contain_text("not saved")
    press(stale, "u", "u")
    assert saved()[:3] == ["present", None, "present"]


def test_a_correction_reaches_every_showing_and_an_undo_restores_each(tab, address):
    page = press(tab(address), "Enter", "r", "Enter")
    draws = AnswerFile(Path("review")).draws()[0]
    again = next(place for place, draw in enumerate(draws) if draw.purpose == "repeat")
    first = [draw.image for draw in draws].index(draws[again].image)
    for answer, expected in (("present", ["absent", "present"]), ("unsure", ["unsure", "unsure"])):
        click(page, f".tile[data-draw='{draws[again].number}'] button[value={answer}]")
        assert [saved()[first], saved()[again]] == expected
    press(page, "u")
    assert [saved()[first], saved()[again]] == ["absent", "present"]


def test_an_image_that_fails_to_load_blocks_nothing_and_is_never_answered(tab, truth):
    app, failing = app_for(), {"/image/1", "/image/2"}
    app.before_request(lambda: ("", 500) if request.path in failing else None)
    with serving(app) as address:
        page = press(tab(address), "Enter", "r")
        expect(page.locator(".tile").first).to_contain_text("hasn't loaded")
        failing.remove("/image/2")
        page.locator(".retry").nth(1).click()
        expect(page.locator("#count")).to_have_text("1 of 24 left")
        press(page, "p", "Enter")
        expect(page.locator("#view")).to_have_value("1")
    assert saved()[:24] == [None, "present"] + ["absent"] * 22


def test_random_keys_and_clicks_leave_the_file_as_the_page_showed_it(tab, truth):
    rng, delays, last_shown = random.Random(0), random.Random(0), {}
    keys = [*"pppaaaccuuuzr[]", "ArrowLeft", "ArrowRight", "ArrowDown", "ArrowUp", "Escape", "Enter", "Enter"]
    look = """() => [document.querySelector('.tile.current')?.dataset.draw, Object.fromEntries(
        [...document.querySelectorAll('.tile')].map(tile => [tile.dataset.draw, tile.dataset.answer ?? null]))]"""
    with serving(slowed(app_for(), lambda: delays.random() / 20)) as address:
        page = press(tab(address, 1366, 1400), "Enter")
        for step in range(160):
            if step % 40 == 39:  # chance alone seldom finishes a grid
                page.evaluate("queue")
                last_shown |= press(page, "Escape", "r").evaluate(look)[1]
                press(page, "Enter")
            cursor, before = page.evaluate(look)
            if (key := rng.choice([*keys, *[None] * 4])) is None:
                page.mouse.click(rng.uniform(270, 1350), rng.uniform(110, 1250))
            else:
                page.keyboard.press(key)
            after = page.evaluate(look)[1]
            if key in ("p", "a", "c"):
                assert {draw for draw in before.keys() & after.keys() if before[draw] != after[draw]} <= {cursor}
            last_shown |= after
        page.evaluate("queue")
        last_shown |= page.evaluate(look)[1]
        assert page.locator("#problem").text_content() == ""
    draws = [draw for own in AnswerFile(Path("review")).draws().values() for draw in own]
    assert sum(bool(draw.answers) for draw in draws) >= 48
    for draw in draws:  # a correction of another showing also counts
        showings = [other.number for other in draws if (other.concept, other.image) == (draw.concept, draw.image)]
        assert draw.answers.get("Ann") in [last_shown.get(str(number)) for number in showings]


def test_a_closer_look_goes_to_the_click_and_the_enlarged_view_ends_with_the_grid(tab, address):
    page = press(tab(address), "Enter", "z")
    box = page.locator("#lens").bounding_box()
    page.mouse.click(box["x"] + 0.6 * box["width"], box["y"] + 0.3 * box["height"])
    centre = page.locator("#lens").evaluate(
        "l => [(l.scrollLeft + l.clientWidth / 2) / l.scrollWidth, (l.scrollTop + l.clientHeight / 2) / l.scrollHeight]"
    )
    assert centre == pytest.approx([0.6, 0.3], abs=0.01)
    press(page, "Escape", "r", *["ArrowRight"] * 23, "z", "p")
    expect(page.locator("#large")).to_be_hidden()
    press(page, "c")
    assert saved() == ["absent"] * 23 + ["present"]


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
    press(page, "p")  # the keys work after the list was used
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

    click(page, "#invisible")
    page.locator("#invisible").dispatch_event("click", {"detail": 2})  # of a double click that was slow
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
