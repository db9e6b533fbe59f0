import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, precision_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from cbm_audit.core.folds import Folds
from cbm_audit.solvers.ridge import fit_ridge
from cbm_audit.stats.precision import average_precision, precision
from cbm_audit.stats.rivals import correlations, effective_rows, stratified_auroc

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((400, 3)) < [0.05, 0.3, 0.8]) * 1.0
SCORES = np.round(TRUTH + RNG.normal(size=TRUTH.shape), 1)  # with ties
PAIRS = list(zip(TRUTH.T, SCORES.T, strict=True))


def test_precision_and_its_average_match_scikit_learn():
    assert average_precision(SCORES, TRUTH)[0] == pytest.approx([average_precision_score(*pair) for pair in PAIRS])
    expected = [precision_score(truth, scores > 0.5) for truth, scores in PAIRS]
    assert precision(SCORES, TRUTH, np.full(3, 0.5))[0] == pytest.approx(expected)


def test_a_score_that_never_fires_has_no_precision():
    assert np.isnan(precision(SCORES, TRUTH, np.full(3, 99))[0]).all()


def test_auroc_apart_is_the_weighted_mean_of_each_stratums_auroc():
    (truth, scores), strata = PAIRS[1], RNG.integers(-1, 4, size=400)
    parts = [strata == value for value in range(4)]
    weights = [truth[rows].sum() * (1 - truth[rows]).sum() / rows.sum() for rows in parts]
    found = stratified_auroc(scores, truth, strata)
    expected = np.average([roc_auc_score(truth[rows], scores[rows]) for rows in parts], weights=weights)
    assert (found.auroc.value, found.effective_rows) == pytest.approx((expected, sum(weights)))


def test_a_rival_that_fixes_the_concept_leaves_nothing_to_measure():
    found = stratified_auroc(SCORES[:, 1], TRUTH[:, 1], TRUTH[:, 1].astype(int))
    assert (np.isnan(found.auroc.value), found.effective_rows) == (True, 0)
    expected = stratified_auroc(SCORES[:, 1], TRUTH[:, 1], TRUTH[:, 2].astype(int)).effective_rows
    assert effective_rows(TRUTH, TRUTH)[1, 1:] == pytest.approx([0, expected])
    complete = np.nan_to_num(TRUTH)
    with_a_gap = np.column_stack([complete, np.full(len(TRUTH), np.nan)])
    assert effective_rows(complete, complete) == pytest.approx(effective_rows(complete, with_a_gap)[:, :-1])


def test_correlations_use_each_pairs_known_rows():
    scores, truth = (np.where(RNG.random(TRUTH.shape) < 0.2, np.nan, values) for values in (SCORES, TRUTH))
    assert correlations(scores, truth) == pytest.approx(pd.DataFrame(np.hstack([scores, truth])).corr().values[:3, 3:])


def test_probes_match_scikit_learn_and_find_nothing_in_noise():
    fold, noise = np.arange(400) % 5, RNG.normal(size=(400, 300))
    expected = cross_val_predict(Ridge(10), SCORES, TRUTH[:, 1], cv=PredefinedSplit(fold))
    assert np.corrcoef(fit_ridge(SCORES, TRUTH, Folds(fold)).out_of_fold[:, 1], expected)[0, 1] > 0.98
    assert roc_auc_score(TRUTH[:, 1], fit_ridge(noise, TRUTH, Folds(fold)).out_of_fold[:, 1]) == pytest.approx(
        0.5, abs=0.1
    )
