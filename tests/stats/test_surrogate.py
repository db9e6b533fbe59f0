import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.planted import concepts_in_features, flip

from cbm_audit import surrogate_errors
from cbm_audit.core import parallel
from cbm_audit.stats import conditional, levelling
from cbm_audit.stats.confusions import class_dependence, find_confusions
from cbm_audit.stats.correlations import error_correlations, holm_significant


def test_the_three_correlations_are_scipys_on_each_concepts_own_rows():
    values, truth, rng = concepts_in_features(rows=200, width=6)
    labels = flip(truth, 0.2, rng)
    labels[:, 1] = np.clip(labels[:, 1] + rng.normal(size=200) / 5, 0, 1)
    truth[rng.random(truth.shape) < 0.2] = np.nan
    table = surrogate_errors(
        np.column_stack([values + 1e6, np.full(200, 0.1)]), labels, truth
    ).table  # one dead feature
    for k, row in table.iterrows():
        known = ~np.isnan(truth[:, k])
        a, error = values[known], (labels - truth)[known, k]
        within = (
            pd.DataFrame(np.column_stack([labels[known, k], a]))
            .groupby(truth[known, k])
            .transform(lambda x: x - x.mean())
            .to_numpy()
        )
        pairs = {
            "rho_signed": (error, a),
            "rho_absolute": (np.abs(error), a),
            "rho_conditional": (within[:, 0], within[:, 1:]),
        }
        for name, (x, y) in pairs.items():
            assert row[name] == pytest.approx(np.abs(stats.pearsonr(x[:, None], y, axis=0)[0]).mean(), abs=1e-7)
        assert (row["error"], row["n_truth"]) == (pytest.approx(np.abs(error).mean()), known.sum())


def test_holm_over_a_concepts_activations():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(80, 1))
    values = rng.normal(size=(80, 30)) + errors * np.linspace(0, 0.7, 30)
    p_values, expected = stats.pearsonr(errors, values, axis=0)[1], np.zeros(30, dtype=bool)
    for rank, feature in enumerate(np.argsort(p_values)):
        if p_values[feature] >= 0.05 / (30 - rank):
            break
        expected[feature] = True
    assert 3 < expected.sum() < (p_values < 0.05).sum()
    np.testing.assert_array_equal(
        holm_significant(error_correlations(values, errors), np.array([80]), 0.05)[0], expected
    )


def test_undefined_is_missing_and_never_zero_or_a_pass():
    values, truth, _ = concepts_in_features(rows=100)
    labels = np.column_stack([truth[:, 0], np.ones(100), 1 - truth[:, 2], np.full(100, np.nan)])
    table = surrogate_errors(values, labels, truth).table
    assert table[["rho_conditional", "p_value", "systematic"]].isna().all(axis=None)
    assert table["systematic"].dtype == "boolean"
    assert table["rho_absolute"].isna().tolist() == [True, False, True, True]
    np.testing.assert_allclose(table["error"], [0, 1 - truth[:, 1].mean(), 1, np.nan])


def permutation_p_value(values, labels, truth, draws):
    """The test as defined, with nothing sampled or fitted."""
    z, rng = stats.zscore(values), np.random.default_rng(1)
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True) / np.sqrt(z.shape[1]), 1)
    variances, axes = np.linalg.eigh(np.cov(z.T, bias=True))
    z = z @ axes * np.sqrt(np.minimum(max(variances[-8], 1) / variances, 1))
    observed = null = 0
    for rows in (truth == 0, truth == 1):
        centred = (labels[rows] - labels[rows].mean()).astype(np.float32)
        observed = observed + ((centred @ z[rows]) ** 2).sum()
        null = null + ((rng.permuted(np.tile(centred, (draws, 1)), axis=1) @ z[rows]) ** 2).sum(axis=1)
    return (null >= observed).mean()


@pytest.mark.parametrize(("rows", "link", "draws"), [(150, 0.5, 20_000), (2500, 0.1, 4000), (400, 0.5, 30_000)])
@pytest.mark.slow
def test_p_values_agree_with_the_exact_test(monkeypatch, rows, link, draws):
    """Whole groups; groups larger than the pool; and small p-values."""
    monkeypatch.setattr(levelling, "_AXIS_ROWS", rows)
    values, truth, rng = concepts_in_features(rows=rows, width=12, count=6, seed=3)
    labels = np.where(rng.normal(size=truth.shape) + link * stats.zscore(values[:, :6]) > 0.8, 1 - truth, truth)
    found = surrogate_errors(values, labels, truth).table["p_value"]
    exact = np.array([permutation_p_value(values, labels[:, k], truth[:, k], draws) for k in range(6)])
    assert exact.min() < 0.05
    np.testing.assert_array_less(np.abs(found - exact), 4 * np.sqrt(exact / np.where(exact > 0.15, 128, 1024)) + 1e-3)


def test_the_fitted_tail_is_right_where_the_null_is_chi_squared():
    rng = np.random.default_rng(0)
    values, labels = rng.choice([-1.0, 1.0], (4000, 8)), rng.random((4000, 1)) < 0.5
    labels[:480, 0] = np.where(values[:480, 0] > 0, True, labels[:480, 0])
    statistic = 3999 * (stats.pearsonr(labels, values, axis=0)[0] ** 2).sum()
    expected = stats.chi2.sf(statistic, 8)
    found = conditional.conditional_test(values, labels * 1.0, 0.0 * labels, 0).p_values[0]
    assert expected < 1e-3
    assert 0.6 < np.log(found) / np.log(expected) < 1.1


@pytest.mark.parametrize(("rows", "noise"), [(120, "flips"), (120, "misses"), (1500, "rare flips")])
def test_random_errors_are_flagged_at_the_nominal_rate(rows, noise):
    values, truth, rng = concepts_in_features(rows=rows)
    truth = np.tile(truth, 150)
    labels = (
        truth * (rng.random(truth.shape) > 0.3)
        if noise == "misses"
        else flip(truth, 0.25 if noise == "flips" else 0.004, rng)
    )
    table = surrogate_errors(values * np.abs(rng.standard_t(2, (rows, 1))), labels, truth).table
    assert 0.02 < (table["p_value"] < 0.05).mean() < 0.08
    assert table["systematic"].sum() <= 1


def test_a_link_to_a_weak_direction_is_found_beside_strong_ones():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(200, 4))
    values = (factors * [1, 4, 4, 4]) @ rng.normal(size=(4, 64)) + rng.normal(size=(200, 64)) / 2
    labels = (factors[:, :1] > 0) & (rng.random((200, 50)) < 0.3)
    assert (surrogate_errors(values, labels, np.zeros((200, 50))).table["p_value"] < 0.05).mean() > 0.95


def test_misses_and_false_alarms_in_one_region_dont_cancel():
    rng = np.random.default_rng(0)
    values, truth = rng.normal(size=(2000, 16)), rng.random((2000, 1)) < 0.5
    row = surrogate_errors(values, truth ^ (values[:, :1] > 0.67), truth).table.iloc[0]
    assert row["p_value"] < 1e-6
    # A Gaussian's correlation with being in its top quarter.
    assert row["effect"] == pytest.approx(stats.norm.pdf(0.67) / np.sqrt(0.25 * 0.75), abs=0.04)


def test_results_ignore_chunks_workers_and_company(monkeypatch):
    values, truth, rng = concepts_in_features(rows=1400)
    labels = flip(truth, 0.2, rng)
    expected = surrogate_errors(values, labels, truth).table
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1)
    monkeypatch.setattr(conditional, "_POOL_CELLS", 1)
    for threads, chunks in ((1, (37, 5)), (3, (1000, 24))):
        with parallel.workers(threads):
            pd.testing.assert_frame_equal(
                surrogate_errors(dask.array.from_array(values, chunks), labels, truth).table, expected
            )
    assert surrogate_errors(values, labels[:, 2], truth[:, 2]).table["p_value"][0] == expected["p_value"][2]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(20, 90), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_statistics_are_bounded_and_ignore_the_features_units(seed, rows, scale, offset):
    values, truth, rng = concepts_in_features(rows=rows, width=5, seed=seed)
    labels = flip(truth, 0.3, rng)
    table = surrogate_errors(values, labels, truth).table
    pd.testing.assert_frame_equal(
        surrogate_errors(offset - scale * values[:, ::-1], labels, truth).table, table, atol=2e-3
    )
    numbers = table[["error", "rho_signed", "rho_absolute", "rho_conditional", "p_value", "effect"]]
    assert not ((numbers < 0) | (numbers > 1)).any(axis=None)


def test_a_planted_confounder_is_named_with_its_effect():
    _, truth, rng = concepts_in_features(rows=1500, count=6)
    classes = np.eye(5)[rng.integers(5, size=1500)]
    labels = flip(truth, 0.02, rng)
    labels[:, 0] = np.where(rng.random(1500) < 0.4, truth[:, 3], truth[:, 0])
    labels[:, 1] = truth[:, 1] + classes[:, 2] + rng.normal(size=1500)  # a score
    found = find_confusions(labels, truth, classes, 0)
    assert (found[0].candidate, found[0].effect) == (3, pytest.approx(0.4, abs=0.08))
    assert (found[1].candidate, found[1].effect) == (6 + 2, pytest.approx(1, abs=0.2))


def test_confounders_are_rarely_named_under_random_noise():
    named = []
    for seed in range(20):
        _, truth, rng = concepts_in_features(rows=150, count=20, seed=seed)
        named += find_confusions(flip(truth, 0.1, rng), truth, np.eye(30)[rng.integers(30, size=150)], seed)
    assert 0.01 < np.mean([confusion is not None for confusion in named]) < 0.08


def test_labels_that_follow_the_class_are_told_from_those_that_follow_the_image():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=900)
    usual = (codes % 2 == 0) * 1.0
    truth = flip(usual, 0.2, rng)
    labels = np.column_stack([usual, usual * (rng.random(900) < 0.7), flip(truth, 0.1, rng), usual])
    found = class_dependence(labels, np.column_stack([truth, truth, truth, usual]), codes)
    assert found["follows_class"].tolist() == [True, True, False, False]
    assert found["class_share_truth"][0] == pytest.approx(0.36, abs=0.06)
