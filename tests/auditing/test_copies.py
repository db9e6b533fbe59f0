"""A copy of a training row judges nothing, and a look-alike does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support.planted import concepts_in_features, named
from support.reviews import finish

from cbm_audit import Review, audit, fit_model, load_model, name_units, repair
from cbm_audit.core.copies import find_copies

pytestmark = pytest.mark.filterwarnings("ignore")
NOISE, COINS, RNG = concepts_in_features(rows=200, width=512, count=5, prevalence=0.5, strength=0)


def correlated(values, correlation):
    return correlation * values + np.sqrt(1 - correlation**2) * np.random.default_rng(1).normal(size=values.shape)


@pytest.mark.parametrize("change", [0, 0.03])
@pytest.mark.parametrize("make", [lambda a, y: fit_model(a, y, method="probe"), lambda a, y: repair(a, truth=y)])
@pytest.mark.slow
def test_copies_share_a_fold(make, change):
    values = np.repeat(NOISE, 4, axis=0) * (1 + change * RNG.normal(size=(800, 512)))
    with pytest.warns(UserWarning, match="800 rows are duplicates or near duplicates"):
        evaluation = make(values, np.repeat(COINS, 4, axis=0)).evaluation
    assert set(evaluation["verdict"]) == {"unfaithful"}


@pytest.mark.parametrize("width", [64, 16], ids=["today's record", "a record of format 2"])
@pytest.mark.parametrize("change", [0.01, 0.05])
def test_training_rows_are_known_under_other_ids_and_after_a_change(change, width, tmp_path):
    old, new = ([f"{folder}/{row}.jpg" for row in range(200)] for folder in ("old", "new"))
    model = fit_model(pd.DataFrame(NOISE, old), named(COINS, old), method="pcbm")
    record = replace(model.fitted[0], fingerprints=model.fitted[0].fingerprints[:, :width])
    replace(model, fitted=(record,)).save(tmp_path)

    def judged(values):
        return audit(pd.DataFrame(values, new), model=load_model(tmp_path), truth=named(COINS, new)).concepts

    assert set(judged(NOISE * (1 + change * RNG.normal(size=NOISE.shape)))["n_model_truth"]) == {0}
    assert set(judged(RNG.normal(size=NOISE.shape))["n_model_truth"]) == {200}


@pytest.mark.parametrize(("correlation", "others"), [(0.92, 0), (0.99, 0), (0.92, 12_000)])
@pytest.mark.slow
def test_near_copies_of_training_rows_do_not_judge(correlation, others):
    weights = np.linalg.lstsq(NOISE, COINS - 0.5)[0].T
    values = np.vstack(
        [NOISE, RNG.normal(size=(others, 512)), correlated(NOISE, correlation), RNG.normal(size=(100, 512))]
    )
    truth = np.vstack([COINS, np.full((others, 5), np.nan), COINS, COINS[:100]])
    given = {"model": weights, "truth": truth, "split": np.repeat(["train", "test"], [200 + others, 300])}
    report = audit(values, **given)
    assert set(report.concepts["n_model_truth"]) == {100}
    assert "faithful" not in set(report.concepts["verdict"])
    assert "near duplicates" in str(report.warnings)
    if not others:
        assert name_units(activations=values, **given).summary["n_judging_rows"] == 100
        assert name_units(values, truth=truth, split=given["split"]).summary["n_judging_rows"] == 100


@pytest.mark.parametrize("dimensions", [3, 8, 64])
def test_look_alikes_are_no_copies(dimensions):
    """Ten kinds of image, each of which varies in a few dimensions, so that neighbours correlate above 0.99."""
    kinds = RNG.normal(size=(10, 64))[np.arange(2000) % 10]
    points = 10 * kinds + RNG.normal(size=(2000, dimensions)) @ RNG.normal(size=(dimensions, 64)) / np.sqrt(dimensions)
    assert np.median(cdist(points[1000:], points[:1000], "correlation").min(axis=1)) < 0.01
    assert len(set(find_copies(points[1000:], points[:1000])[0])) <= 10


def test_a_reviews_folder_carries_its_groups_and_its_split(tmp_path):
    groups, split = np.arange(1200) // 20, np.repeat(["train", "test"], 600)
    truth = named((RNG.random((60, 2)) < 0.5)[groups] * 1.0)
    scores = 3 * truth + RNG.normal(size=(60, 2))[groups] + RNG.normal(size=truth.shape) / 5
    reviewed = finish(Review(tmp_path / "review", scores=scores, groups=groups, split=split), truth)
    report = audit(scores=scores, truth=tmp_path / "review")
    assert report.concepts["auroc_low"].tolist() == pytest.approx(reviewed["auroc_low"].tolist())
    assert report.concepts["verdict"].tolist() == reviewed["verdict"].tolist()
    report.save(tmp_path / "audit")
    methods = (tmp_path / "audit/figures/methods.tex").read_text()
    assert ("Training images were left out" in methods, "clustering into 30 groups" in methods) == (True, True)


def test_a_repair_claims_no_gain_on_the_old_models_training_rows():
    values, truth, _ = concepts_in_features(rows=600, width=512, count=5, prevalence=0.5, strength=0)
    classes = truth[:, 1].astype(int)
    old = fit_model(values, named(truth), method="pcbm")
    split = np.repeat(["train", "test"], 300)
    table = repair(values, truth=named(truth), model=old, split=split, classes=classes, concepts="a").evaluation
    assert "gain" not in set(table["outcome"])
    assert table["auroc_after"][1:].tolist() == pytest.approx(table["auroc_before"][1:].tolist())
    assert table["auroc_after"].max() < 0.6
    assert table["acc_head_after"].isna().all()


def test_more_copies_than_neighbours_share_a_fold():
    values = np.repeat(NOISE[:60], 40, axis=0) + 0.03 * RNG.normal(size=(2400, 512))
    evaluation = fit_model(values, np.repeat(COINS[:60], 40, axis=0), method="probe").evaluation
    assert evaluation["auroc"].mean() < 0.7


def test_training_rows_are_known_after_normalising():
    model = fit_model(NOISE, COINS, method="probe")
    report = audit(NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True), model=model, truth=COINS)
    assert set(report.concepts["verdict"]) == {"not measurable"}
