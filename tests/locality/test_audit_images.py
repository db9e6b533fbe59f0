"""Models whose reasons are known, audited from a folder."""

import json
import shlex
import subprocess
import sys
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from support import marked
from support.marked import MARK, OTHER, PATCH, boxes, honest, reads_the_mark
from typer.testing import CliRunner

from cbm_audit import InputError, audit_images, extract, fit_model, load_model, repair_parts
from cbm_audit.cli import app

pytestmark = pytest.mark.xdist_group("vision")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked") / "images"
    return folder, marked.write_images(folder, rotated=True)


def audited(scene, model, **keywords):
    folder, truth = scene
    usual = {"concepts": ["red patch"], "truth": truth, "regions": boxes(truth["id"], patch=PATCH), "maps": 0}
    return audit_images(folder, model, **(usual | keywords))


def result(report):
    return tuple(report.concepts.iloc[0][["verdict", "cause", "locality", "relies_on"]])


def test_an_honest_score_passes_and_a_corner_mark_is_named(scene):
    report = audited(scene, honest)
    assert result(report) == ("faithful", "", "local", None)
    assert report.concepts.iloc[0][["region", "share_lost"]].tolist() == ["patch", pytest.approx(1, abs=0.02)]
    report = audited(scene, reads_the_mark)
    assert result(report) == ("unfaithful", "reads_elsewhere", "elsewhere", "the top left corner")
    assert report.concepts.iloc[0][["auroc", "share_lost", "remedy"]].tolist() == [1, 0, "parts"]


def test_half_a_shortcut_stops_a_pass_but_is_not_unfaithful(scene):
    def both(images):
        return np.array(honest(images)) / 222 + np.array(reads_the_mark(images)) / 130

    report = audited(scene, both)
    assert result(report) == ("at risk", "reads_elsewhere", "not local", "the top left corner")
    assert report.concepts["share_lost"][0] == pytest.approx(0.5, abs=0.03)


def test_another_region_is_named_but_never_a_neighbour(scene):
    ids, beside = scene[1]["id"], (20, 10, 30, 20)
    wrong = audited(scene, honest, regions=boxes(ids, patch=OTHER, wing=PATCH))
    assert result(wrong) == ("unfaithful", "reads_elsewhere", "elsewhere", "wing")
    near = audited(scene, honest, regions=boxes(ids, patch=beside, wing=PATCH))
    assert result(near) == ("at risk", "reads_elsewhere", "not local", None)


def test_a_point_needs_less_than_a_box_if_a_wider_disc_holds_the_rest(scene):
    points = pd.DataFrame({"id": scene[1]["id"], "region": "patch", "x": 17, "y": 15})
    report = audited(scene, honest, regions=points, point_radius=0.11)
    assert 0.3 < report.concepts["share_lost"][0] < 0.5
    assert result(report) == ("faithful", "", "local", None)


def test_regions_on_positives_alone_dont_give_the_label_away(scene):
    """Were only the positives painted over, a score that falls with the paint would seem to lose its gap."""
    truth = scene[1]

    def falls_with_paint(images):
        return np.array(reads_the_mark(images)) - [[130 * (image.getpixel((15, 15))[1] > 0)] for image in images]

    report = audited(scene, falls_with_paint, regions=boxes(truth["id"][truth["red patch"] == 1], patch=PATCH))
    assert report.concepts.iloc[0][["n_hidden", "share_lost"]].tolist() == [90, pytest.approx(0)]


def test_a_mask_hides_the_shape_too(here):
    rng = np.random.default_rng(0)
    for folder in ("images", "masks/shape", "masks/background"):
        (here / folder).mkdir(parents=True)
    for number in range(60):
        inside = np.zeros((24, 24), dtype=bool)
        inside[6:18, 6:18] = np.tri(12) if number % 2 else True
        Image.fromarray(np.where(inside, 0, rng.integers(240, 256, (24, 24))).astype(np.uint8)).save(
            f"images/{number}.png"
        )
        Image.fromarray(inside).save(f"masks/shape/{number}.png")
        Image.fromarray(~inside).save(f"masks/background/{number}.png")
    truth = pd.DataFrame({"id": [f"{number}.png" for number in range(60)], "triangle shape": np.arange(60) % 2})

    def white_in_the_box(images):
        return [(np.asarray(image)[6:18, 6:18] > 200).sum() + np.mean(image.getpixel((0, 0))) / 9 for image in images]

    report = audit_images("images", white_in_the_box, truth=truth, regions="masks", maps=0)
    assert report.concepts["share_lost"][0] == pytest.approx(1, abs=0.01)
    assert "were taken to be 'triangle shape'" in " ".join(report.warnings)


def test_without_regions_a_corner_that_carries_the_score_keeps_it_from_a_pass(scene):
    report = audited(scene, reads_the_mark, regions=None)
    assert result(report) == ("at risk", "reads_elsewhere", "not tested", "the top left corner")
    assert np.isnan(report.concepts["share_lost"][0])
    assert "Hiding the top left corner takes away much of the gap of 'red patch'" in " ".join(report.warnings)
    clean = audited(scene, honest, regions=None)
    assert not any("Hiding" in warning for warning in clean.warnings)
    assert clean.concepts.loc[0, ["verdict", "right_place"]].tolist() == ["faithful", "shown"]


def test_too_few_groups_leave_a_concept_untested(scene):
    groups = scene[1].assign(group=np.arange(90) % 8)[["id", "group"]]  # four with the concept, and four without
    assert result(audited(scene, reads_the_mark, groups=groups))[2:] == ("not tested", None)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (lambda images: np.zeros((2, len(images))), {}, r"returned the shape \(2, 1\) for 1 images"),
        (lambda images: np.zeros((len(images), 2)), {}, "returned 2 scores for one image, and there are 1 concepts"),
        (lambda images: np.full((len(images), 1), np.nan), {}, "returned NaN"),
        (lambda images: {"red": 1}, {}, "isn't an array"),
        (torch.nn.Flatten(), {}, "needs its preprocessing"),
        (pytest.fail, {"region_of": {"red patch": "pach"}}, "Did you mean 'patch'"),
        (pytest.fail, {"truth": pd.DataFrame({"id": ["a.png"], "red patch": [1]})}, "id"),
        (pytest.fail, {"thruth": None}, "Did you mean 'truth'"),
    ],
)
def test_bad_input_is_refused_before_the_long_work(scene, model, keywords, message):
    with pytest.raises(InputError, match=message):
        audited(scene, model, **keywords)


def as_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def colours():
    """Its features are how red, green and blue each 2 x 2 cell is. They are averaged over 16 x 24 positions."""
    vivid = torch.nn.Conv2d(3, 3, 1)
    vivid.weight.data, vivid.bias.data = (2 * torch.eye(3) - 1)[..., None, None], torch.zeros(3)
    cells = torch.nn.Sequential(torch.nn.Upsample((16, 24), mode="area"), vivid, torch.nn.ReLU())
    return torch.nn.Sequential(OrderedDict(cells=cells, pool=torch.nn.AdaptiveAvgPool2d(1), flat=torch.nn.Flatten()))


def test_a_region_that_the_crop_removes_is_not_tested(scene):
    module = colours().append(torch.nn.Linear(3, 1))
    module[-1].weight.data = torch.tensor([[1.0, 0, 0]])

    def left_half(image):
        return as_tensor(image.crop((0, 0, image.width // 2, image.height)))

    report = audited(scene, module, preprocess=left_half, regions=boxes(scene[1]["id"], patch=OTHER))
    assert result(report) == ("at risk", "hiding_setup", "not tested", None)
    assert "crops 'patch' out" in report.concepts["reason"][0]


def test_the_cache_notices_a_changed_region_and_keeps_no_functions_scores(scene, tmp_path):
    module, calls = colours().append(torch.nn.Linear(3, 1)), []
    module[-1].weight.data = torch.tensor([[1.0, 0, 0]])
    module.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))

    def run(box):
        calls.clear()
        regions = boxes(scene[1]["id"], patch=box)
        report = audited(scene, (module, as_tensor), regions=regions, cache=tmp_path / "cache")
        return round(report.concepts["share_lost"][0]), sum(calls) // 90  # a few passes only try the module out

    # The images themselves, seven areas under the plain fill, and a swap of the region alone.
    assert [run(PATCH), run(PATCH)] == [(1, 1 + 7 + 1), (1, 0)]
    assert run(OTHER)[0] == 0
    assert "Nothing was cached" in " ".join(audited(scene, honest, cache=tmp_path / "none").warnings)
    assert not (tmp_path / "none").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_following_the_printed_advice_makes_the_concept_local(scene, here, monkeypatch):
    folder, truth = scene
    monkeypatch.setitem(sys.modules, "colour_net", SimpleNamespace(build=lambda: (colours(), as_tensor)))
    truth.assign(split=["train"] * 30 + ["test"] * 60, label=truth["red patch"]).to_csv("labels.csv", index=False)
    boxes(truth["id"], patch=PATCH).to_csv("boxes.csv", index=False)
    np.save("green.npy", [[0.0, 1, 0.001]])
    tables = "--truth labels.csv --split labels.csv --classes labels.csv --regions boxes.csv"
    images = f"--images {shlex.quote(str(folder))} --backbone colour_net:build"

    def run(command):
        done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    boxes(truth["id"][30:], patch=PATCH).to_csv("held_out.csv", index=False)
    said = run(f"check {images} {tables.replace('boxes', 'held_out')} --model green.npy --out first")
    assert "50 training images" in pd.read_csv("first/concepts.csv")["next_step"][0]
    assert "repair-parts --images" not in said

    run(f"check {images} {tables} --model green.npy --out before")
    before = pd.read_csv("before/concepts.csv").iloc[0]
    assert (before["cause"], before["relies_on"]) == ("reads_elsewhere", "the top left corner")
    assert "<b>exact</b>" in (here / "before/report.html").read_text()
    assert "Class accuracy" in run(before["next_step"].split("`")[1].removeprefix("cbm-audit "))
    run(f"check {images} --truth labels.csv --regions boxes.csv --model repaired-parts --out after")
    after = json.loads((here / "after/report.json").read_text())["concepts"][0]
    assert (after["verdict"], after["locality"]) == ("faithful", "local")
    assert 50 <= after["n_hidden"] <= 60  # with no split, its record keeps the 30 training images out

    run(f"extract {images} --model repaired-parts --out parts.zarr")
    run(f"explain {images} --activations parts.zarr --model repaired-parts --id 031.png --out why")
    assert "<b>by occlusion</b>" in (here / "why/explanation.html").read_text()


def test_the_repair_keeps_other_concepts_and_survives_saving(scene, tmp_path):
    folder, truth = scene
    backbone, labels = (colours(), as_tensor), truth.assign(marked=truth["red patch"])
    split = truth.assign(split=["train"] * 40 + ["test"] * 50)[["id", "split"]]
    activations = extract(folder, backbone)
    old = fit_model(activations, labels, method="probe", split=split)
    regions = boxes(truth["id"][:12], patch=PATCH)
    repair_parts(folder, backbone, truth=labels, regions=regions, model=old, split=split).save(tmp_path)
    new = load_model(tmp_path)
    assert new.evaluation["repaired"].tolist() == [True, False]
    assert new.evaluation.loc[0, ["verdict", "right_place"]].tolist() == [
        "at risk",
        "unknown",
    ]  # no test image has regions
    scores = new.concept_scores(extract(folder, backbone, model=new))
    np.testing.assert_allclose(scores[:, 1], old.concept_scores(activations)[:, 1], atol=1e-5)
    with pytest.raises(InputError, match="reads 6 features"):
        new.concept_scores(activations)
    with pytest.raises(InputError, match="no concept's region is in more than 0 training images"):
        repair_parts(folder, backbone, truth=labels, regions=boxes(truth["id"][40:], patch=PATCH), split=split)
    with pytest.raises(InputError, match="isn't what Sequential gives"):
        audit_images(folder, old, backbone=backbone, activations={"values": 2 * activations.values, "ids": truth["id"]})


def test_a_scorer_needs_no_torch_and_names_stay_text(scene, here):
    folder, truth = scene
    truth.rename(columns={"red patch": "<i>mark"})[:30].to_csv("labels.csv", index=False)
    boxes(truth["id"][:30], **{"<u>": MARK}).to_csv("boxes.csv", index=False)
    (here / "of.json").write_text('{"<i>mark": "<u>"}')
    (here / "mine.py").write_text("def score(images):\n    return [image.getpixel((1, 1))[1] for image in images]\n")
    program = "import sys; from cbm_audit.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    flags = shlex.split("--scorer mine:score --truth labels.csv --regions boxes.csv --region-of of.json --out out")
    subprocess.run([sys.executable, "-c", program, "check", "--images", folder, *flags], check=True)
    assert pd.read_csv("out/concepts.csv")["locality"][0] == "local"
    page = (here / "out/report.html").read_text()
    assert "<h1>Audit of the function score on" in page
    assert "&lt;i&gt;mark" in page and "<i>mark" not in page and "<u>" not in page


def test_regions_of_training_images_alone_are_said_to_test_nothing(scene):
    ids = scene[1]["id"]
    split = pd.Series(np.where(np.arange(len(ids)) < 10, "train", "test"), ids)
    report = audited(scene, reads_the_mark, regions=boxes(ids[:10], patch=PATCH), split=split)
    assert any("Where the concepts look was not tested" in warning for warning in report.warnings)


def test_a_functions_table_is_read_by_its_column_names(scene):
    def named(images):
        return pd.DataFrame({"noise": np.arange(len(images)) % 2, "red patch": np.ravel(honest(images))})

    for concepts in (None, ["red patch", "noise"]):
        found = audited(scene, named, concepts=concepts).concepts.set_index("concept")
        assert found.loc["red patch", ["auroc", "locality"]].tolist() == [1, "local"]
    with pytest.raises(InputError, match="returned the columns"):
        audited(scene, named, concepts=["red patch", "other"])


def test_activations_of_images_that_have_changed_are_refused(tmp_path):
    folder, network = tmp_path / "images", (colours(), as_tensor)
    truth, store = marked.write_images(folder), tmp_path / "features.zarr"
    model = fit_model(extract(folder, network, out=store), truth, method="probe")
    audit_images(folder, model, backbone=network, activations=store, maps=0)
    ImageOps.mirror(Image.open(folder / truth["id"][1])).save(folder / truth["id"][1])
    with pytest.raises(InputError, match="before these images changed"):
        audit_images(folder, model, backbone=network, activations=store, maps=0)
