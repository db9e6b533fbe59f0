"""OIS, CTL, ICL and accuracy at NEC, on cases whose answers are known."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import digamma
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from support.planted import flip

from cbm_audit.stats import impurity
from cbm_audit.stats.impurity import oracle_impurity
from cbm_audit.stats.information import concept_task_leakage, interconcept_leakage
from cbm_audit.stats.sparsity import accuracy_at_nec


def coins(rows=4000, count=2):
    rng = np.random.default_rng(0)
    return (rng.random((rows, count)) < 0.5) * 1.0, rng


def test_true_labels_have_no_impurity_however_they_correlate():
    truth, rng = coins(600, 3)
    truth[:, 1] = flip(truth[:, 0], 0.2, rng)
    assert oracle_impurity(7 - 3 * truth, truth, 0) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("unknown", [0, 0.3])
def test_a_score_that_also_holds_the_other_concept(unknown):
    """Its four values give both concepts away, one of them only to a network that isn't monotone."""
    truth, rng = coins()
    scores = np.column_stack([2 * truth[:, 0] + truth[:, 1], truth[:, 1]])
    truth[rng.random(truth.shape) < unknown] = np.nan
    assert oracle_impurity(scores, truth, 0) == pytest.approx(2 * (1 - 0.5) / 2, abs=0.04)


def test_a_noisy_score_is_as_impure_as_its_auroc_is_low():
    truth, rng = coins(count=1)
    area = norm.cdf(1 / np.sqrt(2))
    assert oracle_impurity(truth + rng.normal(size=truth.shape), truth, 0) == pytest.approx(2 * (1 - area), abs=0.06)


def test_a_score_that_only_names_the_group_gets_no_credit_on_new_groups():
    groups = np.repeat(np.arange(10), 30)
    truth, scores = (groups[:, None] % 2) * 1.0, groups[:, None] * 1.0
    grouped = [oracle_impurity(scores, truth, seed, groups) for seed in range(10)]
    assert np.nanmean(grouped) > 0.8 > 0.4 > oracle_impurity(scores, truth, 0)


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    known = rng.random((20, 3))
    parameters, data = rng.normal(size=64 + 33 * 3) / 4, (rng.normal(size=20), known * rng.random((20, 3)), known)
    expected = approx_fprime(parameters, lambda at: impurity._loss(at, *data)[0])
    np.testing.assert_allclose(impurity._loss(parameters, *data)[1], expected, atol=1e-4)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_score_that_holds_one_more_of_the_classs_two_bits_leaks_half(noise):
    truth, rng = coins(count=3)
    codes = (2 * truth[:, 0] + truth[:, 1]).astype(int)
    scores = np.column_stack([codes, truth[:, 1], truth[:, 2]]) + noise * rng.normal(size=truth.shape)
    truth[:500, 0], codes[-500:] = np.nan, -1
    np.testing.assert_allclose(concept_task_leakage(scores, truth, codes, 0), [0.5, 0, 0], atol=0.02)
    assert concept_task_leakage(rng.normal(size=truth.shape), truth, codes, 0)[0] == 0  # it tells less, not more


def test_interconcept_leakage_of_whole_numbers():
    truth, _ = coins(count=3)
    scores = truth[:, [0, 0, 2]]
    np.testing.assert_allclose(interconcept_leakage(scores, truth, 0), [0.5, 0.5, 0], atol=0.01)
    np.testing.assert_array_equal(interconcept_leakage(truth, scores, 0)[:2] < 0.01, True)
    np.testing.assert_array_equal(interconcept_leakage(scores, scores, 0), 0)


def test_interconcept_leakage_of_correlated_gaussians():
    truth, rng = coins(2000)
    scores = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000).astype(np.float32)
    shared, own = -np.log(1 - 0.9**2) / 2, digamma(2000) - digamma(4)  # the latter is KSG's I(x; x) at k = 3
    np.testing.assert_allclose(interconcept_leakage(scores, truth, 0), shared / own, atol=0.01)


def test_what_cant_be_measured_is_nan():
    truth, rng = coins(100, 3)
    scores, codes = rng.normal(size=truth.shape), rng.integers(3, size=100)
    assert np.isnan(oracle_impurity(scores, truth * np.nan, 0))
    assert np.isnan(concept_task_leakage(scores, truth, 0 * codes, 0)).all()
    assert np.isnan(concept_task_leakage(scores, truth, np.arange(100), 0)).all()
    assert np.isnan(interconcept_leakage(scores[:, :1], truth[:, :1], 0)).all()
    truth[:, 2] = np.nan
    assert np.isnan(concept_task_leakage(scores, truth, codes, 0)).tolist() == [False, False, True]
    assert np.isnan(interconcept_leakage(scores, truth, 0)).tolist() == [False, False, True]


def test_accuracy_at_nec_is_that_of_so_many_equally_useful_concepts():
    """Each of 24 concepts parts the two classes by 0.5, whatever its units. m of them give Phi(0.25 sqrt(m))."""
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=24_000)
    scores = (0.5 * codes[:, None] + rng.normal(size=(24_000, 24))) * np.logspace(-2, 2, 24) + 5
    found = accuracy_at_nec(scores[:4000], codes[:4000], scores[4000:], codes[4000:], 2)
    assert list(found) == [5, 10, 15, 20, 25, 30]
    assert np.isnan([found[25], found[30]]).all()
    for nec in (5, 10, 15, 20):  # the path's weights are shrunk unevenly, which costs a little
        assert -0.06 < found[nec] - norm.cdf(0.25 * np.sqrt(nec)) < 0.01


def test_at_the_end_of_the_path_accuracy_is_that_of_a_dense_head():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=3000)
    scores = rng.normal(size=(4, 5))[codes] + rng.normal(size=(3000, 5))
    dense = LogisticRegression(C=1e4).fit(scores[:1000], codes[:1000]).score(scores[1000:], codes[1000:])
    assert accuracy_at_nec(scores[:1000], codes[:1000], scores[1000:], codes[1000:], 4)[5] == pytest.approx(
        dense, abs=0.005
    )
