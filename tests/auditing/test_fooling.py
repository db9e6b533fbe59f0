"""Ways in which a wrong concept can look right, or a right one wrong. Each is planted, so its answer is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from support.planted import concepts_in_features, flip, patients

from cbm_audit import InputError, audit, repair, surrogate_errors


def test_a_model_that_was_only_shown_the_class_does_not_pass():
    rng = np.random.default_rng(0)
    classes = rng.integers(5, size=3000)
    prevalence = np.where(rng.random((5, 6)) < 0.4, 0.93, 0.04)
    prevalence[:2] = [[0.93], [0.04]]
    truth = (rng.random((3000, 6)) < prevalence[classes]) * 1.0
    values = np.hstack([12 * np.eye(5)[classes], 3 * truth]) + rng.normal(size=(3000, 11))

    def audited(labels):
        scores = Ridge().fit(values[:1500], labels[:1500]).predict(values[1500:])
        return audit(scores=scores, truth=truth[1500:], classes=classes[1500:]).concepts

    honest, class_only = audited(truth), audited(prevalence[classes])
    assert set(honest["verdict"]) == {"faithful"}
    assert (class_only["auroc"] > 0.9).all()
    assert set(class_only["cause"]) == {"reads_class"}
    assert set(class_only["rival"]) == {"class"}


@pytest.mark.parametrize("dog_is_labelled", [False, True])
def test_a_dog_detector_named_husky_does_not_pass(dog_is_labelled):
    rng = np.random.default_rng(0)
    draw = rng.random(5000)
    truth = pd.DataFrame({"husky": draw < 0.02, "dog": draw < 0.1})
    scores = pd.DataFrame({"husky": 6 * truth["dog"] + rng.normal(size=5000)})
    row = audit(scores=scores, truth=truth if dog_is_labelled else truth[["husky"]], thresholds=3).concepts.iloc[0]
    assert (row["auroc"], row["precision"]) == pytest.approx((0.96, 0.2), abs=0.03)
    assert row["verdict"] == "unfaithful"
    assert row["cause"] == ("reads_concept" if dog_is_labelled else "too_broad")
    assert ("this reads 'dog'" in row["reason"]) == dog_is_labelled


def test_one_vector_under_many_names_passes_under_none():
    rng = np.random.default_rng(0)
    species = np.repeat(np.arange(100), 30)
    belly = np.arange(100) < 25
    parts = {f"part {number}": belly ^ (rng.permutation(100) < 6) for number in range(9)}
    truth = pd.DataFrame({"belly": belly, "breast": belly, **parts}).iloc[species].reset_index(drop=True)
    vector = 5 * truth["belly"] + rng.normal(size=3000)
    report = audit(scores=pd.DataFrame(dict.fromkeys(truth, vector)), truth=truth, classes=species)
    table = report.concepts.set_index("concept")
    assert "faithful" not in set(table["verdict"])
    assert table.index[table["cause"] == "inseparable"].tolist() == ["belly", "breast"]
    assert table.loc["breast", "inseparable_from"] == "class; belly"
    assert "Nor can they tell it from 'belly'" in table.loc["breast", "reason"]
    assert set(table.loc[list(parts), "rival"]) == {"belly"}
    assert "practically the same score" in str(report.warnings)
    assert "No fault was found in 2 concepts" in str(report)


def test_beating_random_directions_is_not_offered_as_evidence():
    rng = np.random.default_rng(0)
    classes = rng.integers(12, size=1200)
    values = np.hstack([3 * rng.normal(size=(12, 6))[classes], np.zeros((1200, 90))]) + rng.normal(size=(1200, 96))
    meaningless = np.pad(rng.normal(size=(8, 6)), ((0, 0), (0, 90)))
    report = audit(values, model=meaningless, classes=classes)
    assert report.summary["random_directions"]["gain_low"] > 0.1
    assert "no evidence of meaning" in str(report)
    assert "better than" not in str(report)
    assert set(report.concepts["verdict"]) == {"not measurable"}


def test_noise_is_not_repaired_by_remembering_patients():
    values, truth, groups, rng = patients(spread=0.6)
    surrogate, known = rng.random(truth.shape), np.where(np.arange(600)[:, None] % 5 < 3, truth, np.nan)
    known[groups >= 60] = np.nan
    fooled = repair(values, surrogate, known)
    assert fooled.evaluation["auroc_after"].mean() > 0.9
    model = repair(values, surrogate, known, groups=groups)
    assert model.evaluation["auroc_after"].mean() == pytest.approx(0.5, abs=0.1)
    assert "gain" not in set(model.evaluation["outcome"])
    # Groups given to either call keep the repair's patients out of the audit.
    for report in (audit(values, model=model, truth=truth), audit(values, model=fooled, truth=truth, groups=groups)):
        assert set(report.concepts["n_model_truth"]) == {300}
        assert report.concepts["auroc"].mean() == pytest.approx(0.5, abs=0.1)
        assert "faithful" not in set(report.concepts["verdict"])


def test_flips_by_patient_are_not_systematic():
    values, truth, groups, rng = patients(count=300, images=2, concepts=60, width=32)
    labels = flip(truth[::2], 0.25, rng)[groups]
    assert (surrogate_errors(values, labels, truth).table["p_value"] < 0.05).mean() > 0.8
    assert (surrogate_errors(values, labels, truth, groups=groups).table["p_value"] < 0.05).mean() < 0.15


def test_intervals_allow_for_patients():
    _, truth, groups, rng = patients(concepts=200, width=2)
    scores = (truth[::5] + rng.normal(size=truth[::5].shape))[groups]
    true_auroc = 0.7602  # Phi(1 / sqrt(2))

    def coverage(columns, **options):
        table = audit(scores=scores[:, columns], truth=truth[:, columns], **options).concepts
        return ((table["auroc_low"] <= true_auroc) & (true_auroc <= table["auroc_high"])).mean()

    assert np.mean([coverage([concept]) for concept in range(60)]) < 0.75  # one score shows no copies
    assert coverage(slice(None), groups=groups) >= 0.92
    assert coverage(slice(None)) >= 0.92


def test_an_offset_for_each_species_is_no_confusion(monkeypatch):
    rng = np.random.default_rng(0)
    species = np.repeat(np.arange(100), 8)
    truth = (rng.random((100, 30)) < 0.3)[species] * 1.0
    scores = truth + rng.normal(size=(100, 30))[species] / 2 + rng.normal(size=truth.shape) / 2
    values = rng.normal(size=(100, 16))[species] + rng.normal(size=(800, 16))
    report = audit(values, surrogate=scores, truth=truth, classes=species, split=["test"] * 800)
    assert (report.summary["unit"], report.summary["n_units"]) == ("class", 100)
    assert report.concepts["confused_with"].notna().sum() <= 4
    assert audit(values, surrogate=scores, truth=truth).summary["n_units"] == 100
    coarse = audit(values, surrogate=scores, truth=truth, classes=np.arange(800) % 2)
    assert coarse.summary["n_units"] == 100
    monkeypatch.setattr("cbm_audit.auditing.prepare.class_level_weight", lambda *_: 0.0)
    by_image = audit(values, surrogate=scores, truth=truth, classes=species)
    assert by_image.concepts["confused_with"].notna().sum() > 20


@pytest.mark.slow
def test_random_flips_do_not_average_out_on_few_wide_rows():
    values, truth, rng = concepts_in_features(rows=827, width=768, strength=0.135)
    noisy, clean = (audit(values, surrogate=labels, truth=truth).concepts for labels in (flip(truth, 0.3, rng), truth))
    assert set(clean["verdict"]) == {"faithful"}
    assert "faithful" not in set(noisy["verdict"])
    assert set(noisy["cause"]) == {"labels"}
    assert (noisy["auroc_probe"] - noisy["projection_auroc"] > 0.05).all()


def test_flips_both_ways_do_not_cancel():
    rng = np.random.default_rng(0)
    truth, values = (rng.random((2000, 1)) < 0.5) * 1.0, rng.normal(size=(2000, 16))
    labels = np.where(values[:, :1] > 0.67, 1 - truth, truth)
    assert surrogate_errors(values, labels, truth).table["p_value"][0] < 0.001


def test_a_repairs_own_rows_do_not_judge_its_head():
    rng = np.random.default_rng(0)
    values, classes = rng.normal(size=(120, 200)), rng.integers(4, size=120)
    surrogate = (rng.random((120, 40)) < 0.5) * 1.0
    model = repair(values, surrogate, np.where(np.arange(120)[:, None] < 30, surrogate, np.nan), classes=classes)
    assert (model.logits(values).argmax(axis=1) == classes).mean() > 0.6
    report = audit(values, model=model, classes=classes)
    assert report.summary["head"] == "fitted here"
    assert report.summary["acc_head"] == pytest.approx(0.25, abs=0.15)
    assert audit(rng.normal(size=(120, 200)), model=model, classes=classes).summary["head"] == "the model's own"


@pytest.mark.parametrize("slip", [99, -999])
def test_one_slip_among_labels_is_refused(slip):
    values, truth, _ = concepts_in_features(rows=2000)
    labels = truth.copy()
    labels[17, 2] = slip
    with pytest.raises(InputError, match=f"row 17, column '2': {slip} stands among labels"):
        audit(values, surrogate=labels, truth=truth)


def test_a_labeller_does_not_change_the_verdict_of_a_measured_model():
    values, truth, rng = concepts_in_features(count=6)
    scores = truth * [6, 6, 1.6, 1.6, 0, 0] + rng.normal(size=truth.shape)
    alone, with_labels = (audit(values, scores=scores, truth=truth, surrogate=s).concepts for s in (None, 1 - truth))
    assert alone["verdict"].tolist() == ["faithful"] * 2 + ["at risk"] * 2 + ["unfaithful"] * 2
    assert with_labels["verdict"].equals(alone["verdict"])
    assert alone["auroc"].tolist() == pytest.approx(
        [roc_auc_score(*pair) for pair in zip(truth.T, scores.T, strict=True)]
    )
