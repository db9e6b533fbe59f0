"""`build`, from activations and from images."""

import shlex
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from support import studies
from typer.testing import CliRunner

from cbm_audit import InputError, audit, audit_images, build, extract, load_model, repair, repair_parts
from cbm_audit.cli import app
from cbm_audit.solvers.dense import fit_dense

NAMES = ["clear", "bright", "faint", "absent"]


def world(rows, seed=0):
    """In "good", two concepts are plain, one is faint and one isn't there. The class mostly counts the first two."""
    rng = np.random.default_rng(seed)
    truth = rng.random((rows, 4)) < 0.4
    classes = np.where(rng.random(rows) < 0.2, rng.integers(0, 3, rows), truth[:, :2].sum(axis=1))
    good, poor = rng.normal(size=(2, rows, 20))
    good[:, :3] += truth[:, :3] * [4, 4, 1]
    poor[:, 0] += 4 * truth[:, 2]
    return {"poor": poor, "good": good}, pd.DataFrame(truth * 1.0, columns=NAMES), classes


def halves(rows):
    return np.repeat(["train", "test"], rows // 2)


@pytest.fixture(scope="module")
def built():
    features, truth, classes = world(1200)
    return build(features, truth=truth, classes=classes, split=halves(1200))


def test_it_chooses_the_features_and_keeps_only_what_passes(built):
    assert (built.features, built.concept_names) == ("good", ["clear", "bright"])
    table = built.evaluation.set_index("concept")
    assert table["kept"].tolist() == (table["verdict"] == "faithful").tolist() == [True, True, False, False]
    assert set(table["n_truth"]) == {600}
    assert "features 'poor'" in table.at["faint", "next_step"] and "backbone" in table.at["absent", "next_step"]
    assert built.options.set_index("features")["n_faithful"].to_dict() == {"poor": 1, "good": 2}


def test_its_figures_hold_on_fresh_rows_and_its_scores_are_log_odds(built):
    features, truth, classes = world(20_000, seed=1)
    price, scores = built.price.set_index("bottleneck"), built.concept_scores(features["good"])
    fresh = (built.logits(features["good"]).argmax(axis=1) == classes).mean()
    assert price.at["faithful concepts", "accuracy_low"] < fresh < price.at["faithful concepts", "accuracy_high"]
    assert price.at["random directions", "accuracy"] < fresh - 0.2
    found, expected = calibration_curve(truth["clear"], 1 / (1 + np.exp(-scores[:, 0])), n_bins=3)
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_test_rows_choose_nothing(built):
    features, truth, classes = world(1200)
    truth[600:], classes[600:] = 1 - truth[600:], 0
    with pytest.warns(UserWarning, match="test rows show to be unfaithful"):
        other = build(features, truth=truth, classes=classes, split=halves(1200))
    assert other.concept_names == built.concept_names
    np.testing.assert_allclose(other.logits(features["good"]), built.logits(features["good"]), atol=1e-3)


def test_without_a_split_whole_groups_are_set_aside_and_an_audit_finds_them():
    features, truth, classes = world(800)
    given = {"truth": truth, "classes": classes, "groups": np.arange(800) // 8}
    with pytest.warns(UserWarning, match="200 rows were set aside"):
        model = build(features, **given)
    again = audit(features["good"], model=model, **given).concepts[:2]
    assert again["n_model_truth"].tolist() == [200, 200]
    np.testing.assert_allclose(again["auroc"], model.evaluation["auroc"][:2])


def test_the_head_gains_nothing_from_what_a_score_leaks():
    """The class is in the concept's own direction, but isn't the concept."""
    rng = np.random.default_rng(0)
    truth, classes = rng.integers(0, 2, (2, 2000))
    values = np.column_stack([8 * truth + 2 * classes + rng.normal(0, 0.3, 2000), rng.normal(size=2000)])
    price = build(values, truth=pd.DataFrame({"a": truth}), classes=classes, split=halves(2000)).price
    assert price.set_index("bottleneck").loc["faithful concepts", ["accuracy", "accuracy_yes_no"]].max() < 0.56


def test_on_noise_it_builds_nothing_unless_asked_to_keep_all():
    rng = np.random.default_rng(0)
    features = {f"noise {number}": rng.normal(size=(300, 100)) for number in range(6)}
    given = {"truth": rng.random((300, 8)) < 0.5, "classes": rng.integers(0, 2, 300), "split": halves(300)}
    with pytest.raises(InputError, match="No concept earned a pass") as refusal:
        build(features, **given)
    assert not refusal.value.evaluation["kept"].any()
    with pytest.warns(UserWarning, match="unfaithful"):
        everything = build(features, keep="all", **given)
    assert len(everything.concept_names) == 8 and "faithful" not in set(everything.evaluation["verdict"])


def test_a_labeller_saves_true_labels():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((3000, 3)) < 0.5, columns=NAMES[:3]).astype(float)
    values = rng.normal(size=(3000, 400)) + truth.to_numpy() @ rng.normal(0, 0.15, (3, 400))
    few = truth.copy()
    few[120:2500] = np.nan
    given = {"truth": few, "classes": rng.integers(0, 2, 3000), "split": np.repeat(["train", "test"], [2500, 500])}
    with pytest.raises(InputError, match="No concept earned a pass"):
        build(values, **given)
    model = build(values, surrogate=truth.where(rng.random(truth.shape) > 0.15, 1 - truth), **given)
    assert len(model.concept_names) == 3 and set(model.evaluation["verdict"]) == {"faithful"}


def test_activations_are_joined_by_id_and_the_file_keeps_the_tables(built, tmp_path):
    features, truth, classes = world(1200)
    ids, order = np.array([f"i{row}" for row in range(1200)]), np.random.default_rng(0).permutation(1200)
    named = {"poor": pd.DataFrame(features["poor"], ids), "good": pd.DataFrame(features["good"][order], ids[order])}
    build(named, truth=truth.set_axis(ids).assign(label=classes, split=halves(1200))).save(tmp_path)
    loaded = load_model(tmp_path)
    assert (loaded.features, loaded.concept_names) == ("good", built.concept_names)
    assert loaded.price["accuracy"][2] == pytest.approx(built.price["accuracy"][2], abs=0.02)
    with pytest.raises(InputError, match="Give the backbone"):
        loaded.predict([Image.new("RGB", (8, 8))])
    with pytest.raises(InputError, match="lacks 'i0'"):
        build(named | {"good": named["good"].drop("i0")}, truth=truth.set_axis(ids), classes=classes)


@pytest.mark.parametrize("count", [2, 4])
def test_the_dense_classifier_is_as_good_as_scikit_learns_search(count):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, count, 3000)
    values = scale(rng.normal(size=(3000, 150)) + rng.normal(0, 0.15, (count, 150))[codes]) * 50 + 7
    theirs = LogisticRegressionCV().fit(scale(values)[:400], codes[:400]).score(scale(values)[400:], codes[400:])
    ours = fit_dense(values[:400], codes[:400], count + 1)(values[400:]).argmax(axis=1)
    assert (ours == codes[400:]).mean() == pytest.approx(theirs, abs=0.02)


def test_it_is_a_method_of_a_study(here):
    features, truth, classes = world(600)
    ids = [f"image{row}" for row in range(600)]
    np.savez("a.npz", activations=features["good"], ids=ids)
    truth.assign(id=ids, label=classes, split=halves(600)).to_csv("labels.csv", index=False)
    root = studies.run_here(
        {
            "study": "built",
            "seeds": [0],
            "datasets": {"task": {"kind": "arrays", "path": "a.npz", "labels": "labels.csv"}},
            "models": {"faithful": {"method": "build"}},
            "experiments": {"audit": {"kind": "audit"}},
        }
    )
    table = pd.read_csv(root / "tables/audit.csv")
    assert dict(zip(table["concept"], table["verdict"], strict=True)) == dict.fromkeys(NAMES[:2], "faithful")


# From images


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A disc is red or not, and a square beside it is blue or not. "stamped" is only a mark in a corner."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    (folder / "images").mkdir()
    table = pd.DataFrame(rng.integers(0, 2, (300, 3)), columns=["red", "blue", "stamped"])
    for number, (is_red, is_blue, is_stamped) in enumerate(table.to_numpy()):
        image = Image.fromarray(rng.integers(60, 190, (32, 32, 3), dtype=np.uint8))
        image.paste((250, 0, 0) if is_red else (90, 90, 90), (8, 12, 15, 20))
        image.paste((0, 0, 250) if is_blue else (90, 90, 90), (17, 12, 24, 20))
        if is_stamped:
            image.paste((0, 250, 0), (0, 0, 7, 7))
        image.save(folder / f"images/{number}.png")
    kind = np.where(rng.random(300) < 0.7, table["red"] + table["blue"], rng.integers(0, 3, 300))
    table = table.assign(id=[f"{n}.png" for n in range(300)], label=np.array(list("abc"))[kind], split=halves(300))
    table.to_csv(folder / "labels.csv", index=False)
    return folder, table


@pytest.fixture(scope="module")
def tiny_network(tmp_path_factory):
    """A ViT of three blocks with random weights."""
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 1, "intermediate_size": 16}
    ViTModel(ViTConfig(**shape, image_size=32, patch_size=2)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def run(command):
    done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.xdist_group("vision")
def test_several_depths_come_from_one_pass_and_equal_separate_ones(photos):
    blocks = [torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3), torch.nn.ReLU(inplace=True)) for _ in range(3)]
    calls, network = (
        [],
        (torch.nn.Sequential(*blocks), lambda image: torch.from_numpy(np.array(image).T / np.float32(255))),
    )
    apart = [extract(photos[0] / "images", network, layer=name).values for name in ("0.0", "1", "output")]
    blocks[0].register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    together = extract(photos[0] / "images", network, layer="0.0+1+output").values
    np.testing.assert_allclose(together, np.hstack(apart), atol=1e-6)
    assert sum(calls) < 320


@pytest.mark.xdist_group("vision")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_from_a_folder_to_a_file_that_needs_no_flags(photos, tiny_network, here, monkeypatch):
    folder, table = photos
    given = f"--images {folder / 'images'} --truth {folder / 'labels.csv'}"
    said = run(f"build {given} --backbone {tiny_network} --cache cache --out built")
    assert "will take about" in said and "Kept 2 of 3" in said
    left_out = pd.read_csv("built/evaluation.csv").query("not kept").iloc[0]
    assert left_out["concept"] == "stamped" and "top left corner" in left_out["training_reason"]
    assert len(pd.read_csv("built/options.csv")) == 2 and (here / "built/price.png").exists()
    stores = {path: path.stat().st_mtime_ns for path in (here / "cache").glob("*.zarr/values/*")}
    assert "already" in run(f"build {given} --backbone {tiny_network} --cache cache --out built")
    assert {path: path.stat().st_mtime_ns for path in (here / "cache").glob("*.zarr/values/*")} == stores

    model = load_model("built")
    predicted = model.predict(folder / "images")[table["id"]].to_numpy()
    assert (predicted == table["label"])[150:].mean() == pytest.approx(model.price["accuracy"][2])
    assert model.predict([folder / "images/7.png", Image.open(folder / "images/8.png")]).tolist() == list(
        predicted[7:9]
    )
    run(f"check {given} --model built --out audit")
    assert (
        pd.read_csv("audit/concepts.csv")[["verdict", "right_place"]][:2].values.tolist() == [["faithful", "shown"]] * 2
    )
    assert predicted[3] in run(f"explain --images {folder / 'images'} --model built --id 3.png --out why")
    again = repair(extract(folder / "images", model=model), truth=table, model=model, concepts=["red"])
    assert audit_images(folder / "images", again, truth=table, maps=0).concepts["verdict"][0] == "faithful"

    monkeypatch.setitem(sys.modules, "trap", SimpleNamespace(spring=pytest.fail))
    object.__setattr__(model, "extraction", {"kind": "custom", "factory": "trap:spring"})
    with pytest.raises(InputError, match="Give the backbone"):
        model.predict(folder / "images")


@pytest.mark.xdist_group("vision")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_with_regions_the_fit_at_parts_is_tried_and_a_repair_keeps_the_parts(photos, tiny_network, tmp_path):
    folder, table = photos
    places = {"red": (8, 12, 15, 20), "blue": (17, 12, 24, 20)}
    rows = [(name, region, *box) for name in table["id"] for region, box in places.items()]
    regions = pd.DataFrame(rows, columns=["id", "region", "x0", "y0", "x1", "y1"])
    model = build(folder / "images", truth=table, regions=regions, backbones=tiny_network, cache=tmp_path)
    assert model.options["features"].str.endswith("at parts").sum() == 1
    assert model.concept_names == ["red", "blue"]
    assert (model.predict(folder / "images")[table["id"]].to_numpy() == table["label"]).mean() > 0.7
    at_parts = repair_parts(folder / "images", tiny_network, truth=table, regions=regions, max_images=60)
    features = extract(folder / "images", tiny_network, model=at_parts)
    again = repair(features, truth=table, model=at_parts)
    assert again.parts is at_parts.parts
    np.testing.assert_array_equal(again.directions != 0, at_parts.directions != 0)
    assert roc_auc_score(table.set_index("id")["red"][features.ids], again.concept_scores(features)[:, 0]) > 0.99
