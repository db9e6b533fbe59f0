"""Several raters, and labels that are too noisy to decide."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, roc_auc_score
from support.planted import flip
from typer.testing import CliRunner

from cbm_audit import InputError, audit, label_sheet, repair
from cbm_audit.cli import app

IDS = pd.Index([f"image{row}" for row in range(700)], name="id")


def table(values):
    return pd.DataFrame(values, IDS).add_prefix("c")


def rated(prevalence, slips, raters, strength=20, concepts=20):
    rng = np.random.default_rng(0)
    truth = (rng.random((700, concepts)) < prevalence) * 1.0
    scores = table(strength * truth + rng.normal(size=truth.shape))
    return scores, {f"rater {number}": table(flip(truth, slips, rng)) for number in range(raters)}


def test_agreement_matches_scikit_learn_on_the_images_that_both_judged():
    scores, by_rater = rated(0.3, 0.1, 2, concepts=3)
    first, second = by_rater.values()
    found = audit(scores=scores, truth={"first": first, "second": second[:400]}).concepts
    pairs = [(first[name][:400], second[name][:400]) for name in first]
    assert found["n_raters"].tolist() == [2, 2, 2]
    assert found["kappa"].tolist() == pytest.approx([cohen_kappa_score(*pair) for pair in pairs], abs=0.003)
    both_ways = [balanced_accuracy_score(pd.concat([a, b]), pd.concat([b, a])) for a, b in pairs]
    assert found["auroc_raters"].tolist() == pytest.approx(both_ways)


def test_tables_a_column_of_raters_and_shares_of_votes_agree(here):
    scores, by_rater = rated(0.3, 0.1, 3, strength=3, concepts=3)
    expected = audit(scores=scores, truth=by_rater).concepts[["verdict", "auroc", "n_raters", "kappa", "auroc_raters"]]
    pd.concat(by_rater, names=["rater"]).reset_index().sample(frac=1, random_state=0).to_csv("all.csv", index=False)
    for truth in ("all.csv", (sum(by_rater.values()) / 3).round(2)):
        pd.testing.assert_frame_equal(audit(scores=scores, truth=truth).concepts[expected.columns], expected)
    scores.to_csv("s.csv")
    flags = []
    for name, labels in by_rater.items():
        labels.to_csv(f"{name}.csv")
        flags += ["--rater", f"{name}={name}.csv"]
    assert CliRunner().invoke(app, ["check", "--scores", "s.csv", *flags, "--out", "out"]).exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv("out/concepts.csv")[expected.columns], expected, check_dtype=False)


def test_probabilities_are_not_taken_for_votes():
    with pytest.raises(InputError, match="is not a true label"):
        audit(scores=np.eye(50), truth=np.random.default_rng(0).random((50, 50)).round(2))


@pytest.mark.parametrize("prevalence", [0.05, 0.1, 0.3])
def test_perfect_scores_mostly_pass_with_three_raters_who_slip(prevalence):
    scores, by_rater = rated(prevalence, 0.08, 3)
    verdicts = audit(scores=scores, truth=by_rater).concepts["verdict"]
    assert "unfaithful" not in set(verdicts)
    assert (verdicts == "faithful").mean() >= 0.75


@pytest.mark.parametrize("told", ["a second rater", "the error rate"])
def test_noise_is_not_the_models_fault_and_gives_no_pass(told):
    scores, by_rater = rated(0.05, 0.1, 2, concepts=10)
    first, second = by_rater.values()
    assert "faithful" not in set(audit(scores=scores, truth=first).concepts["verdict"])
    given = {"truth": {"a": first, "b": second[:200]}}
    if told == "the error rate":
        given = {"truth": first, "rules": {"label_error": 0.1}}
    found = audit(scores=scores, **given).concepts
    assert set(zip(found["verdict"], found["cause"], strict=True)) == {("at risk", "noisy_labels")}
    assert found["next_step"].str.contains("'image").all()


def test_noise_does_not_excuse_a_useless_score():
    scores, by_rater = rated(0.3, 0.08, 3, strength=0)
    assert set(audit(scores=scores, truth=by_rater).concepts["verdict"]) == {"unfaithful"}


def test_raters_who_err_on_the_models_hard_images_lift_no_weak_score():
    rng = np.random.default_rng(0)
    clarity = rng.normal(size=(700, 40))
    truth, scores = clarity > 0.5, clarity + 0.85 * rng.normal(size=clarity.shape)
    assert roc_auc_score(truth, scores) < 0.89
    by_rater = {name: table((clarity + 0.4 * rng.normal(size=clarity.shape) > 0.5) * 1.0) for name in "ab"}
    assert (audit(scores=table(scores), truth=by_rater).concepts["verdict"] == "faithful").mean() <= 0.05


def test_neither_the_order_of_two_raters_nor_that_of_the_rows_settles_their_ties():
    scores, by_rater = rated(0.3, 0.08, 2, concepts=4)
    expected = audit(scores=scores, truth=by_rater).concepts[["verdict", "cause", "auroc", "average_precision"]]
    swapped = dict(zip(by_rater, reversed(by_rater.values()), strict=True))
    found = audit(scores=scores.sample(frac=1, random_state=0), truth=swapped).concepts
    pd.testing.assert_frame_equal(found[expected.columns], expected)


def by_class(exceptions):
    """Classes, what is usual in each, and the truth."""
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 8, 700)
    usual = (classes[:, None] >> np.arange(3)) % 2 * 1.0
    return pd.Series(classes, IDS), table(usual), table(flip(usual, exceptions, rng)), rng


def test_slips_dont_make_a_perfect_score_read_the_class_and_the_next_step_clears_it():
    classes, usual, truth, rng = by_class(exceptions=0)
    scores, first = 20 * truth + rng.normal(size=truth.shape), table(flip(truth.values, 0.04, rng))
    found = audit(scores=scores, truth=first, classes=classes, rules={"label_error": 0.04}).concepts
    assert set(zip(found["verdict"], found["cause"], strict=True)) == {("at risk", "noisy_labels")}
    assert "two more raters" in found["next_step"][0]
    again = {name: table(flip(truth.values, 0.04, rng)).where(first != usual) for name in ("second", "third")}
    cleared = audit(scores=scores, truth={"first": first} | again, classes=classes).concepts
    assert set(zip(cleared["tracks_name"], cleared["cause"], strict=True)) == {("shown", "inseparable")}


def test_slips_dont_excuse_a_score_that_misses_true_exceptions():
    classes, usual, truth, rng = by_class(exceptions=0.1)
    scores, labels = 20 * usual + rng.normal(size=truth.shape), table(flip(truth.values, 0.02, rng))
    found = audit(scores=scores, truth=labels, classes=classes, rules={"label_error": 0.02}).concepts
    assert set(zip(found["verdict"], found["cause"], strict=True)) == {("unfaithful", "reads_class")}


def test_noisy_true_labels_convict_only_a_labeller_that_is_worse_than_they_explain():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, (700, 2)) * 1.0
    values = pd.DataFrame(np.hstack([6 * truth + rng.normal(size=truth.shape), rng.normal(size=(700, 4))]), IDS)
    surrogate = table(np.column_stack([truth[:, 0], truth[:, 1] * (values[3] > 0)]))
    found = audit(values, surrogate=surrogate, truth={name: table(flip(truth, 0.12, rng)) for name in "ab"}).concepts
    assert found[["verdict", "cause"]].values.tolist() == [["at risk", "noisy_labels"], ["unfaithful", "labels"]]


def test_a_repair_allows_for_noisy_raters_as_an_audit_does():
    scores, by_rater = rated(0.3, 0.25, 2, strength=6, concepts=3)
    assert set(repair(scores, truth=by_rater).evaluation["verdict"]) == {"at risk"}


def test_the_images_to_judge_again_are_held_out():
    scores, by_rater = rated(0.05, 0.1, 2, concepts=3)
    split = pd.Series(["train"] * 350 + ["test"] * 350, IDS)
    named = audit(scores=scores, truth=by_rater, split=split).concepts["next_step"].str.extractall(r"image(\d+)")
    assert named[0].astype(int).min() >= 350


@pytest.mark.parametrize("file", ["labels.csv", "labels.xlsx"])
def test_a_sheet_keeps_each_raters_labels(tmp_path, file):
    scores, by_rater = rated(0.3, 0.2, 2, concepts=2)
    by_rater = {f"={name}": labels[:400] for name, labels in by_rater.items()}
    label_sheet(None, None, tmp_path, budget=20, scores=scores, truth=by_rater)
    before, after = (audit(scores=scores, truth=truth).concepts for truth in (by_rater, tmp_path / file))
    pd.testing.assert_frame_equal(after[["verdict", "kappa"]], before[["verdict", "kappa"]])
