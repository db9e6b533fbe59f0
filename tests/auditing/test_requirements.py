"""A pass needs every requirement to be shown."""

import ast
import json
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression
from support.planted import concepts_in_features, flip, named

import cbm_audit
from cbm_audit import audit, name_units, repair
from cbm_audit.data.verdict import REQUIREMENTS, Finding, Requirement, Verdict, advise
from cbm_audit.report.reasons import REASONS
from cbm_audit.report.steps import STEPS


def test_any_refuted_is_unfaithful_and_only_all_shown_is_faithful():
    for findings in product(get_args(Finding), repeat=3):
        requirements = dict(zip(REQUIREMENTS, map(Requirement, findings), strict=False))
        grade = Verdict(requirements, "", (), advise("")).grade
        assert (grade == "unfaithful") == ("refuted" in findings)
        assert (grade == "faithful") == (set(findings) == {"shown"})


@pytest.mark.parametrize(("function", "words"), [("because", REASONS), ("advise", STEPS)])
@pytest.mark.slow
def test_every_reason_and_step_has_words(function, words):
    trees = [ast.parse(file.read_text()) for file in Path(cbm_audit.__file__).parent.rglob("*.py")]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    arguments = [each for call in calls if getattr(call.func, "id", "") == function for each in call.args]
    branches = [node for each in arguments for node in (getattr(each, "body", each), getattr(each, "orelse", each))]
    kinds = {node.value for node in branches if isinstance(node, ast.Constant)}
    assert len(kinds) > 20
    assert kinds <= set(words)


def test_the_table_and_the_page_show_what_is_missing(tmp_path):
    _, truth, rng = concepts_in_features(count=3)
    scores = named(truth * [5, 5, 0] + rng.normal(size=truth.shape))
    report = audit(scores=scores, truth=named(truth), classes=truth[:, 1].astype(int))
    assert report.concepts[list(REQUIREMENTS)].to_numpy().tolist() == [
        ["shown", "shown", "shown", ""],
        ["shown", "shown", "unknown", ""],
        ["shown", "refuted", "unknown", ""],
    ]
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert 'Separable <span class="state unknown">' in page
    assert "Where in the image the concepts look was not tested" in page
    assert "No fault was found in 1 concept at risk" in page
    assert page.split("The worst concepts")[1].split("</ul>")[0].count("<li>") == 1


@pytest.mark.parametrize(
    ("auroc", "labels", "least", "most"),
    [(0.85, 60, 0, 0.05), (0.87, 60, 0, 0.1), (0.85, 200, 0, 0.05), (0.97, 200, 0.9, 1)],
)
def test_a_pass_needs_its_lower_limit(auroc, labels, least, most):
    rng = np.random.default_rng(0)
    truth = rng.random((labels, 300)) < 0.5
    table = audit(scores=np.sqrt(2) * ndtri(auroc) * truth + rng.normal(size=truth.shape), truth=truth).concepts
    passed = table[table["verdict"] == "faithful"]
    assert least <= len(passed) / 300 <= most
    assert (passed["auroc_low"] >= 0.85).all()


def regression_scores(values, truth, on):
    return np.column_stack([LogisticRegression().fit(values, labels).decision_function(on) for labels in truth.T])


def test_scores_that_were_fitted_on_these_rows_get_no_pass_and_honest_ones_do():
    noise, coins, _ = concepts_in_features(rows=300, width=512, count=5, strength=0)
    report = audit(noise, scores=regression_scores(noise, coins, noise), truth=coins)
    assert set(report.concepts["auroc"]) == {1}
    assert set(zip(report.concepts["verdict"], report.concepts["held_out"], strict=True)) == {
        ("not measurable", "unknown")
    }
    assert "look fitted on these rows" in str(report.warnings)
    values, truth, _ = concepts_in_features(rows=900, width=512, count=5, strength=0.3)
    honest = regression_scores(values[300:], truth[300:], values[:300])
    assert set(audit(values[:300], scores=honest, truth=truth[:300]).concepts["verdict"]) == {"faithful"}


def test_a_model_that_beats_a_probe_on_few_labels_passes_once_a_split_vouches_for_it():
    values, truth, _ = concepts_in_features(rows=250, width=2048, count=3, strength=0)
    values[:, :3] += 3 * truth
    given = {"scores": values[:, :3], "truth": truth}
    doubted = audit(values, **given).concepts
    assert "mark them all so" in doubted["next_step"][doubted["held_out"] == "unknown"].iloc[0]
    assert set(audit(values, **given, split=["test"] * 250).concepts["verdict"]) == {"faithful"}


@pytest.mark.filterwarnings("ignore")
def test_a_repair_does_not_vouch_for_a_model_without_a_record(tmp_path):
    noise, coins, _ = concepts_in_features(rows=300, width=512, count=3, strength=0)
    weights = np.array([LogisticRegression().fit(noise, labels).coef_[0] for labels in coins.T])
    repaired = repair(noise, truth=coins, model=weights, only_thresholds=True)
    assert "faithful" not in set(repaired.evaluation["verdict"])
    repaired.save(tmp_path)
    assert not cbm_audit.load_model(tmp_path).records_every_fit


def test_one_raters_slips_convict_no_perfect_score_and_judging_again_clears_it():
    rng = np.random.default_rng(0)
    truth = (rng.random((2000, 40)) < 0.05) * 1.0
    scores, labels = 10 * truth + rng.normal(size=truth.shape), flip(truth, 0.08, rng)
    table = audit(scores=scores, truth=labels).concepts
    assert (table["cause"] == "noisy_labels").sum() >= 38
    assert "faithful" not in set(table["verdict"])
    assert "one rater" in table["reason"][0]
    assert table["next_step"][0].startswith("Judge again the")
    for _ in range(2):
        labels = np.where(labels != (scores > 5), flip(truth, 0.08, rng), labels)
    assert (audit(scores=scores, truth=labels).concepts["verdict"] == "faithful").sum() >= 38


@pytest.mark.parametrize("kind", ["useless", "weak", "narrow"])
def test_slips_excuse_no_score_whose_errors_are_its_own(kind):
    rng = np.random.default_rng(0)
    truth = rng.random((2000, 20)) < 0.12
    signal = {"useless": 0, "weak": 0.5 * truth, "narrow": 10 * (truth & (rng.random(truth.shape) < 0.35))}[kind]
    table = audit(scores=signal + rng.normal(size=truth.shape), truth=truth).concepts
    assert (table["verdict"] == "unfaithful").sum() >= 18


@pytest.mark.parametrize("ids", [None, [f"image{row}" for row in range(400)]], ids=["no ids", "ids"])
def test_two_raters_ties_depend_on_no_other_column_and_no_order(ids):
    _, truth, rng = concepts_in_features(rows=400, count=2)
    scores = named(2.5 * truth + rng.normal(size=truth.shape), ids)
    raters = {name: named(flip(truth, 0.08, rng), ids) for name in ("first", "second")}
    shown = ["verdict", "auroc", "auroc_low", "average_precision"]
    expected = audit(scores=scores, truth=raters).concepts[shown]
    wider = audit(scores=scores.assign(other=rng.normal(size=400)), truth=raters).concepts
    pd.testing.assert_frame_equal(wider[shown][:2], expected)

    def shuffled(table):
        rows = table.iloc[np.random.default_rng(1).permutation(400)]
        return rows if ids else rows.reset_index(drop=True)

    again = name_units(shuffled(scores), truth={name: shuffled(own) for name, own in raters.items()})
    pd.testing.assert_frame_equal(again.concepts[shown], name_units(scores, truth=raters).concepts[shown])


def test_tuned_thresholds_are_described_as_they_were_set(tmp_path):
    _, truth, rng = concepts_in_features(count=2)
    given = {"scores": named(5 * truth + rng.normal(size=truth.shape)), "thresholds": "tuned"}
    split = np.repeat(["train", "test"], 300)

    def said(**more):
        audit(**given, **more).save(tmp_path)
        content = json.loads((tmp_path / "report.json").read_text())
        return " ".join(content["warnings"] + content["findings"])

    assert "optimistic" in said(truth=named(truth))
    with_split = said(truth=named(truth), split=split)
    assert ("tuned on the training rows" in with_split, "optimistic" in with_split) == (True, False)
    untuned = said(truth=named(np.where(split[:, None] == "test", truth, np.nan)), split=split)
    assert ("No threshold was tuned for 'a', 'b'" in untuned, "tuned on" in untuned) == (True, False)
