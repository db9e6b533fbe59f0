"""Clicking parts."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect
from support.reviews import scored_images, serving
from typer.testing import CliRunner

from cbm_audit import InputError, fit_model
from cbm_audit.cli import app as commands
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.matching import regions_in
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
    clicking = Clicking(Path("out"), ["beak"], images_to_click(Path("images"), 50, 0, **NOTHING)[0])
    with serving(create_app(clicking, "Ann")) as address:
        stale, page = tab(address), tab(address, 390, 740)
        press(page)
        box = page.locator("#picture").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] * 0.75)
        press(stale, "n")
        expect(stale.locator("#problem")).to_contain_text("another tab")
        press(page, "n", "n")
        expect(page.locator("#tally")).to_have_text("1 clicked, 2 not visible, and 1 skipped.")
        press(page, "[", "[", "Tab", "ArrowRight", "Shift+ArrowUp", "Enter")
    table = pd.read_csv("out/regions.csv")
    assert table[["id", "region"]].values.tolist() == [["in/a.jpg", "beak"], ["in/c.jpg", "beak"]]
    assert table[["x", "y"]].values.ravel() == pytest.approx([50, 300, 108, 198], abs=1)


def test_only_test_images_are_taken_and_a_users_table_is_kept(here):
    scores, _ = scored_images(here / "images", ["a"], [1], rows=40)
    given = NOTHING | {"scores": scores, "split": ["train"] * 30 + ["test"] * 10}
    files, _ = images_to_click(Path("images"), 6, 0, **given)
    assert len(files) == 6
    assert set(files) <= set(scores.index[30:])
    Path("regions.csv").write_text("id,region,x,y\nmine.png,beak,1,2\n")
    with pytest.raises(InputError, match="left as it is"):
        Clicking(Path(), ["beak"], files)


def test_a_split_alone_or_a_models_record_keeps_training_images_out(here):
    scores, _ = scored_images(here / "images", ["a"], [1], rows=40)
    split = pd.Series(["train"] * 30 + ["test"] * 10, scores.index)
    assert set(images_to_click(Path("images"), 50, 0, **NOTHING | {"split": split})[0]) == set(scores.index[30:])
    for_repair, notes = images_to_click(Path("images"), 50, 0, to_train=True, **NOTHING | {"split": split})
    assert (set(for_repair), notes) == (set(scores.index[:30]), [])
    assert "give --split" in images_to_click(Path("images"), 50, 0, **NOTHING)[1][0]
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30)), scores.index)
    model = fit_model(features[:25], (scores[:25] > scores.median()) * 1, method="probe")
    files, _ = images_to_click(Path("images"), 50, 0, **NOTHING | {"activations": features, "model": model})
    assert set(files) == set(scores.index[25:])


def test_no_rater_loses_a_click_and_rows_added_by_hand_stay(here):
    (here / "images").mkdir()
    for name in ("-0.png", "1.png"):
        Image.new("RGB", (200, 200)).save(here / "images" / name)
    clicking = Clicking(Path("out"), ["beak"], images_to_click(Path("images"), 50, 0, **NOTHING)[0])

    def click(rater, at):
        app = create_app(clicking, rater)
        client, token = app.test_client(), f"?token={app.config['TOKEN']}"
        earlier = client.post(f"/show{token}", json={"number": 0}).json["click"]
        given = {"number": 0, "at": at, "seen": earlier and earlier["entry"]}
        assert client.post(f"/click{token}", json=given).status_code == 200
        return earlier

    click("Ann", [0.1, 0.1])
    with Path("out/regions.csv").open("a") as table:
        table.write("1.png,beak,150,160\n")
    assert click("Bo", [0.2, 0.2]) is None
    assert click("ann", [0.3, 0.3])["x"] == 20
    Clicking(Path("out"), ["beak"], clicking.files)
    shapes = regions_in(open_folder("images"), "out/regions.csv").shapes
    assert shapes == {"1.png": {"beak": [(150, 160)]}, "-0.png": {"beak": [(60, 60), (40, 40)]}}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_clicks_of_each_format_version_open(tmp_path, version):
    shutil.copy(Path(__file__).parents[1] / f"fixtures/parts_v{version}.sqlite", tmp_path / "parts.sqlite")
    clicks = {key: (click.x, click.y) for key, click in PartsFile(tmp_path).history()}
    assert clicks == {("a.png", "Flügel"): (3.5, 4), ("b.png", "Flügel"): (None, None)}


def test_the_command_needs_only_images(here, interrupted):
    scored_images(here / "images", ["a"], [1], rows=60)
    arguments = ["review", "--images", "images", "--part", "beak", "--part", "eye", "--out", "parts"]
    assert "0 of 100 parts" in CliRunner().invoke(commands, arguments, catch_exceptions=False).output
    assert Path("parts/regions.csv").read_text() == "id,region,x,y\n"
