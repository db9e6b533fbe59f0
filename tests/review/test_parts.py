"""Clicking parts."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect
from support.reviews import scored_images, serving
from typer.testing import CliRunner

from cbm_audit import InputError
from cbm_audit.cli import app as commands
from cbm_audit.review.parts import Clicking, images_to_click
from cbm_audit.review.parts_page import create_app
from cbm_audit.storage.parts_file import FORMAT_VERSION, PartsFile

NOTHING = {"activations": None, "scores": None, "split": None}


def press(page, *keys):
    for key in keys:
        page.evaluate("queue")
        page.keyboard.press(key)
    page.evaluate("queue")


def test_clicks_are_in_pixels_of_the_image_as_shown_and_can_be_corrected(tab, here):
    (here / "images/in").mkdir(parents=True)
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    for name in "abc":
        Image.new("RGB", (400, 200)).save(f"images/in/{name}.jpg", exif=turned)  # shown 200 wide and 400 high
    Path("images/in/d.jpg").write_bytes(b"damaged")
    clicking = Clicking(Path("out"), ["beak"], images_to_click(Path("images"), 50, 0, **NOTHING))
    with serving(create_app(clicking, "Ann")) as address:
        stale, page = tab(address), tab(address, 390, 740)
        press(page)
        box = page.locator("#picture").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] * 0.75)
        press(stale, "n")
        expect(stale.locator("#problem")).to_contain_text("another tab")
        press(page, "n", "n")
        expect(page.locator("#tally")).to_have_text("1 clicked, 2 not visible, and 1 skipped.")
        press(page, "[", "[", "ArrowRight", "Shift+ArrowUp", "Enter")
    table = pd.read_csv("out/regions.csv")
    assert table[["id", "region"]].values.tolist() == [["in/a.jpg", "beak"], ["in/c.jpg", "beak"]]
    assert table[["x", "y"]].values.ravel() == pytest.approx([50, 300, 108, 198], abs=1)


def test_only_test_images_are_taken_and_a_users_table_is_kept(here):
    scores, _ = scored_images(here / "images", ["a"], [1], rows=40)
    given = NOTHING | {"scores": scores, "split": ["train"] * 30 + ["test"] * 10}
    files = images_to_click(Path("images"), 6, 0, **given)
    assert len(files) == 6
    assert set(files) <= set(scores.index[30:])
    Path("regions.csv").write_text("id,region,x,y\nmine.png,beak,1,2\n")
    with pytest.raises(InputError, match="left as it is"):
        Clicking(Path(), ["beak"], files)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_clicks_of_each_format_version_open(tmp_path, version):
    shutil.copy(Path(__file__).parents[1] / f"fixtures/parts_v{version}.sqlite", tmp_path / "parts.sqlite")
    clicks = {key: (click.x, click.y) for key, click in PartsFile(tmp_path).latest().items()}
    assert clicks == {("a.png", "Flügel"): (3.5, 4), ("b.png", "Flügel"): (None, None)}


def test_the_command_needs_only_images(here, interrupted):
    scored_images(here / "images", ["a"], [1], rows=60)
    arguments = ["review", "--images", "images", "--part", "beak", "--part", "eye", "--out", "parts"]
    assert "0 of 100 parts" in CliRunner().invoke(commands, arguments, catch_exceptions=False).output
    assert Path("parts/regions.csv").read_text() == "id,region,x,y\n"
