"""Concepts that are grades, measurements or categories, and scores that are probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import somersd
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, confusion_matrix

from cbm_audit import InputError, audit, compare, label_sheet
from cbm_audit.stats.concordance import concordance

RNG = np.random.default_rng(0)
IDS = [f"image{row}.jpg" for row in range(400)]
TRUTH = pd.DataFrame(
    {"grade": RNG.integers(1, 6, 400), "size": RNG.gamma(4, 3, 400), "wet": RNG.integers(0, 2, 400)}, IDS
)
SCORES = TRUTH + RNG.normal(size=(400, 3)) * [0.4, 12, 0.2]
TYPES = {"grade": "ordinal", "size": "continuous"}


def reference(truth, scores):
    return (1 + somersd(truth, scores).statistic) / 2


@pytest.mark.parametrize("levels", [2, 3, 7, 60])
def test_the_concordance_is_scipys_and_a_weight_is_a_repeat(levels):
    grades, weights = RNG.integers(0, levels, 80), RNG.integers(1, 4, 80)
    scores = np.round(grades / levels + RNG.normal(size=80) / 2, 1)
    expected = reference(np.repeat(grades, weights), np.repeat(scores, weights))
    assert concordance(scores, grades, weights * 1.0)[0] == pytest.approx(expected)


@pytest.mark.parametrize("as_given", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
def test_grades_and_measurements_are_judged_by_their_concordance(as_given):
    report = audit(scores=SCORES, truth=as_given(TRUTH), types=TYPES)
    assert report.concepts["verdict"].tolist() == ["faithful", "unfaithful", "faithful"]
    assert report.concepts["auroc"][0] == pytest.approx(reference(TRUTH["grade"], SCORES["grade"]))
    other = audit(scores=SCORES.round(), truth=TRUTH, types=TYPES)
    found = compare({"a": report, "b": other}).concepts
    assert found["auroc"].tolist() == pytest.approx([*report.concepts["auroc"], *other.concepts["auroc"]])
    assert found["auroc_gain"][3] == pytest.approx(found["auroc"][3] - found["auroc"][0])


def test_a_score_that_only_parts_high_from_low_grades_does_not_pass():
    coarse = SCORES.assign(grade=10 * (TRUTH["grade"] > 3) + RNG.normal(size=400))
    assert audit(scores=coarse, truth=TRUTH, types=TYPES).concepts["verdict"][0] == "at risk"


def test_raters_grades_are_averaged_and_a_sheet_keeps_grades(tmp_path):
    raters = {name: TRUTH[["grade"]] + RNG.integers(0, 2, (400, 1)) for name in "ab"}
    found = audit(scores=SCORES, truth=raters, types=TYPES).concepts["auroc"][0]
    assert found == pytest.approx(reference(sum(raters.values())["grade"], SCORES["grade"]))
    label_sheet(None, None, tmp_path, budget=5, scores=SCORES, truth=TRUTH[:50], types=TYPES)
    sheet = pd.read_csv(tmp_path / "labels.csv", index_col="id").dropna()
    assert sheet["grade"].to_dict() == TRUTH["grade"][:50].to_dict()


def test_halves_are_votes_unless_they_are_said_to_be_grades():
    truth = (TRUTH[["grade"]] // 2) / 2
    assert "--type NAME=ordinal" in str(audit(scores=SCORES, truth=truth).warnings)
    found = audit(scores=SCORES, truth=truth, types={"grade": "ordinal"}).concepts["auroc"][0]
    assert found == pytest.approx(reference(truth["grade"], SCORES["grade"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds 1, 2, 3, 4, 5.*--type NAME=ordinal"),
        ({"label_codes": {2: "absent", 3: "absent", 4: "present", 5: "present"}}, "nothing says what 1 means"),
        ({"types": {"grade": "ordered"}}, "ordinal"),
        ({"types": {"grade": "ordinal", "grate": "ordinal"}}, "no column of numbers for 'grate'"),
        ({"types": TYPES, "truth": TRUTH.replace({"grade": {5: -1}})}, "-1 may be a grade or mean unknown"),
        ({"types": TYPES, "truth": TRUTH.replace({"grade": {5: 99}})}, "99 stands among far smaller"),
    ],
)
def test_grades_that_are_in_doubt_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        audit(**{"scores": SCORES, "truth": TRUTH[["grade"]]} | options)


@pytest.mark.parametrize("values", [["red", "green", "blue"], [0, 1, 2]])
def test_a_categorical_concept_has_one_verdict_and_a_confusion_matrix(values, tmp_path):
    codes = RNG.integers(0, 3, 400)
    logits = np.eye(3)[codes] * [5, 5, 0] + RNG.normal(size=(400, 3))
    scores = pd.DataFrame(logits, IDS, [f"colour={value}" for value in values]).assign(wet=SCORES["wet"])
    truth = TRUTH[["wet"]].assign(colour=np.array(values)[codes])
    report = audit(scores=scores, truth=truth, types={"colour": "categorical"})
    assert report.concepts["overall_verdict"].tolist() == ["unfaithful"] * 3 + ["faithful"]
    assert report.tables["confusion"]["n"].tolist() == confusion_matrix(codes, logits.argmax(axis=1)).ravel().tolist()
    assert repr(report).startswith("2 concepts on 400 rows: 1 unfaithful, 1 faithful")
    assert report.metrics()["n_concepts"] == compare({"a": report, "b": report}).table["n_concepts"][0] == 2
    report.save(tmp_path)
    assert "We audited 2 concepts" in (tmp_path / "figures/methods.tex").read_text()


def test_a_column_of_yes_and_no_meets_the_scores_of_its_values():
    scores = pd.DataFrame({"wet=yes": SCORES["wet"], "wet=no": -SCORES["wet"]})
    report = audit(scores=scores, truth=TRUTH[["wet"]].replace({1: "yes", 0: "no"}))
    assert report.concepts["verdict"].tolist() == ["faithful", "faithful"]
    assert repr(report).startswith("1 concept on")


def test_probabilities_get_scikit_learns_calibration_curve():
    logits = 3 * RNG.normal(size=(3000, 1))
    truth = (RNG.random((3000, 1)) < expit(logits)) * np.ones(2)
    chances = expit(logits * [1, 4])
    report = audit(scores=chances, truth=truth)
    curve = report.tables["calibration"].query("concept == 'concept_1'")
    expected = calibration_curve(truth[:, 1], chances[:, 1], n_bins=10)
    np.testing.assert_allclose(curve[["share_present", "probability"]].T, expected)
    honest, overconfident = (row for _, row in report.concepts.iterrows())
    assert honest["brier_score"] == pytest.approx(brier_score_loss(truth[:, 0], chances[:, 0]))
    assert honest["calibration_error"] < 2 * honest["calibration_error_by_chance"]
    assert overconfident["calibration_error"] > 5 * overconfident["calibration_error_by_chance"]
    assert "calibration" not in audit(scores=0.2 + chances / 10, truth=truth).tables
