"""The hiding test on a background that isn't white: honest scores, shortcuts, and inputs that mislead it."""

import re
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import lesions
from support.lesions import bluish, boxes, green, points

from cbm_audit import audit_images, compare
from cbm_audit.locality import fills


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    @cache
    def scene(**how):
        folder = tmp_path_factory.mktemp("lesions")
        return folder, *lesions.write_lesions(folder, **how)

    return scene


def audited(scene, score, regions, **keywords):
    folder, truth, table = scene
    given = folder / "masks" if regions == "masks" else regions and regions(table)
    keywords = {"truth": truth, "regions": given, "maps": 0, "region_units": "pixels"} | keywords
    return audit_images(folder / "images", score, concepts=["blue lesion"], **keywords)


def result(report):
    return tuple(report.concepts.iloc[0][["verdict", "cause", "relies_on"]])


@pytest.mark.parametrize("regions", ["masks", boxes, points, None])
@pytest.mark.slow
def test_an_honest_score_of_colour_passes(scenes, regions):
    assert result(audited(scenes(centre=(80, 80)), bluish, regions))[:2] == ("faithful", "")


@pytest.mark.parametrize(("regions", "verdict"), [("masks", "unfaithful"), (points, "unfaithful"), (None, "at risk")])
@pytest.mark.slow
def test_a_sticker_is_named(scenes, regions, verdict):
    report = audited(scenes(cue="sticker", centre=(80, 80)), green, regions)
    assert result(report) == (verdict, "reads_elsewhere", "the top right corner")


def test_a_mask_that_fills_the_image_isnt_inpainted_from_a_vignette(tmp_path):
    truth, table = lesions.write_lesions(tmp_path, radius=(92, 98), centre=(80, 80))
    for name in truth["id"][truth["blue lesion"] == 1]:
        image, mask = Image.open(tmp_path / "images" / name), Image.open(tmp_path / "masks/lesion" / name)
        Image.composite(image, Image.new("RGB", image.size, (70, 70, 70)), mask).save(tmp_path / "images" / name)
    found = audited((tmp_path, truth, table), bluish, "masks", mask_values={"lesion": 255}).concepts
    assert found["share_lost"][0] > 0.9


def test_a_mask_isnt_widened_into_the_corner(scenes):
    report = audited(scenes(cue="sticker", radius=(74, 78), centre=(80, 80)), green, "masks")
    assert result(report) == ("unfaithful", "reads_elsewhere", "the top right corner")


def test_the_corners_are_tested_in_images_without_regions_and_compare_keeps_the_result(scenes):
    scene = scenes(cue="sticker", centre=(80, 80))
    few = audited(scene, green, lambda table: boxes(table)[:8])
    assert result(few) == ("at risk", "reads_elsewhere", "the top right corner")
    other = audited(scene, bluish, boxes, truth=scene[1][2:])
    assert compare({"sticker": few, "honest": other}).concepts["verdict"].tolist() == ["at risk", "faithful"]


@pytest.mark.parametrize(("regions", "cause"), [(points, "reads_elsewhere"), (None, "undetermined")])
@pytest.mark.slow
def test_a_score_that_mostly_reads_the_background_never_passes(scenes, regions, cause):
    def mixed(images):
        return 0.3 * bluish(images) + 0.7 * green(images)

    assert result(audited(scenes(cue="tint", centre=(80, 80)), mixed, regions))[:2] == ("at risk", cause)


def test_a_finding_under_one_fill_alone_is_unknown(scenes):
    def needs_texture(images):
        """It is honest, but gives up on an image with a flat area, which a swap doesn't make."""
        is_flat = [(np.diff(np.asarray(image)[..., 0]) == 0).mean() > 0.5 for image in images]
        return np.where(is_flat, 0, bluish(images))

    report = audited(scenes(centre=(80, 80)), needs_texture, boxes)
    assert result(report) == ("at risk", "undetermined", None)
    assert report.concepts["locality"][0] == "unclear"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda table: table.assign(x=table["y"], y=table["x"]), "x and y swapped"),
        (lambda table: table.assign(y=lesions.SIDE - table["y"]), "y counted from the bottom"),
        (lambda table: table.assign(**{name: table[name] / 2 for name in ("x", "y", "radius")}), "enlarged 2 times"),
    ],
)
@pytest.mark.parametrize("kind", [boxes, points])
@pytest.mark.slow
def test_misplaced_regions_are_named_and_convict_nothing(scenes, kind, spoil, said):
    report = audited(scenes(), bluish, lambda table: kind(spoil(table)))
    assert result(report) == ("at risk", "hiding_setup", None)
    assert said in report.concepts["reason"][0] and any(said in warning for warning in report.warnings)


def test_following_the_advice_on_scale_gives_a_pass(scenes):
    def halved(table):
        return boxes(table.assign(**{name: table[name] / 2 for name in ("x", "y", "radius")}))

    assert "--region-units" in audited(scenes(), bluish, halved).concepts["next_step"][0]
    assert result(audited(scenes(), bluish, halved, region_units="80x80"))[0] == "faithful"


def test_a_point_on_a_large_part_gets_advice_that_works(scenes):
    scene = scenes(radius=(52, 56), centre=(80, 80))

    def blue_area(images):
        return [np.mean(np.diff(np.asarray(image, dtype=int)[..., ::2]) > 10) for image in images]

    report = audited(scene, blue_area, points)
    assert result(report) == ("at risk", "hiding_setup", None)
    radius = float(re.search(r"--point-radius (0\.\d+)", report.concepts["next_step"][0])[1])
    assert result(audited(scene, blue_area, points, point_radius=radius))[0] == "faithful"


def test_a_crop_inside_the_function_is_found(scenes):
    def lower_half(images):
        return green([image.crop((0, 90, 160, 160)) for image in images])

    report = audited(scenes(cue="tint"), lower_half, boxes)
    assert result(report)[:2] == ("at risk", "hiding_setup")
    assert "crops 'lesion' out" in report.concepts["reason"][0]


def test_a_score_that_depends_on_its_batch_is_named_but_a_noisy_one_is_tested(scenes):
    scene, rng = scenes(centre=(80, 80)), np.random.default_rng(0)
    report = audited(scene, lambda images: bluish(images) - bluish(images).mean(), boxes)
    assert result(report) == ("at risk", "hiding_setup", None)
    assert any("other images in their batch" in warning for warning in report.warnings)
    noisy = audited(scene, lambda images: bluish(images) + rng.normal(0, 0.1, len(images)), boxes)
    assert result(noisy)[0] == "faithful"


def test_the_page_shows_what_was_hidden_with_its_scores(scenes, tmp_path):
    audited(scenes(cue="sticker", centre=(80, 80)), green, "masks").save(tmp_path)
    shown = re.findall(r"<figcaption><b>(.*?)</b> (.*?)</figcaption>", (tmp_path / "report.html").read_text())
    scores = {caption: float(score) for score, caption in shown}
    assert len(scores) == 5
    assert scores["the top right corner, filled in"] < scores["As it is"] / 4
    assert scores["lesion, filled in"] == pytest.approx(scores["As it is"], rel=0.25)


def test_inpainting_leaves_no_outline_and_ignores_what_the_area_encloses():
    image, ring = Image.new("RGB", (300, 200), (200, 150, 90)), Image.new("1", (300, 200))
    ImageDraw.Draw(image).ellipse((60, 30, 200, 170), fill="red")
    ImageDraw.Draw(image).ellipse((110, 80, 150, 120), fill="blue")
    ImageDraw.Draw(ring).ellipse((58, 28, 202, 172), fill=1)
    ImageDraw.Draw(ring).ellipse((110, 80, 150, 120), fill=0)
    filled, area = np.asarray(fills.inpainted(image, np.asarray(ring), fills.GREY), dtype=int), np.asarray(ring)
    assert np.abs(filled[area] - (200, 150, 90)).max() <= 3
    np.testing.assert_array_equal(filled[~area], np.asarray(image)[~area])
